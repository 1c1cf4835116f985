"""A short way to write the helper and harness instructions."""

from functools import lru_cache
from typing import NamedTuple

from opbench.targets.idioms import Address
from opbench.targets.model import Instruction, Value
from opbench.targets.registers import Register
from opbench.targets.x86_64.catalogue import form_named
from opbench.targets.x86_64.encoding import instantiate


class Absolute(NamedTuple):
    address: int


@lru_cache(maxsize=1 << 14)
def make(name: str, *operands: Register | int | Address | Absolute) -> Instruction:
    """The form of this name with these explicit operands."""
    form = form_named(name)
    assert form, name
    values: dict[str, Value] = {}
    for number, operand in enumerate(operands, start=1):
        if isinstance(operand, Address):
            values |= {f"op{number}.base": operand.base, f"op{number}.disp": operand.displacement}
            values[f"op{number}.index"] = operand.offset
        elif isinstance(operand, Absolute):
            values[f"op{number}.disp"] = operand.address
        else:
            values[f"op{number}"] = operand
    return instantiate(form, values)
