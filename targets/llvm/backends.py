"""What reading a scheduling model needs to know of one of LLVM's back ends, beyond its TableGen files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Backend:
    name: str
    """Its folder in llvm/lib/Target, and its main file there."""
    elf_machine: str
    alignment: int
    """Of an instruction, in bytes."""
    separator: str
    """In hex, an instruction that is never measured, to stand between others in a disassembly."""
    separator_opcode: str
    register_probes: Mapping[str, str] = field(default_factory=dict)
    """For each register that a model may ask about, an instruction that has it as its first operand."""
    constants: Mapping[str, int] = field(default_factory=dict)
    """The C++ constants that a model's predicates compare operands with."""
    mappers: Mapping[str, Callable[[int], int]] = field(default_factory=dict)
    """The C++ functions through which they read an operand."""
    unstated_features: Mapping[str, str] = field(default_factory=dict)
    """For a pattern of opcodes, a feature that they need and that their predicates leave out."""


_SHIFTS = ("LSL", "LSR", "ASR", "ROR", "MSL", "UXTB", "UXTH", "UXTW", "UXTX", "SXTB", "SXTH", "SXTW", "SXTX")
_FIRST_EXTEND = _SHIFTS.index("UXTB")
_CONDITIONS = ("O", "NO", "B", "AE", "E", "NE", "BE", "A", "S", "NS", "P", "NP", "L", "GE", "LE", "G")

BACKENDS = {
    "x86-64": Backend(
        "X86",
        "EM_X86_64",
        alignment=1,
        separator="0faa",
        separator_opcode="RSM",
        constants={f"X86::COND_{name}": code for code, name in enumerate(_CONDITIONS)},
        unstated_features={r"_(EVEX|NF|ND)(_|$)": "FeatureEGPR"},
    ),
    "aarch64": Backend(
        "AArch64",
        "EM_AARCH64",
        alignment=4,
        separator="e003bfd6",
        separator_opcode="DRPS",
        register_probes={"WZR": "1f00014a", "XZR": "1f0001ca"},
        constants={f"AArch64_AM::{name}": code for code, name in enumerate(_SHIFTS)},
        mappers={
            "AArch64_AM::getShiftType": lambda value: value >> 6 & 7,
            "AArch64_AM::getShiftValue": lambda value: value & 63,
            "AArch64_AM::getArithShiftValue": lambda value: value & 7,
            "AArch64_AM::getArithExtendType": lambda value: _FIRST_EXTEND + (value >> 3 & 7),
            "AArch64_AM::getMemDoShift": lambda value: value & 1,
            "AArch64_AM::getMemExtendType": lambda value: _FIRST_EXTEND + (value >> 1 & 7),
        },
    ),
}
