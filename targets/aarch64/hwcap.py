"""What the host supports, from the kernel's HWCAP bits (Linux's arch/arm64/include/uapi/asm/hwcap.h).

/proc/cpuinfo will not do: under an emulator it describes the real machine.
"""

from opbench.targets.aarch64 import system
from opbench.targets.aarch64.build import INSTRUCTION_BYTES, LINK, Q, X, encode, make
from opbench.targets.harness import Probe
from opbench.targets.model import Instruction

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
_PARTS_OF_SVE = ("sve", "f32mm", "f64mm", "b16b16")
"""Before 6.14, Linux also reports these on a CPU that has them only in SME's streaming mode."""

_QEMU_MIDR, _MODEL_MASK = 0x0000_0510, 0xFF00_FFF0
_DATA, _RESULT, _SUM, _ADDEND = X.registers[:4]
_ONE = 0x70
"""How `fmov` encodes 1.0, which the step leaves as it is."""
_ADD = make("add reg64, reg64, reg64", _SUM, _SUM, _ADDEND)
_STEP = make("frsqrts v.4s, v.4s, v.4s", Q.registers[0], *Q.registers[:2])
_SLOWEST_STEP = 40
"""In adds. Real cores take about 4 to 10, and QEMU well over 100."""
_LINKS, _PASSES, _TRIES = 16, 1000, 5


class Capabilities:
    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._bits = probe.auxiliary(_AT_HWCAP) | probe.auxiliary(_AT_HWCAP2) << _SECOND
        names = {name for name, bits in _FEATURES.items() if all(self._bits >> bit & 1 for bit in bits)}
        if "sve" not in names:
            names = {name for name in names if not name.startswith(_PARTS_OF_SVE)}
        self.vector_bits = self._vector_bits() if "sve" in names else None
        if (self.vector_bits or 0) < 256:
            names.discard("f64mm")  # Its instructions work on 256 bits, and are undefined on fewer.
        self.features = frozenset(names)

    def _vector_bits(self) -> int:
        return self._result(encode(make("rdvl reg64, imm", _RESULT, 8)))

    def is_emulated(self) -> bool:
        """QEMU may pose as any real core, but it does vector floating point lane by lane in software."""
        return self._is_qemu() or self._time(_STEP) > _SLOWEST_STEP * max(self._time(_ADD), 1)

    def _is_qemu(self) -> bool:
        if not self._bits >> _CPUID & 1:
            return False
        return self._result(system.read_identity(_RESULT)) & _MODEL_MASK == _QEMU_MIDR

    def _time(self, link: Instruction) -> int:
        """The timer's ticks for a chain of one instruction."""
        start, count = X.registers[4:6]
        code = [make("fmov v.4s, fimm", register, _ONE) for register in Q.registers[:2]]
        code += [make("mov reg64, imm", count, _PASSES), *system.read_timer(start), *[link] * _LINKS]
        code += [
            make("sub reg64, reg64, imm", count, count, 1),
            make("cbnz reg64, imm", count, -(_LINKS + 1) * INSTRUCTION_BYTES),
            *system.read_timer(_RESULT),
            make("sub reg64, reg64, reg64", _RESULT, _RESULT, start),
        ]
        return min(self._result(encode(*code)) for _ in range(_TRIES))

    def _result(self, code: bytes) -> int:
        leave = encode(make("str reg64, [reg64, imm]", _RESULT, _DATA, 0), make("ret reg64", LINK))
        return int.from_bytes(self._probe.call(code + leave, bytes(8)), "little")
