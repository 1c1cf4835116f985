"""What the host supports, from the kernel's HWCAP bits (Linux's arch/arm64/include/uapi/asm/hwcap.h).

/proc/cpuinfo will not do: under an emulator it describes the real machine.
"""

import struct

from opbench.targets.aarch64 import system
from opbench.targets.aarch64.build import LINK, X, encode, make
from opbench.targets.harness import Probe

_AT_HWCAP, _AT_HWCAP2 = 16, 26
_SECOND = 64
"""Bits from here on are AT_HWCAP2's."""
_CPUID = 11

# LLVM's name for each feature, with the bits that must all be set. SME is left out, though LLVM takes
# it as enough for most of SVE: its instructions run only in a streaming mode that the loop does not enter.
_FEATURES = {
    "fp-armv8": (0,), "neon": (1,), "aes": (3, 4), "sha2": (5, 6), "crc": (7,), "lse": (8,),
    "fullfp16": (9, 10), "rdm": (12,), "jsconv": (13,), "complxnum": (14,), "rcpc": (15,), "sha3": (17, 21),
    "sm4": (18, 19), "dotprod": (20,), "sve": (22,), "fp16fml": (23,), "rcpc-immo": (26,), "flagm": (27,),
    "sb": (29,), "pauth": (30, 31),
    "lor": (8, 12),  # It has no bit, but came with those two in Armv8.1.
    **{
        name: tuple(_SECOND + bit for bit in bits)
        for name, bits in {
            "sve2": (1,), "sve2-aes": (2, 3), "sve2-bitperm": (4,), "sve2-sha3": (5,), "sve2-sm4": (6,),
            "altnzcv": (7,), "fptoint": (8,), "f32mm": (10,), "f64mm": (11,), "i8mm": (13,), "bf16": (14,),
            "mte": (18,), "wfxt": (31,), "cssc": (34,), "sve2p1": (36,), "mops": (43,), "hbc": (44,),
            "b16b16": (45,), "rcpc3": (46,), "lse128": (47,), "lut": (49,), "faminmax": (50,), "fp8": (51,),
            "fp8fma": (52,), "fp8dot4": (53,), "fp8dot2": (54,),
        }.items()
    },
}  # fmt: skip

_QEMU_MIDR, _MODEL_MASK = 0x0000_0510, 0xFF00_FFF0
_READS = 2000
_FASTEST_TRAP_SECONDS = 15e-9


class Capabilities:
    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._bits = probe.auxiliary(_AT_HWCAP) | probe.auxiliary(_AT_HWCAP2) << _SECOND
        names = {name for name, bits in _FEATURES.items() if all(self._bits >> bit & 1 for bit in bits)}
        self.vector_bits = self._vector_bits() if "sve" in names else None
        if (self.vector_bits or 0) < 256:
            names.discard("f64mm")  # Its instructions work on 256 bits, and are undefined on fewer.
        self.features = frozenset(names)

    def _vector_bits(self) -> int:
        data, length = X.registers[:2]
        code = encode(
            make("rdvl reg64, imm", length, 8),
            make("str reg64, [reg64, imm]", length, data, 0),
            make("ret reg64", LINK),
        )
        return int.from_bytes(self._probe.call(code, bytes(8)), "little")

    def is_emulated(self) -> bool:
        """On hardware, reading the core's identity is a trip into the kernel. In qemu-user it is not."""
        if not self._bits >> _CPUID & 1:
            return False
        data, identity, start, end, rate, count = X.registers[:6]
        code = encode(
            make("mov reg64, imm", count, _READS), make("isb sy"), make("mrs reg64, cntvct_el0", start)
        )
        code += system.read_identity(identity) + encode(
            make("sub reg64, reg64, imm", count, count, 1),
            make("cbnz reg64, imm", count, -8),
            make("isb sy"),
            make("mrs reg64, cntvct_el0", end),
            make("mrs reg64, cntfrq_el0", rate),
            make("sub reg64, reg64, reg64", end, end, start),
            make("stp reg64, reg64, [reg64, imm]", identity, end, data, 0),
            make("str reg64, [reg64, imm]", rate, data, 16),
            make("ret reg64", LINK),
        )
        tries = (struct.unpack("<3Q", self._probe.call(code, bytes(24))) for _ in range(3))
        return any(
            midr & _MODEL_MASK == _QEMU_MIDR or ticks < _FASTEST_TRAP_SECONDS * _READS * hertz
            for midr, ticks, hertz in tries
        )
