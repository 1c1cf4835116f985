"""Sorts runs by the CPU or model that they are of, and lines up each figure's readings over time."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise

from opbench.results.analysis.comparison import HostChange, host_changes
from opbench.results.records import run_json
from opbench.results.records.readings import Reading, Readings, readings_of
from opbench.results.records.run import Origin, Run
from opbench.results.store.lookup import is_file, resolve, stored_id
from opbench.results.store.store import Store

MAX_RUNS = 100
"""How many of a CPU's newest runs make its history."""

_USUAL_CAUSES = ("microcode", "kernel", "opbench", "label")


@dataclass(frozen=True, slots=True)
class Source:
    """A run whose forms are read only when needed, as hundreds of sweeps do not fit in memory."""

    name: str
    """Its id, or its file's name."""
    header: Run
    readings: Callable[[], Readings]
    load: Callable[[], Run]


@dataclass(frozen=True, slots=True)
class Timeline:
    """The runs of one CPU model, oldest first."""

    runs: tuple[Source, ...]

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
        changes = list(host_changes(old, new))
        if old.label != new.label:
            changes.append(HostChange("label", old.label, new.label))
        rank = {field: at for at, field in enumerate(_USUAL_CAUSES)}
        return tuple(sorted(changes, key=lambda change: rank.get(change.field, len(rank))))


@dataclass(frozen=True, slots=True)
class History:
    timeline: Timeline
    figures: dict[str, dict[str, list[Reading | None]]]
    """By form and figure, what each run read. Only the figures of the form's newest result are here."""
    newest_run: dict[str, int]
    """For each form, the last run that tried it. A narrowed or stopped sweep tries only some."""
    restless: frozenset[str]
    """The host's details that differ in most runs, such as its frequency, and so explain nothing."""

    def host_changes(self, earlier: int, later: int) -> tuple[HostChange, ...]:
        return tuple(one for one in self.timeline.changes(earlier, later) if one.field not in self.restless)


def sources(store: Store, references: Sequence[str]) -> list[Source]:
    """The runs named, or with none named, every run in the store."""
    needs_store = not references or not all(map(is_file, references))
    stored = {
        run.id: Source(run.id, run.header, partial(store.readings, run.id), partial(store.load, run.id))
        for run in (store.runs() if needs_store else ())
    }
    if not references:
        return list(stored.values())
    return [_file(name) if is_file(name) else stored[stored_id(store, name)] for name in references]


def _file(path: str) -> Source:
    run = resolve(path)
    # A pipe can be read only once.
    load = partial(resolve, path) if path != "-" and os.path.isfile(path) else partial(replace, run)
    name = run.id or os.path.basename(path)
    return Source(name, replace(run, forms=()), lambda: readings_of(load().forms), load)


def began(run: Run) -> datetime:
    """An undated run counts as older than any other."""
    return run_json.moment(run.created) if run.created else datetime.min.replace(tzinfo=UTC)


def timelines(runs: Iterable[Source]) -> list[Timeline]:
    grouped: dict[tuple[object, ...], list[Source]] = {}
    for run in sorted(runs, key=lambda run: began(run.header)):
        grouped.setdefault(identity(run.header), []).append(run)
    return [Timeline(tuple(group[-MAX_RUNS:])) for group in grouped.values()]


def identity(run: Run) -> tuple[object, ...]:
    """What runs of one CPU model share. A model's or a table's label names it; a sweep's is a remark."""
    host = run.host
    label = None if run.origin is Origin.MEASURED else run.label
    return run.origin.value, host.target, host.cpu, host.core, host.emulated, host.vector_bits, label


def read_history(timeline: Timeline) -> History:
    runs: list[Source] = []
    readings: list[Readings] = []
    for run in timeline.runs:
        numbers = run.readings()
        # A run that is named twice must not confirm its own noise.
        twice = any(
            run.header == other.header and numbers == theirs
            for other, theirs in zip(runs, readings, strict=True)
        )
        if not twice:
            runs.append(run)
            readings.append(numbers)
    newest_run = {form: at for at, numbers in enumerate(readings) for form in numbers}
    figures = {}
    for form, newest in newest_run.items():
        by_run = [numbers.get(form, {}) for numbers in readings]
        figures[form] = {name: [one.get(name) for one in by_run] for name in by_run[newest]}
    timeline = Timeline(tuple(runs))
    return History(timeline, figures, newest_run, _restless(timeline))


def _restless(timeline: Timeline) -> frozenset[str]:
    steps = list(pairwise(range(len(timeline.runs))))
    changed = Counter(change.field for step in steps for change in timeline.changes(*step))
    return frozenset(
        field
        for field, times in changed.items()
        if field.startswith("details.") and times > max(1, len(steps) / 2)
    )
