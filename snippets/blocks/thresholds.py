"""Sets what data is compared with, so that a choice goes both ways, and a loop is not left."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opbench.snippets.blocks.linear import Input, Slot
from opbench.snippets.blocks.origins import Use
from opbench.snippets.blocks.steps import Step
from opbench.snippets.blocks.uses import Uses
from opbench.snippets.blocks.values import Data, Record, Type, Values, generated
from opbench.targets.model import Kind
from opbench.targets.registers import FLAGS, PREDICATE, Register
from opbench.targets.user_code import Comparison, Relation
from opbench.targets.values import Content

_SAMPLE = 4096
_RARE = 0.01


class _Test(NamedTuple):
    """A comparison of data with something that does not change."""

    comparison: Comparison
    bits: int
    """Of the numbers that are compared."""
    is_float: bool
    load: int | None
    """The offset of the load, if its value is compared as it is."""
    other: Input | int
    is_exit: bool


@dataclass
class Thresholds:
    contents: dict[Input, Content] = field(default_factory=dict)
    values: dict[int, Values] = field(default_factory=dict)
    """By offset, the loads that need other values than their type's."""
    notes: list[str] = field(default_factory=list)
    has_limits: bool = False
    """An exit depends on one of them, which may have to be low or high."""


def thresholds(
    uses: Uses,
    values: dict[int, Values],
    data: Data,
    known: Callable[[Input], bytes | None],
    is_low: bool,
) -> Thresholds:
    """`known` gives an input's bytes if they are not ours to choose."""
    found = Thresholds()
    tests = list(dict.fromkeys(_tests(uses))) if uses.data else []
    for test in tests:
        if test.other in found.contents and test.comparison.relation is not Relation.EQUAL:
            continue
        own = None if test.load is None else found.values.get(test.load, values[test.load])
        if own and test.comparison.lane_bits and own.type is Type.INTEGER:
            own = replace(own, size=test.bits // 8)
        if own and (8 * own.size > test.bits or (own.type is Type.FLOAT) != test.is_float):
            own = None
        sample = _sample(uses, test, own, data)
        given = _given(test, sample, known) if test.other not in found.contents else None
        if given is None and not isinstance(test.other, int) and test.other not in found.contents:
            peers = list(dict.fromkeys(x.other for x in tests if x.load == test.load and not x.is_exit))
            share = 0.0 if test.is_exit else (peers.index(test.other) + 1) / (len(peers) + 1)
            _choose(found, test, sample, share, is_low)
        number = _given(test, sample, found.contents.get) if given is None else given
        if own and test.load is not None and own.type is not Type.INDEX:
            changed = _suited(test, own, sample, number)
            if changed.planted and changed.planted != own.planted and not data.content:
                found.notes.append(_planting(changed, sample))
            found.values[test.load] = changed
    found.notes = list(dict.fromkeys(found.notes))
    return found


def _choose(found: Thresholds, test: _Test, sample: NDArray[Any], share: float, is_low: bool) -> None:
    assert not isinstance(test.other, int)
    number = np.sort(sample)[int(share * len(sample))]
    purpose = "one of the data's values"
    if test.comparison.relation is Relation.EQUAL:
        number = sample[0]
    elif test.is_exit:
        limits = np.finfo(sample.dtype) if test.is_float else np.iinfo(sample.dtype)
        number, found.has_limits = sample.dtype.type(limits.min if is_low else limits.max), True
        purpose = "so that the data does not end the loop"
    else:
        purpose = f"so that {share:.0%} of the data lies below it"
    if test.is_exit and test.comparison.relation is Relation.EQUAL:
        purpose = "which the data is searched for"
    found.contents[test.other] = number.tobytes()
    name = test.other if isinstance(test.other, str) else "what it compares with in memory"
    found.notes.append(f"{name} is {_text(number)}, {purpose}")


def _suited(test: _Test, own: Values, sample: NDArray[Any], number: Any) -> Values:
    """With the number kept out of the data or put into it, where chance would not do."""

    def element(value: Any) -> bytes:
        return bytes(np.array(value).astype(sample.dtype).tobytes()[: own.size])

    if test.comparison.relation is Relation.EQUAL:
        if test.is_exit:
            return replace(own, avoided=own.avoided | {element(number)})
        return own if own.size == 1 or own.planted else replace(own, planted=element(number))
    below = float(np.mean(sample < number))
    if test.is_exit or own.planted or own.size == 1 or _RARE < below < 1 - _RARE:
        return own
    beyond = number.item() + (-1 if below < 0.5 else 1) * (1 + abs(number.item()) * test.is_float)
    fits = test.is_float or np.iinfo(sample.dtype).min <= beyond <= np.iinfo(sample.dtype).max
    return replace(own, planted=element(beyond)) if fits else own


def _planting(values: Values, sample: NDArray[Any]) -> str:
    assert values.planted
    number = np.frombuffer(values.planted, f"<{sample.dtype.kind}{values.size}")[0]
    return f"half of the data is {_text(number)}, so that its comparison goes both ways"


def _text(number: Any) -> str:
    return f"{number:.3g}" if number.dtype.kind == "f" else f"{int(number)}"


def _given(test: _Test, sample: NDArray[Any], known: Callable[[Input], bytes | None]) -> Any:
    size = sample.itemsize
    content = (test.other % 2**64).to_bytes(8, "little") if isinstance(test.other, int) else known(test.other)
    return None if content is None else np.frombuffer((content * size)[:size], sample.dtype)[0]


def _sample(uses: Uses, test: _Test, own: Values | None, data: Data) -> NDArray[Any]:
    """Of the data, as the comparison sees it."""
    size = test.bits // 8
    kind = "f" if test.is_float else "u" if test.comparison.relation is Relation.UNSIGNED else "i"
    own = own or Values(Type.FLOAT if test.is_float else Type.INTEGER, size)
    content = generated(Record(own.size, ((0, own),)), data, _SAMPLE * own.size, 0)
    if own.size == size:
        return np.frombuffer(content, f"<{kind}{size}")
    is_signed = test.load is not None and uses.block.rules.extends_sign(
        uses.steps[test.load].instruction.form
    )
    stored = "f" if test.is_float else "i" if is_signed else "u"
    return np.frombuffer(content, f"<{stored}{own.size}").astype(f"<{kind}{size}")


def _tests(uses: Uses) -> Iterator[_Test]:
    rules, leaving = uses.block.rules, {step.offset for step in uses.exits}
    behind_exits: set[int] = set()
    uses.tracer.origins(uses.inputs_of(uses.exits), lambda step: not behind_exits.add(step.offset))  # type: ignore[func-returns-value]
    for step in uses.block.steps:
        if not (comparison := rules.comparison(step.instruction)):
            continue
        flags = [x for _, x in uses.inputs_of([step]) if x.registers and x.registers.file == FLAGS]
        comparing = (
            [x for operand in flags for x in uses.tracer.producers(step, operand)] if flags else [step]
        )
        is_exit = step.offset in (leaving if flags else leaving | behind_exits)
        for one in comparing:
            sides = _sides(uses, one, is_own=one is step)
            for data, other in permutations(sides, 2) if len(sides) == 2 else ():
                if not isinstance(data, int) and (test := _test(uses, comparison, data, other, is_exit)):
                    yield test


def _sides(uses: Uses, step: Step, is_own: bool) -> list[Use | int]:
    form, rules = step.instruction.form, uses.block.rules
    named = [x for x in form.operands if x.explicit and not x.parent]
    read = [x for x in named if x.reads and not (x.registers and x.registers.file == PREDICATE)]
    sides: list[Use | int] = [(step, x) for x in read]
    if is_own:
        return [*sides, 0][:2]
    if rules.subtracts(form):
        numbers = (step.instruction.value(x.name) for x in named if x.kind is Kind.IMMEDIATE)
        return [*sides, *(x for x in numbers if isinstance(x, int))][:2]
    is_same = len(read) == 2 and step.instruction.value(read[0].name) is step.instruction.value(read[1].name)
    return [sides[0], 0] if is_same else []


def _test(uses: Uses, comparison: Comparison, data: Use, other: Use | int, is_exit: bool) -> _Test | None:
    (step, operand), tracer = data, uses.tracer
    if not tracer.origins([data]).loads & uses.data:
        return None
    constant: Input | int
    if isinstance(other, int):
        constant = other
    else:
        loads, roots = tracer.origins([other], uses.is_copy)
        places = (uses.loads[x] for x in loads if x in uses.loads)
        inputs: list[Input] = [*roots, *(Slot(x.address, x.size) for x in places)]
        if len(inputs) != 1 or not uses.streams.is_constant(constant := inputs[0]):
            return None
        if constant in uses.pointers or constant in uses.streams.factors:
            return None
    form, value = step.instruction.form, step.instruction.value(operand.name)
    width = value.bits if isinstance(value, Register) else operand.bits
    bits = form.element_bits or comparison.lane_bits or width
    direct = tracer.origins([data], uses.is_copy).loads & uses.data
    if bits not in (16, 32, 64) and (bits != 8 or form.element_bits):
        return None
    return _Test(comparison, bits, bool(form.element_bits), min(direct, default=None), constant, is_exit)
