"""Reads a counter on either side of a kernel, with no Python in between."""

from opbench.targets.idioms import Address
from opbench.targets.x86_64.build import make
from opbench.targets.x86_64.encoding import encode
from opbench.targets.x86_64.registers import REGISTERS

PERF_EVENT_OPEN = 298
_READ, _READING_BYTES = 0, 24


def counting_code() -> bytes:
    # Five pushes leave the stack aligned for the call.
    saved = kernel, passes, descriptor, readings, _ = [
        REGISTERS[x] for x in ("rbx", "rbp", "r12", "r13", "r14")
    ]
    arguments = rdi, rsi, _, _ = [REGISTERS[x] for x in ("rdi", "rsi", "rdx", "rcx")]
    before, after = (
        [
            make("mov reg64, reg64", rdi, descriptor),
            make("lea reg64, mem", rsi, Address(readings, offset)),
            make("mov reg32, imm32", REGISTERS["edx"], _READING_BYTES),
            make("mov reg32, imm32", REGISTERS["eax"], _READ),
            make("syscall"),
        ]
        for offset in (0, _READING_BYTES)
    )
    code = [
        *(make("push reg64", register) for register in saved),
        *(make("mov reg64, reg64", *pair) for pair in zip(saved, arguments, strict=False)),
        *before,
        make("mov reg64, reg64", rdi, passes),
        make("call reg64", kernel),
        *after,
        *(make("pop reg64", register) for register in reversed(saved)),
        make("ret"),
    ]
    return b"".join(map(encode, code))
