"""Reads a SPIR-V module by Khronos's grammar. LLVM's table has neither its opcodes nor its enumerations."""

import json
import lzma
import struct
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from opbench.targets.errors import InputError

TARGET = "spirv"

_WORD = 4
_HEADER_WORDS = 5
_ORDERS = {b"\x03\x02\x23\x07": "<", b"\x07\x23\x02\x03": ">"}
_FLOATS = {16: "<e", 32: "<f", 64: "<d"}
_RESULT_KINDS = ("IdResultType", "IdResult")


class ModuleOperand(NamedTuple):
    kind: str
    """The grammar's name, such as `IdRef`, `LiteralString` or `StorageClass`."""
    value: int | float | str
    name: str | None = None


class ModuleInstruction(NamedTuple):
    offset: int
    """In bytes, from the start of the file."""
    form: str
    opcode: int
    operands: tuple[ModuleOperand, ...]


class Problem(NamedTuple):
    offset: int
    message: str


class _Number(NamedTuple):
    """A type, as far as it decides how its literals are written."""

    bits: int = 32
    is_signed: bool = False
    is_floating: bool = False


class _MalformedError(Exception):
    pass


@cache
def _grammar() -> tuple[dict[int, Any], dict[str, Any]]:
    """The instructions by opcode, and the kinds of operand by name."""
    packed = files("opbench.targets").joinpath("grammars", "spirv.core.grammar.json.xz").read_bytes()
    grammar = json.loads(lzma.decompress(packed))
    for kind in grammar["operand_kinds"]:
        kind["values"] = {int(str(x["value"]), 0): x for x in kind.get("enumerants", ())}
    return {x["opcode"]: x for x in grammar["instructions"]}, {x["kind"]: x for x in grammar["operand_kinds"]}


def is_module(data: bytes) -> bool:
    return data[:_WORD] in _ORDERS


def read_module(data: bytes) -> tuple[list[ModuleInstruction], list[Problem]]:
    """A wrong word count ends it, since the next instruction cannot be found. Other problems do not."""
    if not is_module(data):
        raise InputError("offset 0: it does not start with SPIR-V's magic number, 0x07230203")
    words = struct.unpack_from(f"{_ORDERS[data[:_WORD]]}{len(data) // _WORD}I", data)
    if len(words) < _HEADER_WORDS:
        raise InputError(f"offset {len(data)}: it ends within its header of {_HEADER_WORDS} words")
    instructions: list[ModuleInstruction] = []
    problems: list[Problem] = []
    numbers: dict[object, _Number] = {}
    at = _HEADER_WORDS
    while at < len(words):
        count, opcode = divmod(words[at], 1 << 16)
        entry = _grammar()[0].get(opcode)
        name = entry["opname"] if entry else f"opcode {opcode}"
        if not 0 < count <= len(words) - at:
            rest = f", and only {len(words) - at} words are left" * bool(count)
            return instructions, [
                *problems,
                Problem(at * _WORD, f"wrong word count: {name} has {count}{rest}"),
            ]
        reader = _Operands(words[at + 1 : at + count], numbers)
        try:
            reader.read_all(entry)
        except _MalformedError as error:
            problems.append(Problem(at * _WORD, f"{name} {error}"))
        instructions.append(ModuleInstruction(at * _WORD, name, opcode, reader.operands()))
        at += count
    if len(data) % _WORD:
        problems.append(Problem(at * _WORD, "the file ends within a word"))
    return instructions, problems


