"""Finds the loop-carried chain of a snippet that takes longest."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opbench.results.records.dataflow import Wait
from opbench.results.records.snippet_records import CarriedChain

_PASSES = 16
"""After so many, a value on the slowest chain is kept waiting by that chain, and by no other."""

_Output = tuple[int, str]
"""An instruction's index, and one of its operands."""


class TimedChain(NamedTuple):
    cycles: float
    """For one pass."""
    waits: list[Wait]

    @property
    def chain(self) -> CarriedChain:
        through = tuple(wait.carrier for wait in self.waits for _ in range(wait.passes))
        return CarriedChain(through, tuple(wait.link for wait in self.waits))


def slowest_chain(latencies: Mapping[Wait, float]) -> TimedChain | None:
    """Give the waits in the order of the instructions that wait."""
    carried = dict.fromkeys((wait.producer, wait.output) for wait in latencies if wait.passes)
    if not carried:
        return None
    last_waits = _last_waits(latencies)
    found = []
    seen: set[_Output] = set()
    for output in carried:
        path: dict[_Output, Wait] = {}
        while output in last_waits and output not in seen:
            seen.add(output)
            path[output] = wait = last_waits[output]
            output = wait.producer, wait.output
        if output in path:
            found.append(_timed(list(path.values())[list(path).index(output) :][::-1], latencies))
    return max(found, key=lambda timed: timed.cycles, default=None)


def on_loops(waits: Sequence[Wait]) -> list[Wait]:
    """Leaves out the waits that lead nowhere or come from nowhere. Most do."""
    found = list(waits) if any(x.passes for x in waits) else []
    while True:
        sources = {(x.producer, x.output) for x in found}
        outputs = {(x.link.instruction, x.link.output) for x in found}
        kept = [
            x
            for x in found
            if (x.producer, x.output) in outputs and (x.link.instruction, x.link.output) in sources
        ]
        if len(kept) > 0.9 * len(found) or not kept:
            return kept
        found = kept


def _last_waits(latencies: Mapping[Wait, float]) -> dict[_Output, Wait]:
    """Plays the loop on a core with no other limit. For each output, the input that is then ready last."""
    edges = [
        (
            wait,
            (wait.producer, wait.output),
            (wait.link.instruction, wait.link.output),
            -1 - wait.passes,
            latency,
        )
        for wait, latency in latencies.items()
    ]
    last_waits = {output: wait for wait, _, output, _, _ in edges}
    if len(last_waits) == len(edges):
        return last_waits
    passes: list[dict[_Output, float]] = [{}] * max(wait.passes for wait in latencies)
    for _ in range(_PASSES):
        ready: dict[_Output, float] = {}
        passes.append(ready)
        for wait, source, output, back, latency in edges:
            time = passes[back].get(source, 0) + latency
            if time > ready.get(output, -1):
                ready[output], last_waits[output] = time, wait
    return last_waits


def _timed(loop: list[Wait], latencies: Mapping[Wait, float]) -> TimedChain:
    start = min((at for at, x in enumerate(loop) if x.passes), key=lambda at: loop[at].link.instruction)
    cycles = sum(latencies[wait] for wait in loop) / sum(wait.passes for wait in loop)
    return TimedChain(cycles, loop[start:] + loop[:start])
