"""Every x86-64 form, made from iced-x86's codes one mnemonic at a time."""

import itertools
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

import iced_x86 as iced

from opbench.targets.model import Domain, Form
from opbench.targets.target import unmet
from opbench.targets.x86_64.encoding import encoding_of
from opbench.targets.x86_64.iced_names import CODE, FEATURE, MEMORY_SIZE, MNEMONIC
from opbench.targets.x86_64.operands import operands_of
from opbench.targets.x86_64.slots import Masking, Shape, SlotKind, kinds_of, slots_of

PREFIXES = ("{evex}", "{vex}", "data16", "addr32", "rex64", "lock", "rep", "repe", "repne")

# What every x86-64 CPU has, and that has no better name to be filed under.
_BASE = {"INTEL8086", "INTEL186", "INTEL286", "INTEL386", "INTEL486", "X64", "CPUID", "MULTIBYTENOP", "PAUSE"}
_RENAMED = {"FPU": "x87", "FPU287": "x87", "FPU387": "x87", "D3NOW": "3dnow", "D3NOWEXT": "3dnowext"}
# These got their VEX encoding after their EVEX one, so assemblers take the bare mnemonic as EVEX.
_LATE_VEX = {"avx_vnni", "avx_ifma", "avx_ne_convert"}


class Family(NamedTuple):
    """The names of one mnemonic's forms."""

    names: dict[Shape, str]
    shapes: dict[str, Shape]
    """The shape that a name is encoded in."""


def mnemonic_of(mnemonic: int) -> str:
    # iced-x86's `sal` is an undocumented second encoding of `shl`.
    return "shl" if mnemonic == iced.Mnemonic.SAL else MNEMONIC[mnemonic].lower()


@cache
def codes_by_mnemonic() -> dict[str, list[int]]:
    codes: dict[str, list[int]] = {}
    for code in CODE:
        info = iced.OpCodeInfo(code)
        # Left out: withdrawn extensions (MPX, Knights Corner), and AMD's 16-bit branches.
        if info.is_instruction and info.mode64 and info.intel_decoder64 and not info.decoder_option:
            codes.setdefault(mnemonic_of(info.mnemonic), []).append(code)
    # Of the reserved opcodes, the first two mean `prefetch` with most memory operands.
    codes["reservednop"].sort(key=lambda code: CODE[code].endswith(("0F0D", "0F18")))
    return codes


@cache
def family(mnemonic: str) -> Family:
    shapes = [shape for code in codes_by_mnemonic().get(mnemonic, ()) for shape in _shapes(code)]
    tails = {shape: _operand_labels(shape) for shape in shapes}
    rivals: dict[tuple[str, str], list[int]] = {}
    for shape, tail in tails.items():
        rivals.setdefault((shape.prefix, tail), []).append(shape.code)
    found = Family({}, {})
    for shape, tail in tails.items():
        words = (_distinction(shape.code, rivals[shape.prefix, tail]), shape.prefix, mnemonic)
        found.names[shape] = name = " ".join(word for word in (*words, tail) if word)
        # What is left with one name are the encodings of one operation, such as `add` in either direction.
        found.shapes.setdefault(name, shape)
    return found


def _shapes(code: int) -> Iterator[Shape]:
    info = iced.OpCodeInfo(code)
    kinds = kinds_of(info)
    is_memory = any(kind.startswith(("MEM", "SIBMEM", "SEG_RBX")) for kind in kinds)
    for memory in (False, True) if any(kind.endswith("_OR_MEM") for kind in kinds) else (is_memory,):
        can_round = not memory and (info.can_use_rounding_control or info.can_suppress_all_exceptions)
        choices = itertools.product(
            _high_bytes(info, kinds, memory),
            _prefixes(info, memory),
            _maskings(info, stores=memory and "MEM" in kinds[0]),
            (False, True) if memory and info.can_broadcast else (False,),
            (False, True) if can_round else (False,),
        )
        yield from (Shape(code, memory, *choice) for choice in choices)


def _high_bytes(info: iced.OpCodeInfo, kinds: list[str], memory: bool) -> list[tuple[int, ...]]:
    positions = [
        position
        for position, kind in enumerate(kinds)
        if kind.startswith("R8_") and not (memory and kind.endswith("_OR_MEM")) and info.operand_size != 64
    ]
    return [chosen for n in range(len(positions) + 1) for chosen in itertools.combinations(positions, n)]


def _prefixes(info: iced.OpCodeInfo, memory: bool) -> tuple[str, ...]:
    if memory and info.can_use_lock_prefix:
        return ("", "lock")
    if {"ES_RDI", "SEG_RSI"} & set(kinds_of(info)):
        return ("", "repe", "repne") if CODE[info.code].startswith(("CMPS", "SCAS")) else ("", "rep")
    return ("",)


