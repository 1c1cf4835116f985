"""The timing loop, run on an AArch64 CPU."""

import struct

import pytest

from opbench.snippets.child import ChildError
from opbench.targets.aarch64.build import NZCV, REGISTERS, SP, XZR, P, Q, Z, encode, make
from opbench.targets.aarch64.hwcap import Capabilities
from opbench.targets.aarch64.state import GENERALS
from opbench.targets.registers import units_of
from opbench.targets.values import ZERO, filled, floating, word
from support.other_isa import OTHER_ISA

X0, X1 = GENERALS[:2]
COUNT = [make("add reg64, reg64, imm", X0, X0, 1)]
EVERY_REGISTER = units_of([*GENERALS, SP])


def number(cpu, register, saved):
    return int.from_bytes(cpu.harness.content_of(register, saved), "little")


def check_round_trip(cpu):
    vectors = [*Z.registers, *P.registers] if cpu.harness.vector_bits else Q.registers
    registers = [*GENERALS, SP, *vectors]
    contents = {x: bytes((7 * n + i) % 251 for i in range(256)) for n, x in enumerate(registers)}
    contents[NZCV] = word(0xA000_0000, 32)
    saved = cpu.run([make("nop")], contents, passes=3, touched_units=EVERY_REGISTER)
    for register, content in contents.items():
        found = cpu.harness.content_of(register, saved)
        assert found and found == content[: len(found)], register
    return len(cpu.harness.content_of(vectors[0], saved)) * 8


def test_every_register_comes_out_as_it_went_in(cpu):
    assert check_round_trip(cpu) == (cpu.harness.vector_bits or 128)


@pytest.mark.parametrize(
    ("model", "vector_bits", "has", "lacks"),
    [
        ("neoverse-n1", None, {"neon", "lse", "dotprod", "fullfp16", "crc", "aes"}, {"sve", "sha3", "flagm"}),
        ("max,sve-default-vector-length=16", 128, {"sve", "sve2"}, {"f64mm", "sme"}),
        ("max,sve-default-vector-length=256", 2048, {"sve2", "f64mm"}, {"sme"}),
    ],
)
def test_other_cores(emulated_cpu, model, vector_bits, has, lacks):
    with emulated_cpu(model) as cpu:
        assert cpu.harness.emulated and cpu.harness.vector_bits == vector_bits
        assert has <= cpu.harness.features and not lacks & cpu.harness.features
        assert check_round_trip(cpu) == (vector_bits or 128)


def test_only_an_emulator_is_marked_as_one(cpu):
    assert cpu.harness.emulated == (OTHER_ISA == "aarch64")


class Hardware:
    """A Neoverse N1 at 2.5 GHz with a 25 MHz timer, or something slower that poses as one."""

    def __init__(self, step_cycles=4):
        self._step_cycles = step_cycles

    def auxiliary(self, key):
        return 0x1011_9FFF if key == 16 else 0

    def call(self, code, data):
        if code.startswith(bytes.fromhex("010038d5")):  # mrs x1, midr_el1
            return struct.pack("<Q", 0x413F_D0C1)
        is_step = bytes.fromhex("00fca14e") in code  # frsqrts v0.4s, v0.4s, v1.4s
        return struct.pack("<Q", 160 * (self._step_cycles if is_step else 1))


@pytest.mark.parametrize(("step_cycles", "is_emulated"), [(4, False), (12, False), (150, True)])
def test_an_emulator_that_poses_as_a_real_core_is_told_by_its_floating_point(step_cycles, is_emulated):
    assert Capabilities(Hardware(step_cycles)).is_emulated() == is_emulated


def test_sve2_is_not_believed_without_sve():
    """As Linux before 6.14 reports a CPU that has SME and no SVE."""
    hardware = Hardware()
    second = sum(1 << bit for bit in (1, 2, 3, 4, 5, 6, 10, 11, 13, 23, 36, 45))
    hardware.auxiliary = {16: 0b11, 26: second}.get
    assert Capabilities(hardware).features == {"fp-armv8", "neon", "i8mm"}


def test_the_features_of_a_neoverse_n1():
    capabilities = Capabilities(Hardware())
    assert capabilities.features == {
        "fp-armv8",
        "neon",
        "aes",
        "sha2",
        "crc",
        "lse",
        "lor",
        "fullfp16",
        "rdm",
        "rcpc",
        "dotprod",
    }


@pytest.mark.parametrize("touched_units", [None, EVERY_REGISTER], ids=["in a register", "in memory"])
def test_the_loop_counts_its_passes_and_keeps_the_flags(cpu, touched_units):
    add_carry = [make("adc reg64, reg64, reg64", X0, X0, XZR), make("sub reg64, reg64, imm", X1, X1, 2)]
    contents = {X0: word(5), X1: word(3000), NZCV: word(1 << 29, 32)}
    saved = cpu.run(add_carry, contents, passes=1000, touched_units=touched_units)
    assert (number(cpu, X0, saved), number(cpu, X1, saved)) == (1005, 1000)


def test_a_body_may_be_longer_than_a_conditional_branch_reaches(cpu):
    skip = make("b imm", (1 << 20) + 4)
    saved = cpu.run([*COUNT, skip], {}, passes=3, padding=encode(make("udf imm", 0)) * (1 << 18))
    assert number(cpu, X0, saved) == 3


def test_new_code_replaces_the_old_at_the_same_address(cpu):
    for value in range(50):
        assert number(cpu, X0, cpu.run([make("mov reg64, imm", X0, value)], {})) == value


def test_a_list_and_a_pair_give_each_member_the_content(cpu):
    saved = cpu.run(COUNT, {REGISTERS["q31_q0"]: word(9, 32), REGISTERS["w2_w3"]: word(4, 32)})
    assert cpu.harness.content_of(REGISTERS["q0"], saved) == filled(word(9, 32), 16)
    assert [number(cpu, REGISTERS[name], saved) for name in ("x2", "x3", "s31")] == [4, 4, 9]


@pytest.mark.parametrize(("factor", "drift"), [(0.75, "values became denormal"), (1.0, None)])
def test_values_that_decay_are_noticed(cpu, factor, drift):
    q0, q1 = Q.registers[:2]
    contents = {q0: floating(1.0, 32), q1: floating(factor, 32)}
    assert cpu.harness.drift(cpu.run([make("fmul s, s, s", q0, q0, q1)], contents, passes=400)) == drift


@pytest.mark.parametrize(
    ("instruction", "signal"),
    [(make("udf imm", 0), "SIGILL"), (make("ldr reg64, [reg64, imm]", X0, X1, 0), "SIGSEGV")],
)
def test_a_fault_ends_only_the_process_that_ran_it(cpu, instruction, signal):
    with pytest.raises(ChildError, match=signal):
        cpu.run([instruction], {X1: ZERO})
    assert number(cpu, X0, cpu.run(COUNT, {}, passes=4)) == 4
