"""What TableGen's records say of a target, cut down to what the tables need."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]
Clauses = list[tuple[str, ...]]


@dataclass(frozen=True, slots=True)
class Declared:
    """One operand of LLVM's `MCInst`."""

    name: str
    """`addr.base` for a part of the compound operand `addr`."""
    whole: str
    """The name of the operand that it is a part of; its own if there is none."""
    type: str
    """The TableGen type of the whole."""
    registers: str | None
    output: bool
    address: bool
    """Whether the whole is declared to be an address."""


@dataclass(frozen=True, slots=True)
class Opcode:
    name: str
    text: str
    operands: tuple[Declared, ...]
    constraints: str
    uses: tuple[str, ...]
    defines: tuple[str, ...]
    features: tuple[str, ...]
    """`a|b` is met by either, and `!a` by the lack of `a`."""
    flags: frozenset[str]
    size: int
    fixed_bits: int
    free_bits: tuple[tuple[str, int], ...]
    """Each bit of an operand field: the field's name, and the mask of the places where it stands."""
    access_bytes: int
    files: tuple[str, ...]

    @property
    def mnemonic(self) -> str:
        return next(iter(self.text.split()), "").lower()


@dataclass(frozen=True, slots=True)
class Alias:
    mnemonic: str
    opcode: str
    printed: bool
    """Whether a disassembler prefers it."""


@dataclass(frozen=True, slots=True)
class DeclaredRegister:
    spelling: str
    dwarf: int | None
    overlaps: tuple[str, ...]


@dataclass(frozen=True)
class Records:
    opcodes: dict[str, Opcode]
    aliases: list[Alias]
    synonyms: list[tuple[str, str]]
    registers: dict[str, DeclaredRegister]
    register_bank: str
    """TableGen's own listing of classes and sub-registers, which it computes from the records."""


_FLAGS = (
    *("isPseudo", "isCodeGenOnly", "isAsmParserOnly", "isBranch", "isIndirectBranch"),
    *("isCall", "isReturn", "mayLoad", "mayStore"),
)
_ADDRESS_TYPE = re.compile(r"mem(?!b|ext)|addr|^am\d", re.IGNORECASE)


def read(dump: Json, register_bank: str) -> Records:
    instances = dump["!instanceof"]
    # PowerPC numbers an instruction's bits from the highest.
    backwards = any(dump[name]["isLittleEndianEncoding"] for name in instances["InstrInfo"])
    # Its features, like NVPTX's, are known only to the code generator, which asks for them in C++.
    features = [dump[name] for name in instances.get("SubtargetFeature", ())]
    getters = {f"subtarget->{f['FieldName'].lower()}()": f["Name"] for f in features if f["Value"] == "true"}
    opcodes = {
        name: _opcode(dump, dump[name], backwards, getters)
        for name in instances["Instruction"]
        if dump[name]["Namespace"] != "TargetOpcode"
    }
    aliases = [
        Alias(words[0].lower(), record["ResultInst"]["operator"]["def"], record["EmitPriority"] > 0)
        for record in (dump[name] for name in instances.get("InstAlias", ()))
        if (words := _first_syntax(record["AsmString"]).split())
    ]
    synonyms = [(dump[n]["FromMnemonic"], dump[n]["ToMnemonic"]) for n in instances.get("MnemonicAlias", ())]
    registers = {name: _register(dump, dump[name]) for name in instances["Register"]}
    return Records(opcodes, aliases, synonyms, registers, register_bank)


def _register(dump: Json, record: Json) -> DeclaredRegister:
    numbers = dump[record["DwarfAlias"]["def"]] if record.get("DwarfAlias") else record
    dwarf = next((number for number in numbers["DwarfNumbers"] if number >= 0), None)
    return DeclaredRegister(record["AsmName"], dwarf, _names(record["Aliases"]))


def _names(references: list[Json] | None) -> tuple[str, ...]:
    return tuple(reference["def"] for reference in references or ())


