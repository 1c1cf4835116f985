"""What each step of a loop body waits for, and the chains that run from one pass into the next."""

from collections import deque
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from opbench.snippets.blocks.addresses import Forwarding
from opbench.targets.model import Instruction, Kind, Operand
from opbench.targets.registers import SPECIAL, Register
from opbench.targets.user_code import CodeRules, address_parts

Location = Register | str
"""A register, or memory by the text of its address."""

_MOST_CARRIED = 64


class Access(NamedTuple):
    operand: Operand
    location: Location


class Accesses(NamedTuple):
    reads: tuple[Access, ...]
    writes: tuple[Access, ...]
    idle: tuple[Access, ...] = ()
    """The registers that it names, but whose values cannot matter."""


class Dependency(NamedTuple):
    """An operand that waits for an operand of another step. Steps are given by their indices."""

    producer: int
    output: str
    consumer: int
    input: str
    location: str
    passes: int
    """How many passes earlier the producer ran."""
    is_idle: bool = False
    """The value cannot matter, as in a zero idiom or a register that is only written. A CPU may wait."""


class Link(NamedTuple):
    """A chain's way through one step: the operand pair whose latency it pays."""

    step: int
    input: str
    output: str


class LoopChain(NamedTuple):
    links: tuple[Link, ...]
    through: tuple[str, ...]
    """What carries it into the next pass; one location for each pass that it takes to close."""


@lru_cache(maxsize=1 << 14)
def accesses_of(rules: CodeRules, instruction: Instruction, data: int | None) -> Accesses:
    """`data` is the address that the instruction forms from its own."""
    if rules.keeps_registers(instruction):
        return Accesses((), ())
    idle = rules.idle_operands(instruction)
    found: list[Access] = []
    for operand, value in zip(instruction.form.operands, instruction.values, strict=True):
        if isinstance(value, Register) and value.file != SPECIAL:
            found.append(Access(operand, value))
        elif operand.kind is Kind.MEMORY:
            found.append(Access(operand, f"[{data:#x}]" if data else _address_text(instruction, operand)))
    return Accesses(
        tuple(x for x in found if x.operand.reads and x.operand.name not in idle),
        tuple(x for x in found if x.operand.writes),
        tuple(x for x in found if x.operand.name in idle or _is_overwritten(x.operand)),
    )


def _is_overwritten(operand: Operand) -> bool:
    return operand.explicit and operand.kind is Kind.REGISTER and operand.writes and not operand.reads


def _address_text(instruction: Instruction, memory: Operand) -> str:
    base, index, scale, displacement = address_parts(instruction, memory)
    terms = [base, index and f"{index}*{scale}", displacement and f"{displacement:#x}"]
    return "[" + "+".join(str(term) for term in terms if term).replace("+-", "-") + "]"


def feeds(source: Operand, output: Operand) -> bool:
    """Whether an output waits for an input of the same instruction."""
    if output.parent and output.kind is Kind.REGISTER:
        return source.parent == output.parent  # A pointer that moves does not wait for the data.
    return not output.inert


def dependencies(
    steps: Sequence[Accesses], forwardings: Iterable[Forwarding], ignored_units: int = 0
) -> list[Dependency]:
    """In the order of the steps that wait."""
    writers: dict[int, tuple[int, str, int]] = {}
    """For each unit of the registers, its last writer, and how many passes ago that ran."""

    def write(index: int, passes: int) -> None:
        for operand, location in steps[index].writes:
            for unit in _units(location, ignored_units):
                writers[unit] = index, operand.name, passes

    for index in range(len(steps)):
        write(index, 1)
    found = []
    for index, (reads, _, idle) in enumerate(steps):
        for is_idle, accesses in (False, reads), (True, idle):
            for operand, location in accesses:
                sources = {writers[unit] for unit in _units(location, ignored_units) if unit in writers}
                for producer, output, passes in sorted(sources):
                    name = str(location)
                    found.append(Dependency(producer, output, index, operand.name, name, passes, is_idle))
        write(index, 0)
    for store, load, passes in forwardings:
        name = next(str(x.location) for x in steps[load.step].reads if x.operand.name == load.operand)
        found.append(Dependency(store.step, store.operand, load.step, load.operand, name, passes))
    return sorted(found, key=lambda edge: edge.consumer)


@cache
def _bits(units: int) -> tuple[int, ...]:
    return tuple(bit for bit in range(units.bit_length()) if units >> bit & 1)


def _units(location: Location, ignored_units: int) -> tuple[int, ...]:
    return () if isinstance(location, str) else _bits(location.units & ~ignored_units)


_Output = tuple[int, str]


class _Path(NamedTuple):
    length: int
    link: Link
    before: "_Path | None"
    start: tuple[str, ...]
    """The location that it starts from, once for each pass that the value lay there."""

    def links(self) -> list[Link]:
        found, path = [self.link], self.before
        while path:
            found.append(path.link)
            path = path.before
        return found[::-1]


def loop_chains(steps: Sequence[Accesses], edges: Sequence[Dependency]) -> list[LoopChain]:
    """For each value that is carried, the cycle through it of the fewest passes, and then the most steps."""
    carried = list(dict.fromkeys((x.producer, x.output) for x in edges if x.passes))[:_MOST_CARRIED]
    onward = {}
    for start in carried:
        paths = _longest_paths(steps, edges, start)
        onward[start] = {end: paths[end] for end in carried if end in paths}
    found: dict[frozenset[Link], LoopChain] = {}
    for start in carried:
        if cycle := _shortest_cycle(onward, start):
            links = tuple(link for path in cycle for link in path.links())
            found.setdefault(
                frozenset(links), LoopChain(links, tuple(x for path in cycle for x in path.start))
            )
    return sorted(found.values(), key=lambda chain: -len(chain.links) / len(chain.through))


def _longest_paths(
    steps: Sequence[Accesses], edges: Sequence[Dependency], start: _Output
) -> dict[_Output, _Path]:
    """From a value of the last pass to each output of this one. The edges are in the consumers' order."""
    paths: dict[_Output, _Path] = {}
    for edge in edges:
        produced = edge.producer, edge.output
        if not (produced == start if edge.passes else produced in paths):
            continue
        before = None if edge.passes else paths[produced]
        length = before.length + 1 if before else 1
        reads, writes, _ = steps[edge.consumer]
        source = next(x.operand for x in reads if x.operand.name == edge.input)
        for output, _ in writes:
            known = paths.get((edge.consumer, output.name))
            if feeds(source, output) and (not known or known.length < length):
                link = Link(edge.consumer, edge.input, output.name)
                paths[link.step, link.output] = _Path(
                    length, link, before, before.start if before else (edge.location,) * edge.passes
                )
    return paths


def _shortest_cycle(onward: dict[_Output, dict[_Output, _Path]], start: _Output) -> list[_Path]:
    queue: deque[tuple[_Output, list[_Path]]] = deque([(start, [])])
    seen = {start}
    while queue:
        value, route = queue.popleft()
        if start in onward[value]:
            return [*route, onward[value][start]]
        queue += ((end, [*route, path]) for end, path in onward[value].items() if end not in seen)
        seen.update(onward[value])
    return []
