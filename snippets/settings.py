"""The operands that a user fixes, as in `--set op3=0x7f`."""

from collections.abc import Mapping, Sequence

from opbench.targets.errors import InputError
from opbench.targets.model import Form, Kind, Operand, Value
from opbench.targets.registers import tracker
from opbench.targets.target import Target

Settings = Sequence[tuple[str, str]]
"""Operand names with the text of their values."""
Choice = tuple[Form, Mapping[str, Value]]


def parse_setting(text: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.partition("="))
    if not name or not value:
        raise InputError(f"--set takes OPERAND=VALUE, such as op2=3, not {text!r}")
    return name, value


def apply_settings(target: Target, forms: Sequence[Form], settings: Settings) -> list[Choice]:
    """The forms that the settings fit, each with its values by variable. At least one must fit."""
    chosen: list[Choice] = []
    problems: list[InputError] = []
    for form in forms:
        try:
            chosen.append((form, values_for(target, form, settings)))
        except InputError as error:
            problems.append(error)
    if problems and not chosen:
        shown = [str(problem) for problem in problems[:6]]
        more = [f"and {len(problems) - len(shown)} more forms"] if len(problems) > len(shown) else []
        raise InputError(
            "\n  ".join([*(["--set fits none of the forms:"] if shown[1:] else []), *shown, *more])
        )
    return chosen


def values_for(target: Target, form: Form, settings: Settings) -> dict[str, Value]:
    values: dict[str, Value] = {}
    setters: dict[str, str] = {}
    for name, text in settings:
        operand = _operand(form, name)
        variable = next(v for v in form.variables if form.positions[operand.name] in v.positions)
        value = _value(target, form, operand, text)
        if values.setdefault(variable.name, value) != value:
            first = setters[variable.name]
            tie = f"{operand.name} is tied to {first}, so it" if first != operand.name else operand.name
            raise InputError(f"{form.name}: {tie} cannot be both {values[variable.name]} and {value}")
        setters.setdefault(variable.name, operand.name)
    return values


def _operand(form: Form, name: str) -> Operand:
    for operand in form.operands:
        if name.lower() in (operand.name.lower(), (operand.isa_name or "").lower()):
            return operand
    names = [
        operand.name for operand in form.operands if operand.explicit and operand.kind is not Kind.MEMORY
    ]
    raise InputError(f"{form.name} has no operand {name!r}; it has {', '.join(names) or 'none to set'}")


def _value(target: Target, form: Form, operand: Operand, text: str) -> Value:
    place = f"{form.name}: {operand.name}"
    if operand.immediate:
        try:
            number = int(text, 0)
        except ValueError:
            raise InputError(f"{place} takes a number, {operand.immediate}, not {text!r}") from None
        if number not in operand.immediate.allowed:
            raise InputError(f"{place} takes {operand.immediate}, not {text}")
        return number
    if operand.registers is None:
        parts = ", ".join(part.name for part in form.operands if part.parent == operand.name)
        raise InputError(f"{place} is memory; set one of its parts: {parts}")
    reserved = target.idioms.reserved_units if target.idioms and not operand.registers.is_fixed else 0
    allowed = tracker(operand.registers, reserved).sources
    written = {target.register_name(form, operand.name, register): register for register in allowed}
    name = text.lower().lstrip("%$")
    register = written.get(name.partition(".")[0]) or target.registers.get(name)
    if register not in allowed:
        why = ", which the timing loop keeps for itself" if register in operand.registers.registers else ""
        raise InputError(f"{place} takes {', '.join(written)}; not {text!r}{why}")
    return register
