"""Reads uops.info's names for instructions, such as `VADDPS_Z (ZMM, K, ZMM, M32_1to16)`, as our forms."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

from opbench.targets import registry
from opbench.targets.model import Form, Kind, Operand

if TYPE_CHECKING:
    from opbench.targets.x86_64.target import X86Target

TARGET = "x86-64"

_TITLE = re.compile(r"(\w+)(?: ?\((.*)\))?")
_LABELS = {"r8l": "reg8", "r8h": "reg8h", "seg": "sreg"}
_MNEMONICS = {"PREFETCH_EXCLUSIVE": "PREFETCH", "RET_FAR": "RETF"}
_PREFIXES = {"LOCK": ("lock",), "REP": ("rep",), "REPE": ("repe", "rep"), "REPNE": ("repne",)}
# LEA's rows name the parts of the address. Our form's plain figures are for a base and a small offset.
_PLAIN_ADDRESS = ["B", "D8"]

# uops.info's names for cores, where archspec's are not the same in lower case.
_CORES = {
    "CON": "core2", "NHM": "nehalem", "WSM": "westmere", "SNB": "sandybridge", "IVB": "ivybridge",
    "HSW": "haswell", "BDW": "broadwell", "SKL": "skylake", "SKX": "skylake_avx512", "CNL": "cannonlake",
    "CLX": "cascadelake", "ICL": "icelake", "ADL-P": "alderlake", "ARL-P": "arrowlake", "ZEN+": "zen",
    "EMR": "sapphirerapids", "MTL-P": "meteorlake", "BNL": "bonnell", "AMT": "silvermont", "GLM": "goldmont",
    "GLP": "goldmont_plus", "TRM": "tremont", "ADL-E": "gracemont", "MTL-E": "crestmont", "ARL-E": "skymont",
}  # fmt: skip
# Those that uops.info measures apart, and that we know by their twin's name.
_TWINS = {"wol": "core2", "kbl": "skylake", "cfl": "skylake", "tgl": "icelake", "rkl": "icelake"}


class XmlOperand(NamedTuple):
    attributes: Mapping[str, str]
    registers: str
    """The element's text: the registers that it may be."""


class Match(NamedTuple):
    form: Form
    text: str
    """An example of the form, and `code` its bytes."""
    code: bytes


def match(title: str) -> Match | None:
    """None for an unknown instruction, and for a row about one special value, such as `ADD (R8l, 0)`."""
    # The registry says what to install where importing the target's module would fail.
    target = cast("X86Target", registry.load(TARGET))
    found = _TITLE.fullmatch(" ".join(title.upper().split()))
    if not found:
        return None
    head, *suffixes = _MNEMONICS.get(found[1], found[1]).split("_")
    operands = [operand.strip().lower() for operand in found[2].split(",")] if found[2] else []
    if head == "LEA" and suffixes != _PLAIN_ADDRESS:
        return None
    if "0" in operands or {"R0", "R4"} & set(suffixes):
        return None
    forms = {form.name: form for form in target.forms_of(head.lower())}
    mnemonic = next((form.mnemonic for form in forms.values()), "")
    for name in _names(mnemonic, suffixes, operands):
        if name in forms:
            sample = target.sample(forms[name])
            return Match(forms[name], target.spell(sample), target.encode(sample) or b"")
    return None


def port_names(text: str) -> tuple[str, ...] | None:
    """`p015` is ports p0, p1 and p5, and `V01` is V0 and V1. None for a kind of port, such as `ALU`."""
    found = re.fullmatch(r"(p|FP|V)([0-9A-F]+)", text)
    return tuple(found[1] + port for port in found[2]) if found else None


def table_of(name: str) -> str:
    """One name for each of uops.info's cores, whether it is named as we do or as uops.info does."""
    return _CORES.get(name.upper(), name.lower())


def core_of(name: str) -> str:
    """Our name for it."""
    return _TWINS.get(table_of(name), table_of(name))