class _Operands:
    def __init__(self, words: Sequence[int], numbers: dict[object, _Number]) -> None:
        """`numbers` has the numeric types, and the values of those types, by their ids. It is added to."""
        self._words, self._at, self._numbers = words, 0, numbers
        self._found: list[ModuleOperand] = []

    def operands(self) -> tuple[ModuleOperand, ...]:
        return (*self._found, *(ModuleOperand("Word", word) for word in self._words[self._at :]))

    def read_all(self, entry: Any) -> None:
        if entry is None:
            raise _MalformedError("is not in the grammar")
        self._read_each(entry.get("operands", ()))
        values = [operand.value for operand in self._found]
        if entry["opname"] in ("OpTypeInt", "OpTypeFloat"):
            is_floating = entry["opname"] == "OpTypeFloat"
            # A float's third operand names an encoding other than IEEE's, whose bits are shown.
            self._numbers[values[0]] = _Number(
                int(values[1]), values[2:] == [1], is_floating and not values[2:]
            )
        elif values and self._found[0].kind == "IdResultType" and values[0] in self._numbers:
            self._numbers[values[1]] = self._numbers[values[0]]
        if left := len(self._words) - self._at:
            raise _MalformedError(
                f"has too many operands: {left} of its {len(self._words) + 1} words are left over"
            )

    def _read_each(self, wanted: Sequence[Any]) -> None:
        for operand in wanted:
            kind, name, quantifier = operand["kind"], operand.get("name"), operand.get("quantifier")
            if not quantifier or (quantifier == "?" and self._at < len(self._words)):
                self._read(kind, name)
            while quantifier == "*" and self._at < len(self._words):
                self._read(kind, name)

    def _take(self, count: int, what: str) -> bytes:
        if self._at + count > len(self._words):
            raise _MalformedError(f"has too few operands: its {len(self._words) + 1} words end before {what}")
        self._at += count
        return struct.pack(f"<{count}I", *self._words[self._at - count : self._at])

    def _read(self, kind: str, name: str | None) -> None:
        about, what = _grammar()[1][kind], name or kind
        if kind == "PairLiteralIntegerIdRef":  # A case of a switch is as wide as the selector.
            self._read("LiteralContextDependentNumber", name)
            self._read("IdRef", name)
        elif about["category"] == "Composite":
            self._read_each([{"kind": base, "name": name} for base in about["bases"]])
        elif kind == "LiteralString":
            text = bytearray()
            while b"\0" not in text[-_WORD:]:
                text += self._take(1, f"the end of {what}")
            self._found.append(ModuleOperand(kind, text.partition(b"\0")[0].decode(errors="replace"), name))
        elif kind in ("LiteralContextDependentNumber", "LiteralFloat"):
            self._found.append(ModuleOperand(kind, self._number(kind, what), name))
        else:
            self._read_word(about, int.from_bytes(self._take(1, what), "little"), name)

    def _number(self, kind: str, what: str) -> int | float | str:
        number = _Number(is_floating=True)
        if kind != "LiteralFloat":
            number = self._numbers.get(self._found[0].value, _Number())
        if not 0 < number.bits <= 1024:
            raise _MalformedError(f"has a literal of {number.bits} bits")
        data = self._take(-(-number.bits // 32), what)
        if not number.is_floating or number.bits not in _FLOATS:
            return int.from_bytes(data, "little", signed=number.is_signed)
        value: float = struct.unpack_from(_FLOATS[number.bits], data)[0]
        return value if value - value == 0 else str(value)  # JSON has no infinity.

    def _read_word(self, about: Any, word: int, name: str | None) -> None:
        kind = about["kind"]
        if kind == "LiteralSpecConstantOpInteger":
            entry = _grammar()[0].get(word)
            self._found.append(ModuleOperand(kind, entry["opname"] if entry else word, name))
            if not entry or entry["opname"] == "OpSpecConstantOp":
                raise _MalformedError(f"names opcode {word}, which cannot stand there")
            self._read_each([x for x in entry.get("operands", ()) if x["kind"] not in _RESULT_KINDS])
        elif about["category"] in ("ValueEnum", "BitEnum"):
            values = list(_bits(word)) if about["category"] == "BitEnum" and word else [word]
            known = [about["values"][value] for value in values if value in about["values"]]
            is_known = len(known) == len(values)
            self._found.append(
                ModuleOperand(kind, "|".join(x["enumerant"] for x in known) if is_known else word, name)
            )
            if not is_known and word:
                raise _MalformedError(f"has {word:#x} for a {kind}, which is not in the grammar")
            self._read_each([parameter for x in known for parameter in x.get("parameters", ())])
        else:
            self._found.append(ModuleOperand(kind, word, name))


def _bits(word: int) -> Iterator[int]:
    return (1 << bit for bit in range(32) if word >> bit & 1)
