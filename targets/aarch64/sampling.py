"""The AArch64 code around the timing loops: the sampler, and the frame of the reference kernels."""

from opbench.targets.aarch64 import system
from opbench.targets.aarch64.build import INSTRUCTION_BYTES, LINK, SP, Q, encode, make
from opbench.targets.aarch64.state import GENERALS
from opbench.targets.layout import LINE_BYTES

_X0, _X1, _X2 = GENERALS[:3]
_SPARE, _START = GENERALS[9:11]
_FRAME_BYTES = 32
STORES = tuple(make("str reg64, [reg64, imm]", _X2, _X1, offset) for offset in range(0, 32, 8))
DENSE = 20 * [
    instruction
    for vector in Q.registers[:8]
    for instruction in (
        make("ldr q, [reg64, imm]", vector, _X1, LINE_BYTES),
        make("fmla v.4s, v.4s, v.4s", vector, vector, vector),
    )
]


def sampler_code() -> bytes:
    call, results, left = GENERALS[19:22]
    saved, arguments = (call, results, left, LINK), (_X0, _X1, _X2)
    advance = [
        make("add reg64, reg64, imm", call, call, 32),
        make("add reg64, reg64, imm", results, results, 8),
        make("sub reg64, reg64, imm", left, left, 1),
    ]
    loop = [
        *(make("ldr reg64, [reg64, imm]", x, call, 8 * at) for at, x in enumerate((_SPARE, *arguments))),
        make("blr reg64", _SPARE),
        make("str reg64, [reg64, imm]", _X0, results, 0),
        make("add reg64, reg64, imm", _X0, _X0, 1),
        make("cbz reg64, imm", _X0, (len(advance) + 2) * INSTRUCTION_BYTES),
        *advance,
    ]
    return encode(
        make("sub reg64, reg64, imm", SP, SP, _FRAME_BYTES),
        *(make("str reg64, [reg64, imm]", register, SP, 8 * at) for at, register in enumerate(saved)),
        *(make("mov reg64, reg64", *pair) for pair in zip(saved, arguments, strict=False)),
        *loop,
        make("cbnz reg64, imm", left, -len(loop) * INSTRUCTION_BYTES),
        make("mov reg64, reg64", _X0, left),
        *(make("ldr reg64, [reg64, imm]", register, SP, 8 * at) for at, register in enumerate(saved)),
        make("add reg64, reg64, imm", SP, SP, _FRAME_BYTES),
        make("ret reg64", LINK),
    )


def bare_frame(body: bytes) -> bytes:
    start = encode(make("mov reg64, reg64", _SPARE, _X0), *system.read_timer(_START))
    # The padding comes before the timer, so that it is not timed.
    head = encode(make("nop")) * ((LINE_BYTES - len(start)) // INSTRUCTION_BYTES) + start
    loop = body + encode(make("sub reg64, reg64, imm", _SPARE, _SPARE, 1))
    return (
        head
        + loop
        + encode(
            make("cbnz reg64, imm", _SPARE, -len(loop)),
            *system.read_timer(_X0),
            make("sub reg64, reg64, reg64", _X0, _X0, _START),
            make("ret reg64", LINK),
        )
    )
