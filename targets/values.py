"""The contents of registers and memory."""

import math
import struct

Content = bytes
"""Little-endian bytes, repeated as often as it takes to fill a register or a block of memory."""

ZERO: Content = bytes(8)
ONES: Content = b"\xff" * 8


def word(value: int, bits: int = 64) -> Content:
    return (value % (1 << bits)).to_bytes(bits // 8, "little")


def floating(value: float, bits: int) -> Content:
    if bits != 80:
        return struct.pack({16: "<e", 32: "<f", 64: "<d"}[bits], value)
    fraction, exponent = math.frexp(value)
    # x87's format, padded to 16 bytes. Unlike the others, it stores its leading 1.
    return struct.pack("<QH6x", int(fraction * 2**64), exponent + 16382 if value else 0)


def filled(content: Content, size: int) -> bytes:
    return (content * -(-size // len(content)))[:size]
