"""What reading a scheduling model needs to know of one of LLVM's back ends, beyond its TableGen files."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class Job(StrEnum):
    """A kind of work by which a core's pipes are known."""

    ADD = "integer additions"
    MULTIPLY = "integer multiplications"
    SHIFT = "shifts"
    BRANCH = "branches"
    LOAD = "loads"
    STORE = "stores"
    VECTOR_LOAD = "vector loads"
    VECTOR_STORE = "vector stores"
    VECTOR_ADD = "vector additions"
    FLOAT_ADD = "float additions"
    FLOAT_MULTIPLY = "float multiplications"
    SHUFFLE = "shuffles"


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
    jobs: Mapping[Job, str]
    """The plainest form of each."""
    register_classes: tuple[str, str]
    """Of the general registers, and of the vector ones."""
    fusions: Mapping[str, str]
    """For a feature, a pattern of the pairs that it has the compiler keep together, as `probe` names them."""
    has_one_fusion: bool = False
    """Of those features, only the first that a CPU has counts."""
    load_reads: Mapping[str, str] = field(default_factory=dict)
    """For a SchedRead that waits for a folded load, the form that is just such a load."""
    remaining_steps: tuple[str, ...] = ()
    """Of a pull request for a new {model} of a {cpu}, beyond those that every back end has."""
    register_probes: Mapping[str, str] = field(default_factory=dict)
    """For each register that a model may ask about, an instruction that has it as its first operand."""
    constants: Mapping[str, int] = field(default_factory=dict)
    """The C++ constants that a model's predicates compare operands with."""
    mappers: Mapping[str, Callable[[int], int]] = field(default_factory=dict)
    """The C++ functions through which they read an operand."""
    unstated_features: Mapping[str, str] = field(default_factory=dict)
    """For a pattern of opcodes, a feature that they need and that their predicates leave out."""


def mnemonic_of(form: str) -> str:
    """With a prefix such as `lock`, after a space. It has only plain letters, to suit a comment."""
    words = [word for word in form.split() if not word.startswith("{")]
    is_prefixed = len(words) > 1 and re.fullmatch(r"lock|rep\w*|data16|addr32", words[0])
    return re.sub(r"[^\w. ]", "", " ".join(words[: 2 if is_prefixed else 1]), flags=re.ASCII)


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
        jobs={
            Job.ADD: "add reg64, reg64",
            Job.MULTIPLY: "imul reg64, reg64",
            Job.SHIFT: "shl reg64, imm8",
            Job.BRANCH: "jne rel8",
            Job.LOAD: "mov reg64, mem64",
            Job.STORE: "mov mem64, reg64",
            Job.VECTOR_LOAD: "movaps xmm, mem128",
            Job.VECTOR_STORE: "movaps mem128, xmm",
            Job.VECTOR_ADD: "paddd xmm, xmm",
            Job.FLOAT_ADD: "addps xmm, xmm",
            Job.FLOAT_MULTIPLY: "mulps xmm, xmm",
            Job.SHUFFLE: "punpckldq xmm, xmm",
        },
        register_classes=("GR64", "VR128"),
        fusions={
            "TuningBranchFusion": r"(cmp|test) \+ j\w+",
            "TuningMacroFusion": r"(test|and) \+ j\w+|(cmp|add|sub) \+ j(b|be|e|l|le)|(inc|dec) \+ j(e|l|le)",
        },
        has_one_fusion=True,
        load_reads={
            "ReadAfterLd": "mov reg64, mem64",
            "ReadAfterVecLd": "movsd xmm, mem64",
            "ReadAfterVecXLd": "movaps xmm, mem128",
            "ReadAfterVecYLd": "vmovaps ymm, mem256",
        },
        remaining_steps=(
            "Bind {cpu} in X86PfmCounters.td to counters whose PfmIssueCounters name the resources of "
            "{model}. llvm-exegesis looks them up by name.",
        ),
        constants={f"X86::COND_{name}": code for code, name in enumerate(_CONDITIONS)},
        unstated_features={r"_(EVEX|NF|ND)(_|$)": "FeatureEGPR"},
    ),
    "aarch64": Backend(
        "AArch64",
        "EM_AARCH64",
        alignment=4,
        separator="e003bfd6",
        separator_opcode="DRPS",
        jobs={
            Job.ADD: "add reg64, reg64, imm",
            Job.MULTIPLY: "mul reg32, reg32, reg32",
            Job.SHIFT: "lsl reg64, reg64, reg64",
            Job.BRANCH: "b.ne imm",
            Job.LOAD: "ldr reg64, [reg64, imm]",
            Job.STORE: "str reg64, [reg64, imm]",
            Job.VECTOR_LOAD: "ldr q, [reg64, imm]",
            Job.VECTOR_STORE: "str q, [reg64, imm]",
            Job.VECTOR_ADD: "add v.4s, v.4s, v.4s",
            Job.FLOAT_ADD: "fadd v.4s, v.4s, v.4s",
            Job.FLOAT_MULTIPLY: "fmul v.4s, v.4s, v.4s",
            Job.SHUFFLE: "zip1 v.4s, v.4s, v.4s",
        },
        register_classes=("GPR64", "FPR128"),
        fusions={
            "FeatureArithmeticBccFusion": r"(cmp|tst|adds|subs|ands) \+ b\.\w+",
            "FeatureCmpBccFusion": r"(cmp|tst) \+ b\.\w+",
            "FeatureArithmeticCbzFusion": r"add \+ cbz",
            "FeatureFuseCCSelect": r"cmp \+ cse[lt]",
            "FeatureFuseCmpCSel": r"cmp \+ csel",
            "FeatureFuseCmpCSet": r"cmp \+ cset",
            "FeatureFuseAdrpAdd": r"adrp \+ add",
            "FeatureFuseLiterals": r"movz \+ movk",
            "FeatureFuseAES": r"aese \+ aesmc",
        },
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
