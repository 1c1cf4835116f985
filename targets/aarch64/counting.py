"""Reads a counter on either side of a kernel, with no Python in between."""

from opbench.targets.aarch64.build import LINK, SP, encode, make
from opbench.targets.aarch64.state import GENERALS

PERF_EVENT_OPEN = 241
_READ, _READING_BYTES, _FRAME_BYTES = 63, 24, 48


def counting_code() -> bytes:
    x0, x1, x2, x3 = GENERALS[:4]
    kept = (x0, x1, x2, x3, LINK)
    kernel, passes, descriptor, readings, link = range(0, 40, 8)
    before, after = (
        [
            make("ldr reg64, [reg64, imm]", x0, SP, descriptor),
            make("ldr reg64, [reg64, imm]", x1, SP, readings),
            make("add reg64, reg64, imm", x1, x1, offset),
            make("movz reg64, imm", x2, _READING_BYTES),
            make("movz reg64, imm", GENERALS[8], _READ),
            make("svc imm", 0),
        ]
        for offset in (0, _READING_BYTES)
    )
    return encode(
        make("sub reg64, reg64, imm", SP, SP, _FRAME_BYTES),
        *(make("str reg64, [reg64, imm]", register, SP, 8 * i) for i, register in enumerate(kept)),
        *before,
        make("ldr reg64, [reg64, imm]", x0, SP, passes),
        make("ldr reg64, [reg64, imm]", x1, SP, kernel),
        make("blr reg64", x1),
        *after,
        make("ldr reg64, [reg64, imm]", LINK, SP, link),
        make("add reg64, reg64, imm", SP, SP, _FRAME_BYTES),
        make("ret reg64", LINK),
    )
