"""A target whose model is one of the tables."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING

from opbench.targets.llvm import reader
from opbench.targets.llvm.forms import Builder, Encoding
from opbench.targets.llvm.recipes import RECIPES
from opbench.targets.llvm.table import FormRow, Table, read_table
from opbench.targets.model import Form, Instruction, Value
from opbench.targets.registers import Register
from opbench.targets.target import Decoded, Dialect, Target

if TYPE_CHECKING:
    from opbench.targets.idioms import Idioms

_NAME, _MNEMONIC, _OPCODE, _WORD, _MASK = map(
    FormRow._fields.index, ("name", "mnemonic", "opcode", "word", "mask")
)
_WORD_BYTES = 4
_PREFIX_MASK = 0xFFE00000


class LlvmTarget(Target):
    """Describes any of the targets. It encodes and decodes if the table has encodings, as AArch64's does."""

    def __init__(self, name: str, table: Table | None = None) -> None:
        self.name = name
        self._table = table or read_table(name)
        self._builder = Builder(self._table)
        self.dialect = self._builder.dialects[0]
        self._places_by = cache(self._index)
        self._candidates = cache(self._find_candidates)

    def _index(self, column: int) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, row in enumerate(self._table.forms):
            places.setdefault(row[column].lower(), []).append(place)
        return places

    def _find(self, column: int, key: str) -> list[Form]:
        return [self._builder.form(place) for place in self._places_by(column).get(key.lower(), ())]

    @property
    def registers(self) -> Mapping[str, Register]:
        return self._builder.registers

    def count_forms(self) -> int:
        return len(self._table.forms)

    def mnemonics(self) -> Iterable[str]:
        return self._places_by(_MNEMONIC).keys()

    def forms_of(self, mnemonic: str) -> Sequence[Form]:
        opcodes = self._table.aliases.get(mnemonic, ())
        aliased = [form for opcode in opcodes for form in self.forms_of_llvm_opcode(opcode)]
        return tuple(dict.fromkeys(self._find(_MNEMONIC, mnemonic) + aliased))

    def form(self, name: str) -> Form | None:
        return next(iter(self._find(_NAME, name)), None)

    def llvm_opcode(self, form: Form) -> str:
        encoding: Encoding = form.encoding
        return encoding.opcode

    def forms_of_llvm_opcode(self, opcode: str) -> Sequence[Form]:
        """The opcode's own forms. Its aliases' forms are found by their mnemonics."""
        forms = self._find(_OPCODE, opcode)
        # A few opcodes differ only in letter case.
        forms = [form for form in forms if form.encoding.opcode == opcode] or forms
        return tuple(form for form in forms if not form.encoding.alias)

    @cached_property
    def idioms(self) -> "Idioms | None":
        if self.name not in RECIPES:
            return None
        from opbench.targets.llvm.idioms import RecipeIdioms

        return RecipeIdioms(self, RECIPES[self.name])

    def dialect_of(self, form: Form) -> Dialect:
        encoding: Encoding = form.encoding
        return encoding.dialect

    def spell(self, instruction: Instruction) -> str:
        encoding: Encoding = instruction.form.encoding
        text = []
        for piece in encoding.pieces:
            text.append(piece.text)
            if piece.position is not None:
                value = instruction.values[piece.position]
                if piece.spellings:
                    text.append(piece.spellings[value])
                else:
                    text.append("imm" if value is None else str(value))
        return "".join(text)

    def register_name(self, form: Form, operand: str, register: Register) -> str:
        encoding: Encoding = form.encoding
        variable = form.variable_names[form.positions[operand]]
        for piece in encoding.pieces:
            if piece.position is not None and form.variable_names[piece.position] == variable:
                name = (piece.spellings or {}).get(register, register.name).lower().lstrip("%$")
                return name if name.isidentifier() else register.name
        return register.name

    def read(self, text: str) -> Instruction | None:
        return reader.read(self.forms_of(text.partition(" ")[0].lower()), text)

    @cached_property
    def _has_encodings(self) -> bool:
        return any(len(row) > _MASK for row in self._table.forms)

    def encode(self, instruction: Instruction) -> bytes | None:
        """None for a form with no encoding, or for values that it does not accept."""
        form, values = instruction
        encoding: Encoding = form.encoding
        if not encoding.word and not encoding.fields:
            return None
        word = encoding.word
        for position, field in encoding.fields:
            if (code := field.code(values[position])) is None:
                return None
            word += code
        for operand, value in zip(form.operands, values, strict=True):
            if operand.tied_to and value != instruction.value(operand.tied_to):
                return None
        return word.to_bytes(_WORD_BYTES, "little")

    def is_encoding_of(self, code: bytes, instruction: Instruction) -> bool:
        # Decoding will not do: `subs xzr, x0, x1` decodes as `cmp x0, x1`.
        return self.encode(instruction) == code

    def decode(self, code: bytes) -> Decoded | None:
        """Of the forms that fit, the one that a disassembler would print: `cmp` rather than `subs`."""
        if len(code) < _WORD_BYTES or not self._has_encodings:
            return None
        word = int.from_bytes(code[:_WORD_BYTES], "little")
        for mask, places in self._candidates(word & _PREFIX_MASK):
            for place in places.get(word & mask, ()):
                if instruction := _read_operands(self._builder.form(place), word):
                    return Decoded(instruction, _WORD_BYTES)
        return None

    @cached_property
    def _patterns(self) -> list[tuple[int, int, int]]:
        rows = [(place, row) for place, row in enumerate(self._table.forms) if len(row) > _MASK]
        # Read backwards, an opcode's aliases come before the opcode itself.
        return [(row[_WORD] & row[_MASK], row[_MASK], place) for place, row in reversed(rows)]

    def _find_candidates(self, prefix: int) -> list[tuple[int, dict[int, list[int]]]]:
        """The forms whose words may start so, by mask and fixed bits; those with most fixed bits first."""
        found: dict[int, dict[int, list[int]]] = {}
        for word, mask, place in self._patterns:
            if not (word ^ prefix) & mask & _PREFIX_MASK:
                found.setdefault(mask, {}).setdefault(word, []).append(place)
        return sorted(found.items(), key=lambda item: -item[0].bit_count())


def _read_operands(form: Form, word: int) -> Instruction | None:
    encoding: Encoding = form.encoding
    values: list[Value] = [None] * len(form.operands)
    rest = word - encoding.word
    for position, field in encoding.fields:
        if (taken := field.take(rest)) is None:
            return None
        values[position], code = taken
        rest -= code
    if rest:
        return None
    for position, operand in enumerate(form.operands):
        if operand.tied_to:
            values[position] = values[form.positions[operand.tied_to]]
        elif operand.registers and operand.registers.is_fixed:
            values[position] = operand.registers.registers[0]
    return Instruction(form, tuple(values))
