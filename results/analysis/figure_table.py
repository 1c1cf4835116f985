"""Every reading of many runs, in arrays: a hundred sweeps have seven million."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opbench.results.records.readings import FormFigures
from opbench.results.records.run import FormResult, LatencyKind
from opbench.targets.figure_names import name_of

PRESENT, STABLE, VALUED, BOUND, INDEPENDENT, TRAPPED = 1, 2, 4, 8, 16, 32
"""The bits of a reading's state. One that is independent counts as having a value."""
USABLE = PRESENT | STABLE | VALUED
TRIED, MEASURED = 1, 2
"""A run has a form without figures, or with some."""

_NAME_BITS, _STATE_BITS = 32, 8

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]


class Numbers(NamedTuple):
    """One run's readings."""

    forms: Ints
    outcomes: NDArray[np.uint8]
    figures: Ints
    """Each reading's form and name in one number, sorted."""
    states: NDArray[np.uint8]
    cycles: Floats
    spreads: NDArray[np.float32]
    also_figures: Ints
    also: Floats
    has_ports: bool

    def repeats(self, other: "Numbers") -> bool:
        """Whether it has no form that the other lacks, and reads the same wherever both have a figure."""
        _, ours, theirs = np.intersect1d(self.figures, other.figures, True, return_indices=True)
        columns = (self.states, other.states), (self.cycles, other.cycles), (self.spreads, other.spreads)
        is_equal = all(np.array_equal(a[ours], b[theirs], equal_nan=True) for a, b in columns)
        return is_equal and bool(np.isin(self.forms, other.forms).all())


class _Numbering(dict[str, int]):
    def __missing__(self, name: str) -> int:
        self[name] = len(self)
        return self[name]


class _Codes(dict[tuple[Any, ...], int]):
    """A figure's name and state in one number. Few differ, so a sweep's cost only a look-up each."""

    def __init__(self) -> None:
        self.names = _Numbering()

    def __missing__(self, key: tuple[Any, ...]) -> int:
        match key:
            case variant, stable, kind, source, destination:
                name = name_of((source, destination), variant)
                state = BOUND * (kind == LatencyKind.AT_MOST) | (INDEPENDENT | VALUED) * (
                    kind == LatencyKind.INDEPENDENT
                )
            case variant, stable, breaker, trapped:
                name, state = name_of(None, variant), BOUND * breaker | TRAPPED * trapped
        self[key] = self.names[name] << _STATE_BITS | PRESENT | STABLE * stable | state
        return self[key]


class Reader:
    """Gives a form or a figure the same number in every run."""

    def __init__(self) -> None:
        self.forms, self.codes = _Numbering(), _Codes()

    def read(self, lots: Iterable[Sequence[FormFigures | FormResult]]) -> Numbers:
        forms, counts, codes, cycles, spreads, also, has_ports = self._gather(lots)
        owners = np.repeat(np.arange(len(forms)), counts)
        figures = forms[owners] << _NAME_BITS | codes >> _STATE_BITS
        states = (codes.astype(np.uint8) | VALUED * ~np.isnan(cycles)).astype(np.uint8)
        # Only the last copy of a form counts.
        last = np.zeros(len(self.forms), np.int64)
        np.maximum.at(last, forms, np.arange(len(forms)))
        is_last = last[forms] == np.arange(len(forms))
        kept = np.flatnonzero(is_last[owners])
        kept = kept[np.argsort(figures[kept], kind="stable")]
        having = np.repeat(np.arange(len(also)), np.fromiter(map(len, also), np.int64, len(also)))
        speeds, is_kept = np.fromiter(chain.from_iterable(also), np.float64), is_last[owners[having]]
        return Numbers(
            forms[is_last],
            np.where(counts[is_last] > 0, MEASURED, TRIED).astype(np.uint8),
            figures[kept],
            states[kept],
            cycles[kept],
            spreads[kept],
            figures[having[is_kept]],
            speeds[is_kept],
            has_ports,
        )

    def _gather(
        self, lots: Iterable[Sequence[FormFigures | FormResult]]
    ) -> tuple[Ints, Ints, Ints, Floats, NDArray[np.float32], list[tuple[float, ...]], bool]:
        """Each form's number and count of figures; then each figure's code, cycles, spread and `also`."""
        forms, counts, codes, cycles, spreads, also = [], [], [], [], [], []
        code, has_ports = self.codes, False
        for form in chain.from_iterable(lots):
            forms.append(self.forms[form.form])
            counts.append(len(form.latency) + len(form.throughput))
            has_ports |= form.ports is not None
            for x in form.latency:
                codes.append(code[x.variant, x.stable, x.kind, x.source, x.destination])
                cycles.append(x.cycles)
                spreads.append(x.spread)
                also.append(x.also)
            for y in form.throughput:
                codes.append(code[y.variant, y.stable, y.breaker, y.trapped])
                cycles.append(y.cycles)
                spreads.append(y.spread)
                also.append(y.also)
        numbers, sizes, coded = (np.array(some, np.int64) for some in (forms, counts, codes))
        return (
            numbers,
            sizes,
            coded,
            np.array(cycles, np.float64),
            np.array(spreads, np.float32),
            also,
            has_ports,
        )


