import os
import platform
import signal
from contextlib import closing

import pytest

from opbench.snippets.assembler import Assembler
from opbench.snippets.child import Child
from support.x86 import X86, plan_of

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="llvmlite assembles only for its host")


@pytest.fixture
def assembler():
    with closing(Assembler(X86)) as started:
        yield started


def instruction(code):
    return X86.decode(bytes.fromhex(code)).instruction


@pytest.mark.parametrize(
    "code",
    [
        "480fafde",  # imul rbx, rsi
        "62f16c48584f01",  # vaddps zmm1, zmm2, [rdi+0x40], whose displacement Keystone gets wrong
        "660f38cfca",  # gf2p8mulb xmm1, xmm2, which Keystone does not know
    ],
)
def test_an_instruction_gets_its_own_bytes(assembler, code):
    assert assembler.assemble([instruction(code)]).hex() == code


def test_bytes_of_another_instruction_are_not_accepted():
    meant = instruction("480fafde")
    assert X86.is_encoding_of(bytes.fromhex("480fafde"), meant)
    for other in "480fafdf", "0fafde", "480fafde90":  # Another register, another size, and more after it.
        assert not X86.is_encoding_of(bytes.fromhex(other), meant)


def test_an_assembler_that_dies_is_replaced(assembler, monkeypatch):
    send, killed = Child.send, []

    def send_to_a_dead_child(child, request):
        if not killed:
            killed.append(child.start().pid)
            os.kill(killed[0], signal.SIGKILL)
        send(child, request)

    monkeypatch.setattr(Child, "send", send_to_a_dead_child)
    code = [instruction("480fafde"), instruction("4801f3")]
    assert assembler.assemble(code).hex() == "480fafde4801f3"
    assert assembler.lines(code) == ["imul rbx, rsi", "add rbx, rsi"]
    assert killed


def test_an_operand_can_be_fixed(assembler):
    made = plan_of("imul reg64, reg64, imm8", settings={"op2": X86.registers["rcx"], "op3": 0x7F})
    assert assembler.assemble([made.example]).hex() == "486bd97f"