def _opcode(dump: Json, record: Json, backwards: bool, getters: dict[str, str]) -> Opcode:
    fixed, free = 0, dict[tuple[str, int], int]()
    bits = record.get("Inst") or []
    size = record["Size"] or len(bits) // 8
    for place, bit in enumerate(bits[: size * 8][:: -1 if backwards else 1]):
        if isinstance(bit, int):
            fixed |= bit << place
        else:
            key = (bit.get("var", "?"), bit.get("index", 0)) if bit else ("?", place)
            free[key] = free.get(key, 0) | 1 << place
    outputs = list(_operands(dump, record["OutOperandList"], output=True))
    inputs = list(_operands(dump, record["InOperandList"], output=False))
    access_bytes = record.get("AccessBytes") or []
    return Opcode(
        name=record["!name"],
        text=_first_syntax(record["AsmString"]),
        operands=(*outputs, *inputs),
        constraints=record["Constraints"] or "",
        uses=_names(record["Uses"]),
        defines=_names(record["Defs"]),
        features=tuple(dict.fromkeys(_features(dump, _names(record["Predicates"]), getters))),
        flags=frozenset(flag for flag in _FLAGS if record[flag] == 1),
        size=size,
        fixed_bits=fixed,
        free_bits=tuple((field, mask) for (field, _), mask in sorted(free.items())),
        access_bytes=sum(bit << place for place, bit in enumerate(access_bytes)),
        files=tuple(sorted({place.partition(":")[0] for place in record["!locs"]})),
    )


def _first_syntax(text: str | None) -> str:
    """Picks `a` from each `{a|b}`, and leaves every operand as `${name}`."""
    text = re.sub(r"(?<!\\)\$(?:\{(\w+)[^}]*\}|(\w+))", lambda m: f"\0{m[1] or m[2]}\1", text or "")
    text = re.sub(r"(?<!\\)\{((?:\\.|[^|}])*)(?:\|(?:\\.|[^}])*)?\}", r"\1", text)
    text = re.sub(r"\\(.)", r"\1", text).replace("\0", "${").replace("\1", "}")
    return " ".join(text.split())


def _operands(dump: Json, dag: Json, output: bool) -> Iterator[Declared]:
    for kind, name in dag["args"]:
        renamed = [part_name for _, part_name in kind["args"]] if kind["kind"] == "dag" else []
        record = dump[kind.get("operator", kind)["def"]]
        if record["!name"] == "variable_ops":
            continue
        name = name or "_".join(renamed)
        parts = (record.get("MIOperandInfo") or {}).get("args") or [(None, None)]
        declares_address = record.get("OperandType") == "OPERAND_MEMORY"
        address = declares_address or bool(_ADDRESS_TYPE.search(record["!name"]))
        for place, (part, part_name) in enumerate(parts):
            own_name = f"{name}.{part_name or place}" if len(parts) > 1 else name
            registers = _register_class(dump[part["def"]] if part else record)
            yield Declared(
                renamed[place] if renamed else own_name, name, record["!name"], registers, output, address
            )


def _register_class(record: Json) -> str | None:
    kinds = record["!superclasses"]
    if "RegisterOperand" in kinds:
        return str(record["RegClass"]["def"])
    if "PointerLikeRegClass" in kinds:
        return "pointer"
    return record["!name"] if "RegisterClass" in kinds else None


def _features(dump: Json, predicates: tuple[str, ...], getters: dict[str, str]) -> Iterator[str]:
    for record in (dump[name] for name in predicates):
        if record["AssemblerMatcherPredicate"]:
            for clause in _clauses(dump, record["AssemblerCondDag"]):
                # AArch64's "all" only lets a disassembler accept everything.
                yield "|".join(dict.fromkeys(feature for feature in clause if feature != "all"))
        elif feature := getters.get(record["CondString"].lower()):
            yield feature
        elif version := re.fullmatch(r"Subtarget->get(Sm|PTX)Version\(\) >= (\d+)", record["CondString"]):
            yield ("sm_" if version[1] == "Sm" else "ptx") + version[2]


def _clauses(dump: Json, condition: Json) -> Clauses:
    """A condition on features, in conjunctive normal form."""
    if condition["kind"] == "def":
        return [(dump[condition["def"]]["Name"].lower(),)]
    parts = [_clauses(dump, argument) for argument, _ in condition["args"]]
    match condition["operator"]["def"]:
        case "all_of":
            return [clause for part in parts for clause in part]
        case "any_of":
            return [sum(choice, ()) for choice in itertools.product(*parts)]
    return [tuple(f"!{feature}" for feature in choice) for choice in itertools.product(*parts[0])]
