"""Puts each form together from its newest good figures, which may come from several runs."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from opbench.results.analysis.comparison import has_value
from opbench.results.analysis.gate import is_occasional
from opbench.results.analysis.history import History
from opbench.results.records.readings import figures_of
from opbench.results.records.run import FormResult, Latency, Origin, Throughput


class Dates(NamedTuple):
    """Where a form's figures come from, as positions in the timeline."""

    newest: int
    """The last run that tried the form."""
    earlier: Mapping[str, int]
    """The figures that come from another, since the last has them unstable or not at all."""

    def of(self, figure: str) -> int:
        return self.earlier.get(figure, self.newest)


def newest_forms(history: History) -> tuple[dict[str, FormResult], dict[str, Dates]]:
    dates = {form: Dates(runs[-1], _earlier(history, form)) for form, runs in history.tried.items()}
    wanted: dict[int, list[str]] = {}
    for name, (newest, earlier) in dates.items():
        for at in {newest, *earlier.values()}:
            wanted.setdefault(at, []).append(name)
    runs = history.timeline.runs
    loaded = {(at, form.form): form for at, names in wanted.items() for form in runs[at].forms(names)}
    forms = {}
    for name, (newest, earlier) in dates.items():
        form = loaded[newest, name]
        if earlier:
            figures = figures_of(form) | {x: figures_of(loaded[at, name])[x] for x, at in earlier.items()}
            form = replace(
                form,
                latency=tuple(one for one in figures.values() if isinstance(one, Latency)),
                throughput=tuple(one for one in figures.values() if isinstance(one, Throughput)),
            )
        forms[name] = form
    return forms, dates


def _earlier(history: History, form: str) -> dict[str, int]:
    runs, figures, newest = history.timeline.runs, history.figures[form], history.tried[form][-1]
    present = [reading for readings in figures.values() if (reading := readings[newest])]
    # A model's figures belong together, and a form that now fails must not look measured.
    if not present or history.timeline.newest.origin is not Origin.MEASURED:
        return {}
    was_quiet = all(reading.stable for reading in present)
    earlier = {}
    for name, readings in figures.items():
        good = (at for at in range(newest, -1, -1) if (x := readings[at]) and x.stable and has_value(x))
        at = next(good, newest)
        if at == newest:
            continue
        # A special case may be gone for good, and so may a figure that only an older opbench had.
        is_gone = readings[newest] is None and (
            (was_quiet and is_occasional(name))
            or runs[at].header.host.opbench != runs[newest].header.host.opbench
        )
        if not is_gone:
            earlier[name] = at
    return earlier