def operands_by_index(form: Form, operands: Sequence[XmlOperand]) -> dict[str, list[Operand]]:
    """Our operands for each `idx` of the XML. Its one operand for the flags may be two of ours."""
    found: dict[str, list[Operand]] = {}
    written = []
    for operand in operands:
        index, kind = operand.attributes.get("idx", ""), operand.attributes.get("type")
        if kind == "flags":
            found[index] = [one for one in form.operands if one.name in ("flags.cf", "flags.other")]
        elif operand.attributes.get("opmask") == "1" and "op1.mask" in form.positions:
            found[index] = [form.operand("op1.mask")]
        elif operand.attributes.get("suppressed") == "1":
            found[index] = _implicit(form, operand)
        elif kind in ("reg", "mem", "agen"):
            written.append((index, Kind.REGISTER if kind == "reg" else Kind.MEMORY))
    ours = [o for o in form.operands if o.explicit and "." not in o.name and o.kind is not Kind.IMMEDIATE]
    if [kind for _, kind in written] == [one.kind for one in ours]:
        found |= {index: [one] for (index, _), one in zip(written, ours, strict=True)}
    return {index: some for index, some in found.items() if some}


def _implicit(form: Form, operand: XmlOperand) -> list[Operand]:
    if operand.attributes.get("type") == "mem":
        name = f"[{operand.attributes.get('base', '').lower()}]"
        return [one for one in form.operands if one.name == name]
    registers = registry.load(TARGET).registers
    theirs = registers.get(re.sub(r"[()\s]", "", operand.registers.lower()))
    implicit = [(one, registers[one.name]) for one in form.operands if one.name in registers]
    same = [one for one, ours in implicit if ours is theirs]
    return same or [one for one, ours in implicit if theirs and ours.root == theirs.root][:1]


def _names(mnemonic: str, suffixes: list[str], operands: list[str]) -> Iterator[str]:
    """Our names that the title may stand for, the likeliest first."""
    prefixes = next((_PREFIXES[suffix] for suffix in suffixes if suffix in _PREFIXES), ("",))
    if "EVEX" in suffixes:
        prefixes = ("{evex}", "")
    elif "VEX" in suffixes:
        prefixes = ("{vex}", "")
    elif "W" in suffixes:
        prefixes = ("data16", "") if operands == ["i16"] else ("data16",)
    if mnemonic == "lea":
        operands = [*operands, "m"]
    masked = mnemonic.startswith("v") and len(operands) > 2 and operands[1] == "k"
    mask = "{k}{z}" if "Z" in suffixes else "{k}" if masked else ""
    choices = [_labels(operand) for index, operand in enumerate(operands) if not (mask and index == 1)]
    for prefix, chosen in itertools.product(prefixes, itertools.product(*choices[:6])):
        labels = list(chosen)
        if labels:
            labels[0] += mask
        for rounding in {"ER", "SAE"} & set(suffixes) if labels else ():
            labels.insert(len(labels) - labels[-1].startswith("imm"), f"{{{rounding.lower()}}}")
        yield f"{prefix} {mnemonic} {', '.join(labels)}".strip()


def _labels(operand: str) -> tuple[str, ...]:
    if vsib := re.fullmatch(r"vsib_(.)mm", operand):
        return f"vm32{vsib[1]}", f"vm64{vsib[1]}"
    if broadcast := re.fullmatch(r"m(\d+)_(1to\d+)", operand):
        return (f"mem{broadcast[1]}{{{broadcast[2]}}}",)
    if sized := re.fullmatch(r"([rmi])(\d{0,5})", operand):
        label = {"r": "reg", "m": "mem", "i": "imm"}[sized[1]] + sized[2]
        # uops.info gives a prefetch or a flush the size of a cache line, and we give it one byte or none.
        return (label, "mem", "mem8") if sized[1] == "m" and int(sized[2] or 512) >= 512 else (label,)
    return (_LABELS.get(operand, operand),)
