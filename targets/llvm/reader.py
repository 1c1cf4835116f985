"""Reads an instruction's text by the forms' own templates, where the host has no assembler for the ISA."""

import re
from collections.abc import Iterable, Iterator, Sequence

from opbench.targets.llvm.forms import Piece
from opbench.targets.model import Form, Instruction, Operand, Value

_NUMBER = re.compile(r"-?(0x[0-9a-f]+|0|[1-9]\d*)")


def read(forms: Iterable[Form], text: str) -> Instruction | None:
    """The first of the forms that `text` is an instance of, written as a disassembler would."""
    runnable_first = sorted(forms, key=lambda form: form.unrunnable is not None)
    # A displacement of zero may be left out.
    for wanted in dict.fromkeys((_bare(text), re.sub(r"\]$", ",0]", _bare(text)))):
        for form in runnable_first:
            for found in _matches(form, form.encoding.pieces, wanted, {}):
                values = (found.get(operand.tied_to or operand.name) for operand in form.operands)
                return Instruction(form, tuple(map(_or_fixed, form.operands, values)))
    return None


def _bare(text: str) -> str:
    return re.sub(r"[\s#]", "", text.lower())


def _or_fixed(operand: Operand, value: Value) -> Value:
    return operand.registers.registers[0] if value is None and operand.registers else value


def _matches(
    form: Form, pieces: Sequence[Piece], text: str, found: dict[str, Value]
) -> Iterator[dict[str, Value]]:
    if not pieces:
        yield from [] if text else [found]
        return
    piece, fixed = pieces[0], _bare(pieces[0].text)
    if not text.startswith(fixed):
        return
    text = text[len(fixed) :]
    if piece.position is None:
        yield from _matches(form, pieces[1:], text, found)
        return
    operand = form.operands[piece.position]
    name = operand.tied_to or operand.name
    for value, spelling in _candidates(operand, piece, text):
        if text.startswith(spelling) and found.get(name, value) == value:
            yield from _matches(form, pieces[1:], text[len(spelling) :], {**found, name: value})


def _candidates(operand: Operand, piece: Piece, text: str) -> Iterator[tuple[Value, str]]:
    if piece.spellings:
        yield from ((value, _bare(spelling)) for value, spelling in piece.spellings.items())
    elif operand.registers:
        yield from ((register, register.name) for register in operand.registers.registers)
    elif operand.immediate and (number := _NUMBER.match(text)):
        value = int(number[0], 0)
        yield from [(value, number[0])] if value in operand.immediate.allowed else []
