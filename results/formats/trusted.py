"""The figures to give a tool that has no way to mark one as doubtful."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from opbench.results.analysis.unpaired import HIGHEST
from opbench.results.records.readings import Reading, figures_of, reading_of
from opbench.results.records.run import FormResult, Latency, LatencyKind, Run
from opbench.results.records.text import printable
from opbench.targets.errors import InputError


class Benchmark(NamedTuple):
    name: str
    form: FormResult
    is_latency: bool
    cycles: float
    reading: Reading


def benchmarks(run: Run) -> Iterator[Benchmark]:
    """Each stable figure that has a value. An upper bound says so in its name."""
    for form in run.forms:
        for name, figure in figures_of(form).items():
            if figure.stable and figure.cycles is not None:
                reading = reading_of(figure)
                bound = " at most" if reading.kind == LatencyKind.AT_MOST else ""
                title = printable(f"{form.form}: {name}{bound}")
                yield Benchmark(title, form, isinstance(figure, Latency), figure.cycles, reading)


def slowest_exact(pairs: Iterable[Latency]) -> float | None:
    """The one latency that stands for these pairs, if they have one to trust."""
    plain = [pair for pair in pairs if pair.variant in (None, HIGHEST) and pair.cycles is not None]
    exact = [pair.cycles or 0.0 for pair in plain if pair.kind is LatencyKind.EXACT]
    return max(exact) if exact and all(pair.stable for pair in plain) else None


def plain_throughput(form: FormResult) -> float | None:
    """None if it is unstable, or includes a breaker's cost."""
    rates = (rate for rate in form.throughput if rate.variant is None and rate.stable and not rate.breaker)
    return next((rate.cycles for rate in rates), None)


def nothing_to_export(what: str) -> InputError:
    return InputError(f"the run has no stable {what} to export")
