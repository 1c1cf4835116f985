"""Follows a value back to the loads and the starting registers that it is made from."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from opbench.snippets.blocks.block import Block
from opbench.snippets.blocks.dependencies import Access, Dependency, feeds
from opbench.snippets.blocks.steps import Step
from opbench.targets.model import Kind, Operand
from opbench.targets.registers import Register

Use = tuple[Step, Operand]


class Origins(NamedTuple):
    loads: frozenset[int]
    """By the offsets of their steps."""
    roots: frozenset[str]


class Tracer:
    def __init__(self, block: Block) -> None:
        # With all of the steps in a row, it also sees what one way leaves for another.
        self._ways = [_Way(x) for x in ((block,) if block.ways[0] is block else (*block.ways, block))]

    def origins(self, uses: Iterable[Use], through: Callable[[Step], bool] = lambda _: True) -> Origins:
        """A load's value does not come from its address. It looks only `through` some steps."""
        loads, roots = set[int](), set[str]()
        if starts := [(step.offset, operand.name) for step, operand in uses]:
            for way in self._ways:
                way.search(starts, through, loads, roots)
        return Origins(frozenset(loads), frozenset(roots))

    def producers(self, step: Step, operand: Operand) -> list[Step]:
        found = (x for way in self._ways for x in way.producers(step.offset, operand.name))
        return list({x.offset: x for x in found}.values())


class _Way:
    def __init__(self, block: Block) -> None:
        self._block = block
        self._at = {step.offset: index for index, step in enumerate(block.steps)}
        self._edges: dict[tuple[int, str], list[Dependency]] = {}
        for edge in block.dependencies:
            if not edge.is_idle:
                self._edges.setdefault((edge.consumer, edge.input), []).append(edge)

    def producers(self, offset: int, name: str) -> Iterator[Step]:
        return (self._block.steps[x.producer] for x in self._edges.get((self._at.get(offset, -1), name), ()))

    def search(
        self, starts: list[tuple[int, str]], through: Callable[[Step], bool], loads: set[int], roots: set[str]
    ) -> None:
        steps, accesses = self._block.steps, self._block.accesses
        pending = [(self._at[offset], name) for offset, name in starts if offset in self._at]
        seen = set(pending)
        while pending:
            index, name = key = pending.pop()
            edges = self._edges.get(key, [])
            location = next((x.location for x in accesses[index].reads if x.operand.name == name), None)
            if isinstance(location, str):
                loads.add(steps[index].offset)
            elif location and (not edges or any(edge.passes for edge in edges)):
                roots.add(location.root)
            for edge in edges:
                if through(steps[edge.producer]):
                    found = {(edge.producer, x.operand.name) for x in self._inputs(edge)} - seen
                    seen |= found
                    pending += found

    def _inputs(self, edge: Dependency) -> Iterator[Access]:
        reads, writes, _ = self._block.accesses[edge.producer]
        output = self._block.steps[edge.producer].instruction.form.operand(edge.output)
        used = {x.operand.name for x in (*reads, *writes) if x.operand.kind is Kind.MEMORY}
        return (
            x for x in reads if feeds(x.operand, output) and (output.parent or x.operand.parent not in used)
        )


def reads_of(block: Block) -> Iterator[tuple[Step, Operand, Register | None]]:
    """Every input of every step, with its register unless it is memory."""
    for step, (reads, *_) in zip(block.steps, block.accesses, strict=True):
        for operand, location in reads:
            yield step, operand, location if isinstance(location, Register) else None
