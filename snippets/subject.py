"""A form as it is to be measured: in one of its cases, and with the operands that the user fixed."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from opbench.snippets.snippet import NoSnippetError
from opbench.targets import layout
from opbench.targets.idioms import Case, Helpers, Idioms, Special
from opbench.targets.model import Form, Kind, Operand, Role, Value, Variable
from opbench.targets.registers import SPECIAL, Register
from opbench.targets.values import ZERO, Content, word

SAME_REGISTER = "same register"


@dataclass(frozen=True)
class Subject:
    form: Form
    idioms: Idioms
    helpers: Helpers
    special: Special
    case: Case
    settings: Mapping[str, Value] = field(default_factory=dict)
    """The user's values, by variable."""
    shared: tuple[str, ...] = ()
    """Variables that get one and the same register."""

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """By the name of each of their operands."""
        operands = self.form.operands
        return {operands[at].name: variable for variable in self.form.variables for at in variable.positions}

    @cached_property
    def registers(self) -> list[Variable]:
        return [variable for variable in self.form.variables if variable.primary.registers]

    @cached_property
    def memories(self) -> list[Operand]:
        return [operand for operand in self.form.operands if operand.kind is Kind.MEMORY]

    @cached_property
    def parts(self) -> dict[str, Operand]:
        """The sub-operand that a variable is, for those that are one."""
        return {self.variables[o.name].name: o for o in self.form.operands if o.parent}

    def part(self, memory: Operand, role: Role) -> Variable | None:
        operand = self.form.part(memory.name, role)
        return self.variables[operand.name] if operand else None

    def fixed(self, variable: Variable) -> Register | None:
        return self.fixed_registers.get(variable)

    @cached_property
    def fixed_registers(self) -> dict[Variable, Register]:
        found = {}
        for variable in self.registers:
            setting, registers = self.settings.get(variable.name), variable.primary.registers
            if isinstance(setting, Register):
                found[variable] = setting
            elif registers and registers.is_fixed:
                found[variable] = registers.registers[0]
        return found

    @cached_property
    def mode(self) -> str | None:
        return self.idioms.mode(self.form)

    def pointer(self, memory: Operand) -> int:
        place = min(self.memories.index(memory), len(layout.POINTERS) - 1)
        return layout.POINTERS[place] + self.case.misalignment

    @cached_property
    def contents(self) -> dict[str, Content]:
        """What each register and memory variable starts with."""
        contents = {}
        for variable in self.form.variables:
            part = self.parts.get(variable.name)
            if variable.name in self.case.contents:
                contents[variable.name] = self.case.contents[variable.name]
            elif part and part.parent and part.role is Role.BASE:
                contents[variable.name] = word(self.pointer(self.form.operand(part.parent)))
            elif variable.primary.kind is not Kind.IMMEDIATE:
                contents[variable.name] = ZERO if part else self.idioms.benign(self.form, variable.primary)
        return contents

    @cached_property
    def pinned(self) -> frozenset[str]:
        """The variables that must hold their starting content at every instance."""
        accessed = {memory.name for memory in self.memories if memory.reads or memory.writes}
        in_addresses = (name for name, part in self.parts.items() if part.parent in accessed)
        return frozenset((*self.case.contents, *in_addresses))

    @cached_property
    def inputs(self) -> list[Variable]:
        """Where a latency can start."""
        return [v for v in self._ends if v.reads and not self.is_left_out(v, wanted=v)]

    @cached_property
    def outputs(self) -> list[Variable]:
        return [variable for variable in self._ends if variable.writes and not variable.primary.inert]

    @cached_property
    def _ends(self) -> list[Variable]:
        if self.case.recipes or self.special.no_latency:
            return []
        return [
            variable
            for variable in self.form.variables
            if variable.primary.kind is Kind.MEMORY
            or (variable.primary.registers and variable.primary.registers.file != SPECIAL)
        ]

    def is_left_out(self, variable: Variable, wanted: Variable | None = None) -> bool:
        """Whether the address goes without this register. An index is there only if a chain needs it."""
        part = self.parts.get(variable.name)
        if not part or not part.optional or variable.name in self.settings:
            return False
        if self.case.address is not None:
            return part.role not in self.case.address
        return part.role is Role.INDEX and variable is not wanted

    def with_same_register(self, least_inputs: int = 2) -> "Subject | None":
        """The variant in which the inputs of one class, and the output, are one register."""
        free = [v for v in self.registers if not self.fixed(v) and v.name not in self.parts]
        inputs = [variable for variable in free if variable.reads]
        if (
            len(inputs) < least_inputs
            or self.case.variant
            or self.special.distinct_registers
            or any(v.early_clobber or v.name in self.pinned for v in free)
        ):
            return None
        shared = [variable for variable in free if variable.primary.registers is inputs[-1].primary.registers]
        if sum(variable.reads for variable in shared) < least_inputs or len(shared) < 2:
            return None
        case = replace(self.case, variant=SAME_REGISTER)
        return replace(self, case=case, shared=tuple(variable.name for variable in shared))

    def with_immediate(self, name: str, value: int) -> "Subject":
        variant = ", ".join(filter(None, (self.case.variant, f"immediate {value}")))
        immediates = {**self.case.immediates, name: value}
        return replace(self, case=replace(self.case, variant=variant, immediates=immediates))

    def moved(self, offset: int) -> "Subject":
        """With its data so many bytes further on."""
        if offset not in self._moved:
            self._moved[offset] = replace(self, case=replace(self.case, misalignment=offset))
        return self._moved[offset]

    @cached_property
    def _moved(self) -> dict[int, "Subject"]:
        return {}

    def misaligned(self) -> list["Subject"]:
        """The variants whose data is unaligned, crosses a cache line and crosses a page."""
        size = max((memory.bits // 8 for memory in self.memories if memory.reads or memory.writes), default=0)
        if size < 2 or size > layout.LINE_BYTES or self.case.recipes:
            return []
        offsets = {
            "unaligned": 1,
            "line-crossing": layout.LINE_BYTES - size // 2,
            "page-crossing": layout.PAGE_BYTES - size // 2,
        }
        if size == layout.LINE_BYTES:
            del offsets["unaligned"]  # It would cross a line too.
        prefix = f"{self.case.variant}, " if self.case.variant else ""
        return [
            replace(self, case=replace(self.case, variant=prefix + name, misalignment=offset))
            for name, offset in offsets.items()
        ]


def subjects(idioms: Idioms, form: Form, settings: Mapping[str, Value] | None = None) -> list[Subject]:
    """One for each case of the form."""
    special = idioms.special(form)
    if reason := form.unrunnable or special.skip:
        raise NoSnippetError(reason)
    helpers = idioms.helpers(form)
    return [Subject(form, idioms, helpers, special, case, settings or {}) for case in special.cases]
