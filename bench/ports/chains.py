"""Finds the loop-carried chain of a snippet that takes longest."""

from collections.abc import Mapping
from typing import NamedTuple

from opbench.results.records.snippet_records import CarriedChain, Wait

_PASSES = 16
"""After so many, a value on the slowest chain is kept waiting by that chain, and by no other."""

_Output = tuple[int, str]
"""An instruction's index, and one of its operands."""


class TimedChain(NamedTuple):
    cycles: float
    """For one pass."""
    chain: CarriedChain


def slowest_chain(latencies: Mapping[Wait, float]) -> TimedChain | None:
    """Give the waits in the order of the instructions that wait."""
    carried = dict.fromkeys((wait.producer, wait.output) for wait in latencies if wait.carrier)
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


def _last_waits(latencies: Mapping[Wait, float]) -> dict[_Output, Wait]:
    """Plays the loop on a core with no other limit. For each output, the input that is then ready last."""
    edges = [
        (wait, (wait.producer, wait.output), (wait.link.instruction, wait.link.output), latency)
        for wait, latency in latencies.items()
    ]
    ready: dict[_Output, float] = {}
    last_waits = {}
    for _ in range(_PASSES):
        before, ready = ready, {}
        for wait, source, output, latency in edges:
            time = (before if wait.carrier else ready).get(source, 0) + latency
            if time > ready.get(output, -1):
                ready[output], last_waits[output] = time, wait
    return last_waits


def _timed(loop: list[Wait], latencies: Mapping[Wait, float]) -> TimedChain:
    start = min((at for at, x in enumerate(loop) if x.carrier), key=lambda at: loop[at].link.instruction)
    loop = loop[start:] + loop[:start]
    through = tuple(wait.carrier for wait in loop if wait.carrier)
    cycles = sum(latencies[wait] for wait in loop) / len(through)
    return TimedChain(cycles, CarriedChain(through, tuple(wait.link for wait in loop)))
