"""A run's bare numbers: all that a history needs, in little memory."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct, field

from opbench.results.records.run import Figure, FormResult, Latency, LatencyKind, Throughput, figure_name
from opbench.targets.figure_names import in_full_scheduler


class Reading(NamedTuple):
    cycles: float | None
    spread: float
    stable: bool
    kind: str
    """A `LatencyKind`'s value. A throughput is `at_most` if it includes a breaker, else `exact`."""
    also: tuple[float, ...] = ()
    trapped: bool = False


Readings = dict[str, dict[str, Reading]]
"""By form, then by `figure_name`. A form that was skipped or failed is there with no figures."""


class _BareLatency(Struct, gc=False):
    source: str = field(name="from")
    destination: str = field(name="to")
    kind: LatencyKind = LatencyKind.EXACT
    variant: str | None = None
    cycles: float | None = None
    spread: float = 0.0
    stable: bool = True
    also: tuple[float, ...] = ()


class _Unread(Struct, gc=False):
    pass


class FormFigures(Struct, gc=False):
    """The fields of a `FormResult` that a history reads. They decode in two thirds of the time."""

    form: str
    latency: tuple[_BareLatency, ...] = ()
    throughput: tuple[Throughput, ...] = ()
    ports: tuple[_Unread, ...] | None = None
    """Only whether it has any."""


def reading_of(figure: Figure) -> Reading:
    if isinstance(figure, Latency):
        kind, trapped = figure.kind, False
    else:
        assert isinstance(figure, Throughput)
        kind, trapped = LatencyKind.AT_MOST if figure.breaker else LatencyKind.EXACT, figure.trapped
    # A sweep has 70,000, and this is twice as fast as `Reading(...)` with `kind.value`.
    fields = figure.cycles, figure.spread, figure.stable, kind._value_, figure.also, trapped
    return tuple.__new__(Reading, fields)


def figures_of(form: FormResult) -> dict[str, Figure]:
    return {figure_name(figure): figure for figure in (*form.latency, *form.throughput)}


def usual(figures: Sequence[Figure]) -> Sequence[Figure]:
    """Those that are no special case, unless all are."""
    return [figure for figure in figures if figure.variant is None] or figures


def in_full_scheduler_beside(latencies: Iterable[Figure], form: FormResult) -> list[Latency]:
    variants = {in_full_scheduler(figure.variant) for figure in latencies}
    return [figure for figure in form.latency if figure.variant in variants]


def readings_of(forms: Iterable[FormResult]) -> Readings:
    return {
        form.form: {figure_name(figure): reading_of(figure) for figure in (*form.latency, *form.throughput)}
        for form in forms
    }
