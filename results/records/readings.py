"""A run's bare numbers: all that a comparison or a history needs, and much quicker to load."""

from collections.abc import Iterable
from typing import NamedTuple

from opbench.results.records.run import Figure, FormResult, Latency, LatencyKind, Throughput, figure_name


class Reading(NamedTuple):
    cycles: float | None
    spread: float
    stable: bool
    kind: str
    """A `LatencyKind`'s value. A throughput is `at_most` if it includes a breaker, else `exact`."""


Readings = dict[str, dict[str, Reading]]
"""By form, then by `figure_name`. A form that was skipped or failed is there with no figures."""


def reading_of(figure: Figure) -> Reading:
    kind = figure.kind if isinstance(figure, Latency) else LatencyKind.EXACT
    if isinstance(figure, Throughput) and figure.breaker:
        kind = LatencyKind.AT_MOST
    return Reading(figure.cycles, figure.spread, figure.stable, kind.value)


def figures_of(form: FormResult) -> dict[str, Figure]:
    return {figure_name(figure): figure for figure in (*form.latency, *form.throughput)}


def readings_of(forms: Iterable[FormResult]) -> Readings:
    return {
        form.form: {name: reading_of(figure) for name, figure in figures_of(form).items()} for form in forms
    }
