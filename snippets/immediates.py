"""Snippets that show whether the value of an immediate changes a form's time."""

from collections.abc import Sequence
from itertools import cycle

from msgspec.structs import replace

from opbench.snippets.snippet import Snippet
from opbench.snippets.subject import Subject
from opbench.targets.model import Variable

_BITS = 8


def free_immediate(subject: Subject) -> Variable | None:
    """The last immediate of about a byte that is no part of an address, and that nobody has fixed.

    A wider one is a number to compute with, and its small values belong to another form.
    """
    free = [
        variable
        for variable in subject.form.variables
        if variable.primary.immediate and variable.primary.explicit and not variable.primary.parent
        if len(variable.primary.immediate.allowed[:: 2**_BITS]) <= 2
        if variable.name not in subject.settings and variable.name not in subject.case.immediates
    ]
    return free[-1] if free and not subject.case.recipes and not subject.special.walks else None


def values_to_try(variable: Variable) -> list[int]:
    """No bit, each of the low bits alone, and all of them; so far as it can hold those."""
    immediate = variable.primary.immediate
    assert immediate
    values = (0, *(1 << bit for bit in range(_BITS)), 2**_BITS - 1)
    return [value for value in values if value in immediate.allowed and value != immediate.default]


def with_values(snippet: Snippet, subject: Subject, variable: Variable, values: Sequence[int]) -> Snippet:
    """The snippet with its instances taking turns among these values, and long enough for all of them."""
    repeats = -(-len(values) // snippet.instances)
    turns, code = cycle(values), list(snippet.code * repeats)
    for at, instruction in enumerate(code):
        if instruction.form is subject.form:
            value, given = next(turns), enumerate(instruction.values)
            code[at] = instruction._replace(
                values=tuple(value if i in variable.positions else x for i, x in given)
            )
    return replace(snippet, code=tuple(code), instances=snippet.instances * repeats)
