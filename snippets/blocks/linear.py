"""Addresses and tests as sums that mean the same on every way through a pass."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from opbench.snippets.blocks.addresses import Addresses, Transfer, Value
from opbench.snippets.blocks.block import Block
from opbench.snippets.blocks.steps import Step
from opbench.targets.model import Kind
from opbench.targets.user_code import Sum

_LEAST_ADDRESS = 1 << 24
_MOST_TERMS = 12


class Linear(NamedTuple):
    constant: int
    terms: frozenset[tuple["Term", int]] = frozenset()

    @classmethod
    def of(cls, term: "Term") -> "Linear":
        return cls(0, frozenset({(term, 1)}))

    def value(self, numbers: "Mapping[Input, int]") -> int | None:
        found = self.constant
        for term, factor in self.terms:
            if isinstance(term, Computed) or term not in numbers:
                return None
            found += numbers[term] * factor
        return found

    @property
    def is_absolute(self) -> bool:
        """As an address, it needs no pointer."""
        return self.constant >= _LEAST_ADDRESS


class Slot(NamedTuple):
    """What memory held when the pass began."""

    address: Linear
    size: int


class Computed(NamedTuple):
    """A result that is no sum. It has no inputs if they are not known."""

    name: str
    inputs: tuple[Linear, ...]


Input = str | Slot
"""A string is the root of a register, for the value that it starts the pass with."""
Term = Input | Computed


def linear_sum(parts: Iterable[tuple[Linear, int]]) -> Linear:
    constant, terms = 0, dict[Term, int]()
    for value, factor in parts:
        constant += value.constant * factor
        for term, count in value.terms:
            terms[term] = terms.get(term, 0) + count * factor
    return Linear(constant, frozenset(x for x in terms.items() if x[1]))


class WaySums(Addresses):
    def __init__(self, way: Block, has_tests: bool) -> None:
        self._terms: dict[int, tuple[Term, int]] = {}
        self._tests: dict[int, Value] = {}
        self._has_tests = has_tests
        super().__init__(way.rules, way.steps, {})
        self.transfers = [
            (way.steps[x.step].offset, self._linear(x.address), x.size, transfers is self.loads)
            for transfers in (self.loads, self.stores)
            for x in transfers
        ]
        """Each step's offset, address and size, and whether it loads."""
        self.tests = {offset: self._linear(value) for offset, value in self._tests.items()}
        """By its offset, what a step of a loop holds against zero."""
        self.ends: dict[Input, Value] = dict(self._registers.items())
        self.ends |= {Slot(self._linear(x.address), x.size): value for x, value in self._memory.items()}

    def end(self, term: Input) -> Linear:
        """What it holds when the pass ends."""
        return self._linear(self.ends[term]) if term in self.ends else Linear.of(term)

    def _execute(self, index: int, step: Step) -> None:
        if self._has_tests and (tested := self._rules.tested(step.instruction)):
            loaded = {}
            for operand in step.instruction.form.operands:
                if operand.kind is Kind.MEMORY:
                    total = self._rules.address(step.instruction, operand) if step.data is None else None
                    loaded[operand.name] = self.held_at(
                        self._total(total or Sum(step.data or 0), {}), operand
                    )
            self._tests[step.offset] = self._total(tested, loaded)
        super()._execute(index, step)
        if self._rules.is_prefetch(form := step.instruction.form) and step.data is None:
            operand = next(x for x in form.operands if x.kind is Kind.MEMORY)
            if total := self._rules.address(step.instruction, operand):
                self.stores.append(Transfer(index, operand.name, self._total(total, {}), 1))

    def _linear(self, value: Value) -> Linear:
        return Linear(value.constant, frozenset((self._term(number)[0], n) for number, n in value.terms))

    def _term(self, number: int) -> tuple[Term, int]:
        """With how many terms it is made of. One that has too many is named by its number alone."""
        if number not in self._terms:
            unknown = self._unknowns[number]
            if isinstance(unknown, str):
                return unknown, 1
            parts = (unknown[0],) if isinstance(unknown[0], Value) else unknown[1]
            assert isinstance(parts, tuple)
            for earlier in range(len(self._terms), number):  # So that a long chain needs no recursion.
                self._terms[earlier] = self._term(earlier)
            size = 1 + sum(self._term(x)[1] for part in parts for x, _ in part.terms)
            term: Term
            if size > _MOST_TERMS:
                term, size = Computed(f"{number}", ()), 1
            elif isinstance(unknown[1], int):
                term = Slot(self._linear(parts[0]), unknown[1])
            else:
                term = Computed(str(unknown[0]), tuple(map(self._linear, parts)))
            self._terms[number] = term, size
        return self._terms[number]
