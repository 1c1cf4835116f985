"""A form's model as plain data, for `describe`."""

from dataclasses import dataclass

from opbench.targets.model import Form, Operand
from opbench.targets.target import Target


@dataclass(frozen=True, kw_only=True)
class OperandDescription:
    name: str
    kind: str
    """`register`, `memory` or `immediate`."""
    explicit: bool
    reads: bool
    writes: bool
    tied_to: str | None
    early_clobber: bool
    isa_name: str | None
    part_of: str | None
    """The memory operand whose address this is a part of."""
    register_class: str | None
    registers: tuple[str, ...]
    """The registers that it accepts."""
    values: str | None
    """The values that an immediate accepts, in words."""
    bits: int | None
    """The size of the register or of the memory access, where it is known."""


@dataclass(frozen=True, kw_only=True)
class FormDescription:
    form: str
    mnemonic: str
    extension: str
    features: tuple[str, ...]
    """What the CPU must have. An entry `a|b` is met by either."""
    llvm_opcode: str | None
    unrunnable: str | None
    """Why no user process can run it."""
    operands: tuple[OperandDescription, ...]


def describe_form(target: Target, form: Form) -> FormDescription:
    return FormDescription(
        form=form.name,
        mnemonic=form.mnemonic,
        extension=form.extension,
        features=form.features,
        llvm_opcode=target.llvm_opcode(form),
        unrunnable=form.unrunnable,
        operands=tuple(map(_describe_operand, form.operands)),
    )


def _describe_operand(operand: Operand) -> OperandDescription:
    registers = operand.registers.registers if operand.registers else ()
    return OperandDescription(
        name=operand.name,
        kind=operand.kind.value,
        explicit=operand.explicit,
        reads=operand.reads,
        writes=operand.writes,
        tied_to=operand.tied_to,
        early_clobber=operand.early_clobber,
        isa_name=operand.isa_name,
        part_of=operand.parent,
        register_class=operand.registers.name if operand.registers else None,
        registers=tuple(register.name for register in registers),
        values=str(operand.immediate) if operand.immediate else None,
        bits=(registers[0].bits if registers else operand.bits) or None,
    )
