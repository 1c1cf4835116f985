"""Works out a pass's addresses as sums of the values that it starts with, without running it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import msgspec

from opbench.snippets.blocks.steps import Course, Step
from opbench.targets.model import Instruction, Kind, Operand
from opbench.targets.registers import GENERAL, SPECIAL, Register
from opbench.targets.user_code import CodeRules, Sum

_MOST_PASSES = 4
"""A store that a load reads after more passes than this is not looked for."""
_MOST_STORES = 64
_MOST_TERMS = 8
_DEEPEST = 32

_Terms = frozenset[tuple[int, int]]


class Value(msgspec.Struct, frozen=True, gc=False):
    """A constant, and multiples of unknowns, which are numbered."""

    constant: int
    terms: _Terms = frozenset()


class Transfer(msgspec.Struct, frozen=True, gc=False):
    """A load or a store."""

    step: int
    operand: str
    address: Value
    size: int


class Forwarding(NamedTuple):
    store: Transfer
    load: Transfer
    passes: int
    """How many passes before the load's the store was made."""
    offset: int
    """Of the load's first byte from the store's."""


class _Content(NamedTuple):
    """What memory held when the pass began."""

    address: Value
    size: int


class _Result(NamedTuple):
    """An output that is no sum. The same inputs give the same one."""

    name: str
    inputs: tuple[Value, ...]


_Unknown = str | _Content | _Result
"""A string is the root of a register, for the value that it starts with."""