def _maskings(info: iced.OpCodeInfo, stores: bool) -> list[Masking]:
    allowed = {
        Masking.NONE: not info.require_op_mask_register,
        Masking.MERGE: info.can_use_op_mask_register,
        Masking.ZERO: info.can_use_zeroing_masking and not stores,
    }
    return [masking for masking, is_allowed in allowed.items() if is_allowed]


def _operand_labels(shape: Shape) -> str:
    labels = [slot.label for slot in slots_of(shape) if slot.label]
    if labels:
        labels[0] += shape.masking.value
    if shape.rounding:
        rounds = iced.OpCodeInfo(shape.code).can_use_rounding_control
        labels.insert(len(labels) - labels[-1].startswith("imm"), "{er}" if rounds else "{sae}")
    return ", ".join(labels)


def _distinction(code: int, rivals: list[int]) -> str:
    """The prefix that sets a code apart from the others whose operands look the same."""
    info, others = iced.OpCodeInfo(code), [iced.OpCodeInfo(rival) for rival in rivals]
    if len({other.encoding == iced.EncodingKind.EVEX for other in others}) > 1:
        late = any(not _LATE_VEX.isdisjoint(features_of(rival)) for rival in rivals)
        if info.encoding == iced.EncodingKind.EVEX:
            return "" if late else "{evex}"
        return "{vex}" if late else ""
    if info.address_size == 32 and any(other.address_size != 32 for other in others):
        return "addr32"
    if info.operand_size == 16 and any(other.operand_size != 16 for other in others):
        return "data16"
    if CODE[code].startswith(("RETF", "SYSRET", "SYSEXIT")) and info.operand_size == 64 and len(others) > 1:
        return "rex64"
    return ""


@cache
def features_of(code: int) -> tuple[str, ...]:
    instance = iced.Instruction()
    instance.code = code
    names = (FEATURE[feature] for feature in instance.cpuid_features())
    return tuple(_RENAMED.get(name, name.lower().replace("_or_", "|")) for name in names if name not in _BASE)


def names_within(features: frozenset[str]) -> Iterator[tuple[str, str, int]]:
    """The mnemonic, the name and the code of each form that needs no other features."""
    for mnemonic, codes in sorted(codes_by_mnemonic().items()):
        if possible := {code for code in codes if not unmet(features_of(code), features)}:
            shapes = family(mnemonic).shapes.items()
            yield from ((mnemonic, name, shape.code) for name, shape in shapes if shape.code in possible)


def is_privileged(code: int) -> bool:
    info = iced.OpCodeInfo(code)
    return bool(info.is_privileged or not info.cpl3)


_IN_USE = WeakValueDictionary[str, Form]()


@lru_cache(1024)
def form_of(mnemonic: str, name: str) -> Form:
    """The same object for as long as anything holds it. All at once would take 70 MB."""
    return _IN_USE.get(name) or _IN_USE.setdefault(name, _new_form(mnemonic, name))


def _new_form(mnemonic: str, name: str) -> Form:
    shape = family(mnemonic).shapes[name]
    head = " ".join(name.split()[: name.split().index(mnemonic) + 1])
    numbers = itertools.count(1)
    slots = tuple(
        (slot, "" if slot.kind is SlotKind.UNWRITTEN else f"op{next(numbers)}") for slot in slots_of(shape)
    )
    encoding = encoding_of(shape, slots, head)
    info = iced.OpCodeInfo(shape.code)
    features = features_of(shape.code)
    telling = [feature for feature in features if feature not in ("avx", "avx512vl", "avx512f")] or features
    element_bits = _element_bits(mnemonic, info)
    is_float = element_bits and not re.match(r"v?cvt(u?dq|u?qq|pi|u?w)2", mnemonic)
    return Form(
        name=name,
        mnemonic=mnemonic,
        operands=operands_of(encoding),
        extension=telling[0 if "x87" in telling else -1].rpartition("|")[2] if telling else "base",
        features=features,
        domain=Domain.FLOAT if is_float else Domain.INTEGER,
        element_bits=element_bits,
        unrunnable="privileged" if is_privileged(shape.code) else None,
        encoding=encoding,
    )


def _element_bits(mnemonic: str, info: iced.OpCodeInfo) -> int:
    if typed := re.search(r"FLOAT(16|32|64|80)$", MEMORY_SIZE[info.memory_size]):
        return int(typed[1])
    # A form with no memory twin, or one that reads integers, shows its type only in its name.
    suffix = re.fullmatch(r"(?!v?p|k|.*str).{3,}[ps]([hsd])", mnemonic)
    is_vector = any("MM" in kind for kind in kinds_of(info))
    return {"h": 16, "s": 32, "d": 64}[suffix[1]] if suffix and is_vector else 0


def form_named(name: str) -> Form | None:
    mnemonic = next((word for word in name.split() if word not in PREFIXES), "")
    known = mnemonic in codes_by_mnemonic() and name in family(mnemonic).shapes
    return form_of(mnemonic, name) if known else None
