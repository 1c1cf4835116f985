"""What each step of a loop body waits for, and the chains that run from one pass into the next."""

from collections import deque
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from operator import attrgetter
from typing import NamedTuple

from opbench.snippets.blocks.addresses import Forwarding
from opbench.snippets.blocks.steps import tracked_operands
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
    forwarding: Forwarding | None = None


class Link(NamedTuple):
    """A chain's way through one step: the operand pair whose latency it pays."""

    step: int
    input: str
    output: str


class LoopChain(NamedTuple):
    links: tuple[Link, ...]
    through: tuple[str, ...]
    """What carries it into the next pass; one location for each pass that it takes to close."""


@lru_cache(maxsize=1 << 15)
def accesses_of(rules: CodeRules, instruction: Instruction, data: int | None) -> Accesses:
    """`data` is the address that the instruction forms from its own."""
    if rules.keeps_registers(instruction):
        return Accesses((), ())
    cancelled, values = rules.idle_operands(instruction), instruction.values
    reads, writes, idle = [], [], []
    for position, operand, is_overwritten in tracked_operands(instruction.form):
        location = values[position]
        if operand.kind is Kind.MEMORY:
            access = Access(operand, f"[{data:#x}]" if data else _address_text(instruction, operand))
        elif isinstance(location, Register) and location.file != SPECIAL:
            access = Access(operand, location)
        else:
            continue
        if is_overwritten or operand.name in cancelled:
            idle.append(access)
        elif operand.reads:
            reads.append(access)
        if operand.writes:
            writes.append(access)
    return Accesses(tuple(reads), tuple(writes), tuple(idle))


def _address_text(instruction: Instruction, memory: Operand) -> str:
    return _spelt(*address_parts(instruction, memory))


@lru_cache(maxsize=1 << 14)
def _spelt(base: Register | None, index: Register | None, scale: int, displacement: int) -> str:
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
    writes = [
        (location.units & ~ignored_units, index, operand.name)
        for index, step in enumerate(steps)
        for operand, location in step.writes
        if not isinstance(location, str)
    ]
    written = 0
    writers: dict[int, tuple[int, str, int]] = {}
    """For each unit of the registers, its last writer, and how many passes ago that ran."""
    for units, index, name in writes:
        written |= units
        for unit in _bits(units):
            writers[unit] = index, name, 1
    found, done = [], 0
    for index, (reads, _, idle) in enumerate(steps):
        for is_idle, accesses in (False, reads), (True, idle):
            for operand, location in accesses:
                if not isinstance(location, str) and (units := location.units & written):
                    for producer, output, passes in sorted(set(map(writers.__getitem__, _bits(units)))):
                        found.append(
                            Dependency(producer, output, index, operand.name, location.name, passes, is_idle)
                        )
        while done < len(writes) and writes[done][1] == index:
            for unit in _bits(writes[done][0]):
                writers[unit] = index, writes[done][2], 0
            done += 1
    for forwarding in forwardings:
        store, load, passes, _ = forwarding
        name = next(str(x.location) for x in steps[load.step].reads if x.operand.name == load.operand)
        found.append(
            Dependency(store.step, store.operand, load.step, load.operand, name, passes, False, forwarding)
        )
    return sorted(found, key=attrgetter("consumer"))


@cache
def _bits(units: int) -> tuple[int, ...]:
    return tuple(bit for bit in range(units.bit_length()) if units >> bit & 1)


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