class Addresses:
    def __init__(self, rules: CodeRules, steps: Iterable[Step], given: Mapping[str, int]) -> None:
        """`given` has the values that registers are known to start with, by their roots."""
        self._rules = rules
        self._numbers: dict[_Unknown, int] = {}
        self._unknowns: list[_Unknown] = []
        self._registers = {root: Value(value) for root, value in given.items()}
        self._memory: dict[_Content, Value] = {}
        self._strides: dict[int, int | None] = {}
        self.loads: list[Transfer] = []
        self.stores: list[Transfer] = []
        self.counts: dict[int, int] = {}
        """For each step that repeats itself, how often, if that is known."""
        for index, step in enumerate(steps):
            if step.course is not Course.SKIPPED:
                self._execute(index, step)

    def _unknown(self, unknown: _Unknown) -> Value:
        if (number := self._numbers.setdefault(unknown, len(self._unknowns))) == len(self._unknowns):
            self._unknowns.append(unknown)
        return _alone(number)

    def _held(self, root: str) -> Value:
        return self._registers.get(root) or self._registers.setdefault(root, self._unknown(root))

    def held_at(self, address: Value, operand: Operand) -> Value:
        place = _Content(address, operand.bits // 8 or 1)
        return self._memory.get(place) or self._unknown(place)

    def _total(self, total: Sum, loaded: Mapping[str, Value]) -> Value:
        values = [(loaded[x] if isinstance(x, str) else self._held(x.root), n) for x, n in total.terms]
        if len(values) == 1 and values[0][1] == 1:
            return Value(total.constant + values[0][0].constant, values[0][0].terms)
        constant, terms = total.constant, dict[int, int]()
        for value, factor in values:
            constant += value.constant * factor
            for number, count in value.terms:
                terms[number] = _wrapped(terms.get(number, 0) + count * factor)
        value = Value(_wrapped(constant), frozenset(term for term in terms.items() if term[1]))
        return value if len(terms) <= _MOST_TERMS else self._unknown(_Result("sum", (value,)))

    def _execute(self, index: int, step: Step) -> None:
        instruction = step.instruction
        form = instruction.form
        if (count := self._rules.repeat_count(instruction)) and not self._held(count.root).terms:
            self.counts[index] = self._held(count.root).constant
        places: dict[str, _Content] = {}
        loaded: dict[str, Value] = {}
        for operand in form.operands:
            if operand.kind is Kind.MEMORY and (operand.reads or operand.writes):
                total = self._rules.address(instruction, operand) if step.data is None else Sum(step.data)
                address = self._total(total, {}) if total else self._unknown(_Result(f"at {index}", ()))
                places[operand.name] = place = _Content(address, operand.bits // 8 or 1)
                if operand.reads:
                    loaded[operand.name] = self._memory.get(place) or self._unknown(place)
                    self.loads.append(Transfer(index, operand.name, address, place.size))
        sums, inputs = _sums(self._rules, instruction), None
        results: list[tuple[str | _Content, Value]] = []
        for operand, value in zip(form.operands, instruction.values, strict=True):
            if not operand.writes:
                continue
            if step.data is not None and not places:
                result = Value(step.data) if operand.name in sums or not form.read_positions else None
            else:
                result = self._total(sums[operand.name], loaded) if operand.name in sums else None
            if not result:
                inputs = inputs or self._inputs(instruction, loaded)
                result = self._unknown(_Result(f"{operand.name} of {form.name}", inputs))
            if isinstance(value, Register):
                results.append((value.root, result))
            elif operand.name in places:
                results.append((places[operand.name], result))
                place = places[operand.name]
                self.stores.append(Transfer(index, operand.name, place.address, place.size))
        for destination, result in results:
            if isinstance(destination, str):
                self._registers[destination] = result
            else:
                self._memory[destination] = result

    def _inputs(self, instruction: Instruction, loaded: Mapping[str, Value]) -> tuple[Value, ...]:
        inputs = [self._held(x.root) for x in instruction.reads() if x.file != SPECIAL]
        inputs += [Value(x) for x in instruction.values if isinstance(x, int)]
        return (*inputs, *loaded.values())

    def constant(self, register: Register) -> int | None:
        """What a general register holds at the end, if that is always the same number."""
        value = self._held(register.root)
        return None if value.terms or register.file != GENERAL else value.constant

    def uses(self, value: Value, register: Register) -> bool:
        """Whether the value is a sum with what the register started with, and that moves."""
        return self._unknown(register.root).terms <= value.terms and self.advance(register) != 0

    def advance(self, register: Register) -> int | None:
        """What a pass adds to a register, if that is a constant."""
        start, end = self._unknown(register.root), self._held(register.root)
        return end.constant if end.terms == start.terms else None

    def stride(self, value: Value, depth: int = 0) -> int | None:
        """By how much it differs from one pass to the next, if that is a constant."""
        total = 0
        for number, count in value.terms:
            if number not in self._strides:
                self._strides[number] = None  # What depends on itself in any other way has no stride.
                self._strides[number] = self._stride_of(number, depth + 1) if depth < _DEEPEST else None
            if (stride := self._strides[number]) is None:
                return None
            total += count * stride
        return total

    def _stride_of(self, number: int, depth: int) -> int | None:
        unknown = self._unknowns[number]
        if isinstance(unknown, _Result):
            return 0 if unknown.inputs and all(self.stride(x, depth) == 0 for x in unknown.inputs) else None
        start = self._unknown(unknown)
        if isinstance(unknown, str):
            end = self._held(unknown)
        elif self.stride(unknown.address, depth) == 0:
            end = self._memory.get(unknown, start)
        else:
            return None
        return end.constant if end.terms == start.terms else self.stride(end, depth)

    def forwardings(self) -> Iterator[Forwarding]:
        """For each load, the last store to the same bytes."""
        stores: dict[_Terms, list[Transfer]] = {}
        for store in reversed(self.stores):
            stores.setdefault(store.address.terms, []).append(store)
        for load in self.loads:
            if alike := stores.get(load.address.terms):
                yield from _last_store(load, alike, self.stride(load.address))


def may_reload(rules: CodeRules, steps: Sequence[Step]) -> bool:
    """Whether `Addresses` could find a load of what a store has written. In most blocks a glance says no."""
    stores = [x for x in steps if x.footprint.stores]
    loads = [x for x in steps if x.footprint.loads] if stores else []
    if not loads:
        return False
    written, stack = 0, rules.stack_pointer.units
    changed = 0
    """Unlike `written`, without a stack pointer that only moves by constants."""
    for x in (step.footprint for step in steps):
        written |= x.writes
        changed |= x.writes if x.reads & ~stack and not (x.loads or x.stores) else x.writes & ~stack
    for store, load in product(stores[:_MOST_STORES], loads):
        one, other = store.footprint.addressing, load.footprint.addressing
        if (
            (one | other) & changed
            or one & other & written
            or (one == other and _may_overlap(rules, store, load))
        ):
            return True
    return len(stores) > _MOST_STORES


def _may_overlap(rules: CodeRules, one: Step, other: Step) -> bool:
    """Of two steps whose addresses have the same registers, and which stand still."""
    spans = []
    for step in one, other:
        memory, *more = (x for x in step.instruction.form.operands if x.kind is Kind.MEMORY)
        total = rules.address(step.instruction, memory) if step.data is None else Sum(step.data)
        if more or not total:
            return True
        spans.append((total.constant, total.constant + (memory.bits // 8 or 1)))
    return spans[0][0] < spans[1][1] and spans[1][0] < spans[0][1]


@lru_cache(maxsize=1 << 10)
def _alone(number: int) -> Value:
    return Value(0, frozenset({(number, 1)}))


@lru_cache(maxsize=1 << 14)
def _sums(rules: CodeRules, instruction: Instruction) -> Mapping[str, Sum]:
    return rules.sums(instruction)


def _last_store(load: Transfer, stores: Sequence[Transfer], stride: int | None) -> Iterator[Forwarding]:
    """The stores are the latest first."""
    most = 0 if stride is None else _MOST_PASSES if stride else 1
    for passes in range(most + 1):
        start = load.address.constant + passes * (stride or 0)
        earlier = stores if passes else [store for store in stores if store.step < load.step]
        for store in earlier[:_MOST_STORES]:
            if -load.size < start - store.address.constant < store.size:
                yield Forwarding(store, load, passes, start - store.address.constant)
                return


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63
