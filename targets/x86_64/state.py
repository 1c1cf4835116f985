"""Where each register lies in the block that the timing loop loads and saves.

The general registers and the flags come first, then an XSAVE image (Intel's SDM, volume 1, chapter 13).
"""

import struct
from collections.abc import Mapping
from functools import cache

from opbench.targets.harness import Drift
from opbench.targets.registers import FLAGS, GENERAL, PREDICATE, VECTOR, Register
from opbench.targets.values import Content, filled
from opbench.targets.x86_64.cpuid import Cpuid
from opbench.targets.x86_64.registers import MMX, X87

FLAGS_OFFSET = 128
IMAGE_OFFSET = 192
TAGS_OFFSET = IMAGE_OFFSET + 4
MMX_TAGS, _X87_TAGS = 0xFF, 0x7F
"""Which of the eight registers are in use. x87 code needs one free, to push."""
_STATUS_WORD, _MXCSR, _STACK, _XMM, _HEADER = (IMAGE_OFFSET + x for x in (2, 24, 32, 160, 512))
_X87, _SSE, _YMM_UPPER, _MASKS, _ZMM_UPPER, _ZMM_EXTRA = 0, 1, 2, 5, 6, 7
IN_USE_OFFSET, YMM_IN_USE, ZMM_IN_USE = _HEADER, 1 << _YMM_UPPER, 1 << _ZMM_UPPER
_USER_FLAGS = 0xCD5  # The arithmetic flags and the direction flag.
_INVALID, _DENORMAL, _UNDERFLOW = 0x1, 0x2, 0x10
DRIFT_FLAGS = (
    (_STATUS_WORD, _DENORMAL | _UNDERFLOW, Drift.DENORMAL),
    (_MXCSR, _DENORMAL | _UNDERFLOW, Drift.DENORMAL),
    (_STATUS_WORD, _INVALID, Drift.INVALID),  # Only x87 is slow on NaNs.
)


def general_offset(register: Register) -> int:
    assert register.dwarf is not None
    return 8 * register.dwarf + register.offset // 8


class StateLayout:
    def __init__(self, cpuid: Cpuid) -> None:
        self.components = cpuid.xcr0 & 0xE7
        self._starts = {}
        self._pieces, self._placed = cache(self._pieces_of), cache(self._place)
        self.size = _HEADER + 64
        # Intel and AMD put the AVX-512 components at different offsets.
        for component in (_YMM_UPPER, _MASKS, _ZMM_UPPER, _ZMM_EXTRA):
            if self.components >> component & 1:
                size, offset, *_ = cpuid.leaf(0xD, component)
                self._starts[component] = IMAGE_OFFSET + offset
                self.size = max(self.size, IMAGE_OFFSET + offset + size)

    def _pieces_of(self, register: Register) -> list[tuple[int, int, int]]:
        """The XSAVE component, offset and size of each part of a register, from its low end."""
        size = register.bits // 8
        if register.file == GENERAL:
            return [(_SSE, general_offset(register), size)]
        number = int(register.name.lstrip("xyzmstk"))
        if register.file in (X87, MMX):
            return [(_X87, _STACK + 16 * number, size)]
        if register.file == PREDICATE:
            return [(_MASKS, self._starts[_MASKS] + 8 * number, size)]
        assert register.file == VECTOR, register
        if number >= 16:
            return [(_ZMM_EXTRA, self._starts[_ZMM_EXTRA] + 64 * (number - 16), size)]
        pieces = [(_SSE, _XMM + 16 * number, 16)]
        if size > 16:
            pieces.append((_YMM_UPPER, self._starts[_YMM_UPPER] + 16 * number, 16))
        if size > 32:
            pieces.append((_ZMM_UPPER, self._starts[_ZMM_UPPER] + 32 * number, 32))
        return pieces

    def _place(self, register: Register, content: Content) -> list[tuple[int, slice, bytes]]:
        data, placed = filled(content, register.bits // 8), []
        for component, offset, size in self._pieces(register):
            placed.append((component, slice(offset, offset + size), data[:size]))
            data = data[size:]
        return placed

    def pack(self, contents: Mapping[Register, Content]) -> bytes:
        state = bytearray(self.size)
        flags = 0
        # A component that is not marked as in use stays clean, so SSE code never meets dirty upper halves.
        in_use = 1 << _SSE
        for register, content in contents.items():
            if register.file == FLAGS:
                flags |= int.from_bytes(filled(content, 8), "little") % 2**register.bits << register.offset
                continue
            for component, place, data in self._placed(register, content):
                state[place] = data
                in_use |= 1 << component
            if register.file in (X87, MMX):
                state[TAGS_OFFSET] |= _X87_TAGS if register.file == X87 else MMX_TAGS
        struct.pack_into("<Q", state, FLAGS_OFFSET, flags & _USER_FLAGS)
        struct.pack_into("<H", state, IMAGE_OFFSET, 0x37F)  # Exceptions masked, full precision.
        struct.pack_into("<I", state, _MXCSR, 0x1F80)  # Exceptions masked, no flush to zero.
        struct.pack_into("<Q", state, _HEADER, in_use)
        return bytes(state)

    def content_of(self, register: Register, state: bytes) -> bytes:
        if register.file == FLAGS:
            (flags,) = struct.unpack_from("<Q", state, FLAGS_OFFSET)
            return struct.pack("<Q", ((flags & _USER_FLAGS) >> register.offset) % 2**register.bits)
        return b"".join(state[offset : offset + size] for _, offset, size in self._pieces(register))
