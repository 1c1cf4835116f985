"""Sorts runs by the CPU, host or model that they are of, and lines up each figure's readings over time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from opbench.results.analysis.figure_table import FigureTable, Numbers, Reader
from opbench.results.analysis.history_steps import RUNS_NEEDED
from opbench.results.analysis.host_changes import HostChange, host_changes
from opbench.results.analysis.sources import Source, began, is_narrowed, is_twin
from opbench.results.records.identity import identity
from opbench.results.records.run import PORTS_FOUND, PROBES_ONLY, Origin, Run

MAX_RUNS = 100
"""How many of the newest whole sweeps make a history, and as many narrowed ones."""

_USUAL_CAUSES = ("microcode", "kernel", "opbench")


@dataclass(frozen=True, slots=True)
class Timeline:
    """The runs of one CPU model, or of one host of it, oldest first."""

    runs: tuple[Source, ...]
    hosts: tuple["Timeline", ...] = ()
    """Of a model with several hosts, those that kept their names for long enough to have a history."""
    host: str | None = None
    is_replaced: bool = False
    """This host's runs came in one unbroken row, and others have since taken its place."""
    with_ports: tuple[Source, ...] = ()
    """The runs that `opbench ports` added to. They may be older than all of `runs`."""
    probed: tuple[Source, ...] = ()
    """Likewise for `opbench probe`. One with no forms is among `runs` only if all are such."""

    @property
    def newest(self) -> Run:
        return self.runs[-1].header

    @property
    def tracked(self) -> bool:
        """Only what opbench timed on real hardware can regress."""
        return self.newest.origin is Origin.MEASURED and not self.newest.host.emulated

    def changes(self, earlier: int, later: int) -> tuple[HostChange, ...]:
        """What differs between two runs' hosts, the usual causes first."""
        old, new = self.runs[earlier].header, self.runs[later].header
        rank = {field: at for at, field in enumerate(_USUAL_CAUSES)}
        return tuple(sorted(host_changes(old, new), key=lambda change: rank.get(change.field, len(rank))))


@dataclass(frozen=True, slots=True)
class History:
    timeline: Timeline
    table: FigureTable
    due: NDArray[np.bool_]
    """By run and form, whether the one should have measured the other."""
    whole: tuple[int, ...]
    """The runs that were asked for every form, whatever they came back with."""
    repeats: int
    """How many runs were left out because they were there already."""
    restless: frozenset[str]
    """The host's details that differ in most runs, such as its frequency, and so explain nothing."""

    def host_changes(self, earlier: int, later: int) -> tuple[HostChange, ...]:
        return tuple(one for one in self.timeline.changes(earlier, later) if one.field not in self.restless)


def timelines(runs: Iterable[Source]) -> list[Timeline]:
    grouped: dict[tuple[object, ...], list[Source]] = {}
    for run in sorted(runs, key=lambda run: began(run.header)):
        grouped.setdefault(identity(run.header), []).append(run)
    return [
        Timeline(_newest(_swept(x)), tuple(_hosts(x)), with_ports=_with_ports(x), probed=_probed(x))
        for x in grouped.values()
    ]


def _swept(runs: Sequence[Source]) -> Sequence[Source]:
    return [run for run in runs if PROBES_ONLY not in run.header.settings] or runs


def _probed(runs: Sequence[Source]) -> tuple[Source, ...]:
    return tuple(run for run in runs if run.header.structure)[-MAX_RUNS:]


def _with_ports(runs: Sequence[Source]) -> tuple[Source, ...]:
    return tuple(run for run in runs if PORTS_FOUND in run.header.settings)


def _newest(runs: Sequence[Source]) -> tuple[Source, ...]:
    """Narrowed runs are counted apart, so that they never push other forms' histories out."""
    places: dict[bool, list[int]] = {False: [], True: []}
    for at, run in enumerate(runs):
        places[is_narrowed(run.header)].append(at)
    return tuple(runs[at] for at in sorted(at for kind in places.values() for at in kind[-MAX_RUNS:]))


def _hosts(runs: Sequence[Source]) -> Iterator[Timeline]:
    places: dict[str, list[int]] = {}
    probed, runs = _probed(runs), _swept(runs)
    for at, run in enumerate(runs):
        if run.header.host.name:
            places.setdefault(run.header.host.name, []).append(at)
    for name, own in sorted(places.items()):
        if RUNS_NEEDED <= len(own) < len(runs):
            is_replaced = own[-1] - own[0] + 1 == len(own) and own[-1] + RUNS_NEEDED < len(runs)
            its = tuple(run for run in probed if run.header.host.name == name)
            yield Timeline(_newest([runs[at] for at in own]), host=name, is_replaced=is_replaced, probed=its)


def read_history(timeline: Timeline) -> History:
    reader = Reader()
    runs: list[Source] = []
    readings: list[Numbers] = []
    for run in timeline.runs:
        numbers = reader.read(run.figures())
        # A run that is named twice must not confirm its own noise.
        earlier = zip(runs, readings, strict=True)
        if not any(
            is_twin(run.header, other.header) and numbers.repeats(theirs) for other, theirs in earlier
        ):
            runs.append(run)
            readings.append(numbers)
    whole = [at for at, run in enumerate(runs) if not (is_narrowed(run.header) and len(readings[at].forms))]
    with_ports = dict.fromkeys(
        [*timeline.with_ports, *(run for run, x in zip(runs, readings, strict=True) if x.has_ports)]
    )
    table = FigureTable(reader, readings)
    due = table.outcomes > 0
    due[whole] = True
    distinct = replace(timeline, runs=tuple(runs), with_ports=tuple(with_ports))
    return History(distinct, table, due, tuple(whole), len(timeline.runs) - len(runs), _restless(distinct))


def _restless(timeline: Timeline) -> frozenset[str]:
    steps = list(pairwise(range(len(timeline.runs))))
    changed = Counter(change.field for step in steps for change in timeline.changes(*step))
    return frozenset(
        field
        for field, times in changed.items()
        if field.startswith("details.") and times > max(1, len(steps) / 2)
    )
