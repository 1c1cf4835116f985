"""Idioms made from a row of `recipes.RECIPES`."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

from opbench.targets.idioms import Address, Case, Code, Helpers, Idioms, Reset, Scratch, Special
from opbench.targets.llvm.recipes import Recipes
from opbench.targets.model import Form, Instruction, Kind, Operand, Role, Value
from opbench.targets.registers import FLAGS, GENERAL, Register, RegisterClass, units_of
from opbench.targets.target import unmet
from opbench.targets.values import ZERO, Content, floating, word

if TYPE_CHECKING:
    from opbench.targets.llvm.target import LlvmTarget


class RecipeIdioms(Idioms):
    def __init__(self, target: "LlvmTarget", recipes: Recipes) -> None:
        self._target = target
        self._recipes = recipes
        self.reserved_units = units_of(target.registers[name] for name in recipes.reserved.split())

    def helpers(self, form: Form) -> Helpers:
        return _RecipeHelpers(self._target, self._recipes, form)

    def special(self, form: Form) -> Special:
        if form.encoding.flow:
            return Special(skip=f"there is no snippet for a {form.encoding.flow} on {self._target.name}")
        outputs = [o for o in form.operands if o.explicit and o.registers and o.writes and not o.parent]
        is_relative = re.fullmatch(self._recipes.relative, form.name)
        return Special(
            cases=(Case(immediates=_displacements(form)),),
            no_latency="its address depends on where the instruction lies" if is_relative else None,
            loads_pointer=form.encoding.opcode == self._recipes.load_pointer,
            distinct_registers=len(outputs) > 1 or bool(re.fullmatch(self._recipes.distinct, form.mnemonic)),
        )

    def benign(self, form: Form, operand: Operand) -> Content:
        return floating(1.0, form.element_bits) if self.is_floating(form, operand) else word(1)

    def is_floating(self, form: Form, operand: Operand) -> bool:
        holds_data = not operand.registers or operand.registers.file not in (GENERAL, FLAGS)
        return holds_data and form.element_bits in (16, 32, 64)

    def root(self, register: Register) -> Register:
        return self._target.registers[register.root] if register.file == GENERAL else register


def _displacements(form: Form) -> dict[str, int]:
    """The generator takes the data to lie at the base, so each is 0 if it can be."""
    return {
        operand.name: 0 if 0 in operand.immediate.allowed else operand.immediate.default
        for operand in form.operands
        if operand.immediate and operand.role is Role.DISPLACEMENT and not form.encoding.post_indexed
    }


class _RecipeHelpers(Helpers):
    def __init__(self, target: "LlvmTarget", recipes: Recipes, subject: Form) -> None:
        self._target = target
        self._recipes = recipes
        self._dialect = target.dialect_of(subject)
        self._displacement = next(iter(_displacements(subject).values()), 0)

    def _form(self, opcode: str) -> Form | None:
        """The plainest form of a helper, if it exists in the subject's mode."""
        target = self._target
        form = target.forms_of_llvm_opcode(opcode)[0]
        # A mode that has only one extension's features lacks the others'.
        optional = frozenset(target.dialect.features.replace("+", "").split(","))
        enabled = frozenset(self._dialect.features.replace("+", "").split(","))
        missing = unmet([need for need in form.features if not unmet([need], optional)], enabled)
        return None if missing else form

    def _step(
        self, step: str, destination: Register, source: Register, scratch: Scratch
    ) -> Instruction | None:
        step, _, sources = step.partition(" if ")
        opcode, *arguments = step.split()
        if not (form := self._form(opcode)) or (sources and not re.fullmatch(sources, source.name)):
            return None
        values: dict[str, Value] = {}
        for number, argument in enumerate(arguments, 1):
            operand = form.operand(f"op{number}")
            if operand.registers is None:
                values[operand.name] = int(argument)
            elif argument == "z":
                values[operand.name] = scratch.constant(operand.registers, ZERO)
            elif argument == "t":
                values[operand.name] = scratch.temporary(operand.registers, "discarded")
            elif fitted := fit(destination if argument == "d" else source, operand.registers):
                values[operand.name] = fitted
            else:
                return None
        pattern, feature = self._recipes.optional_registers
        if feature not in self._dialect.features and any(
            re.fullmatch(pattern, str(x)) for x in values.values()
        ):
            return None
        return instantiate(form, values)

    def carrier(self, file: str, bits: int = 0) -> RegisterClass | None:
        if file == GENERAL:
            store = self._form(self._recipes.store_word)
            return store.operands[0].registers if store and bits <= store.operand("op2").bits else None
        forms = (self._form(step.split()[0]) for step in self._recipes.moves.get((file, file), ()))
        return next((form.operands[0].registers for form in forms if form and not bits), None)

    def move(self, destination: Register, source: Register, scratch: Scratch) -> Code | None:
        if destination.name in self._recipes.reserved.split():
            return None
        for step in self._recipes.moves.get((destination.file, source.file), ()):
            made = self._step(step, destination, source, scratch)
            if made and units_of(made.reads()) & source.units and _is_within(made, destination):
                return [made]
        return None

    def tie(self, destination: Register, source: Register, scratch: Scratch) -> Code | None:
        made = self._step(self._recipes.exclusive_or, destination, source, scratch)
        return [made, made] if made else None

    def reset(self, resets: Sequence[Reset], keep: Register | None, scratch: Scratch) -> Code | None:
        code: list[Instruction] = []
        for reset in resets:
            if (copies := self._copy_constant(reset, scratch)) is None:
                return None
            code += copies
        return None if keep and any(units_of(made.writes()) & keep.units for made in code) else code

    def _copy_constant(self, reset: Reset, scratch: Scratch) -> Code | None:
        """Overwrites all of a register, which may be a pair or a list, piece by piece."""
        register, moves = reset.register, self._recipes.moves
        source_file = register.file if (register.file, register.file) in moves else GENERAL
        for step in moves.get((register.file, source_file), ()):
            if not (form := self._form(step.split()[0])):
                continue
            outputs = [o.registers for o in form.operands if o.writes and o.registers]
            written = [registers for registers in outputs if registers.file == register.file]
            read = next(o.registers for o in form.operands if o.reads and o.registers)
            pieces = [x for registers in written for x in registers.registers if x.aliases(register)]
            if len(pieces) < len(written):
                continue  # It would overwrite a neighbour too.
            covered = units_of(pieces)
            if covered == register.units or (len(pieces) == 1 and self._may_widen(register, pieces[0])):
                constant = scratch.constant(read, reset.content)
                code = [self._step(step, piece, constant, scratch) for piece in pieces]
                return list(dict.fromkeys(filter(None, code))) if all(code) else None
        return None

    def _may_widen(self, register: Register, wider: Register) -> bool:
        """Whether nothing else lives in the rest of `wider`: a snippet claims a general register whole."""
        return register.file == GENERAL and wider.units & register.units == register.units

    def _access(self, opcode: str, data: Register, address: Address) -> Code | None:
        forms = self._target.forms_of_llvm_opcode(opcode)
        form = next(f for f in forms if f.part("op2", Role.DISPLACEMENT) and not f.part("op2", Role.INDEX))
        registers, base, displacement = (form.operand(name) for name in ("op1", "op2.base", "op2.disp"))
        assert registers.registers and base.registers and displacement.immediate
        values = {"op1": fit(data, registers.registers), "op2.base": fit(address.base, base.registers)}
        distance = address.displacement + self._displacement
        if None in values.values() or distance not in displacement.immediate.allowed:
            return None
        return [instantiate(form, {**values, "op2.disp": distance})]

    def load(self, destination: Register, address: Address, bits: int) -> Code | None:
        return self._access(self._recipes.load_byte, destination, address)

    def store(self, address: Address, source: Register, bits: int) -> Code | None:
        return self._access(self._recipes.store_word, source, address)


@cache
def fit(register: Register, registers: RegisterClass) -> Register | None:
    """The member of a class that is this register, or else the first that overlaps it."""
    overlapping = [member for member in registers.registers if member.aliases(register)]
    return next((m for m in overlapping if m.units == register.units), next(iter(overlapping), None))


def _is_within(made: Instruction, destination: Register) -> bool:
    """Whether a move writes its destination, and no neighbour that shares a wider register with it."""
    written = [register for register in made.writes() if register.aliases(destination)]
    return any(r.file == GENERAL or not r.units & ~destination.units for r in written)


def instantiate(form: Form, given: Mapping[str, Value]) -> Instruction:
    values: dict[str, Value] = {}
    for operand in form.operands:
        if operand.name in given or operand.kind is Kind.MEMORY:
            values[operand.name] = given.get(operand.name)
        elif operand.tied_to:
            values[operand.name] = values[operand.tied_to]
        elif operand.registers:
            values[operand.name] = operand.registers.registers[0]
        else:
            values[operand.name] = operand.immediate.default if operand.immediate else None
    return Instruction(form, tuple(values.values()))