class FigureTable:
    """The arrays have a row for each run, and a column for each figure that any run has, form by form."""

    def __init__(self, reader: Reader, runs: list[Numbers]) -> None:
        """Empties `runs` as it goes, so that no reading is in memory twice."""
        figures = max((run.figures for run in runs), key=len)
        for run in runs:
            is_new = figures.take(np.searchsorted(figures, run.figures), mode="clip") != run.figures
            figures = np.sort(np.concatenate([figures, run.figures[is_new]]), kind="stable")
        self.forms, names = list(reader.forms), list(reader.codes.names)
        self.form_of: Ints = figures >> _NAME_BITS
        """For each column, the position of its form in `forms`."""
        self.names = [names[at] for at in (figures & (1 << _NAME_BITS) - 1).tolist()]
        starts = np.searchsorted(self.form_of, np.arange(len(self.forms) + 1)).tolist()
        self.columns = dict(zip(self.forms, map(range, starts, starts[1:]), strict=True))
        self.outcomes = np.zeros((len(runs), len(self.forms)), np.uint8)
        """Of each form in each run: `TRIED`, `MEASURED` or 0."""
        self.states = np.zeros((len(runs), len(figures)), np.uint8)
        self.cycles = np.empty(self.states.shape, np.float64)
        """NaN where there is none."""
        self.spreads = np.zeros(self.states.shape, np.float32)
        also = []
        for at in range(len(runs)):
            run = runs.pop(0)
            columns = np.searchsorted(figures, run.figures)
            self.outcomes[at, run.forms] = run.outcomes
            self.states[at, columns], self.spreads[at, columns] = run.states, run.spreads
            self.cycles[at] = np.nan
            self.cycles[at, columns] = run.cycles
            also.append(
                np.stack([np.searchsorted(figures, run.also_figures), np.full(len(run.also), at), run.also])
            )
        speeds = np.concatenate(also, axis=1)
        self._also = speeds[:, np.argsort(speeds[0], kind="stable")].copy()

    def also(self, column: int) -> dict[int, list[float]]:
        """A figure's other speeds, by run."""
        start, stop = np.searchsorted(self._also[0], [column, column + 1])
        found: dict[int, list[float]] = {}
        for _, run, speed in self._also[:, start:stop].T.tolist():
            found.setdefault(int(run), []).append(speed)
        return found


def last_true(marks: NDArray[np.bool_]) -> Ints:
    """For each column, the last row that is marked, or -1."""
    rows = np.arange(1, len(marks) + 1, dtype=np.int16)[:, None]
    last: Ints = (marks * rows).max(axis=0, initial=0).astype(np.int64) - 1
    return last
