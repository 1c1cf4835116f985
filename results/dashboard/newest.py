"""Puts each form together from its newest good figures, which may come from several runs."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from opbench.results.analysis.figure_table import PRESENT, STABLE, USABLE, last_true
from opbench.results.analysis.gate import is_occasional
from opbench.results.analysis.history import History, Timeline
from opbench.results.analysis.sources import Source
from opbench.results.records.readings import figures_of
from opbench.results.records.run import (
    PORTS_FOUND,
    PORTS_STOPPED,
    FormResult,
    Latency,
    Origin,
    Status,
    Throughput,
)

_MOST_PORT_RUNS = 20
"""Each is read whole, and a form that none has would have them all read."""


class Dates(NamedTuple):
    """Where a form's figures come from, as positions in the timeline."""

    newest: int
    """The last run that tried the form."""
    earlier: Mapping[str, int]
    """The figures that come from another, since the last has them unstable or not at all."""

    def of(self, figure: str) -> int:
        return self.earlier.get(figure, self.newest)


def newest_forms(history: History) -> tuple[dict[str, FormResult], dict[str, Dates]]:
    dates = _dates(history)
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


def add_earlier_ports(forms: dict[str, FormResult], timeline: Timeline) -> dict[str, Source]:
    """A sweep finds no ports, so forms keep those last found. Returns the run that each got them from."""
    found = {}
    lacking = {
        name for name, form in forms.items() if form.status is Status.MEASURED and not _was_tried(form)
    }
    by_age = sorted(
        timeline.with_ports, key=lambda x: x.header.settings.get(PORTS_FOUND) or x.header.created or ""
    )
    for run in by_age[::-1][:_MOST_PORT_RUNS]:
        for old in run.bare_forms() if lacking else ():
            if old.form in lacking and _was_tried(old):
                lacking.remove(old.form)
                forms[old.form] = replace(forms[old.form], ports=old.ports, ports_reason=old.ports_reason)
                found[old.form] = run
    return found


def _was_tried(form: FormResult) -> bool:
    return form.ports is not None or form.ports_reason not in (None, PORTS_STOPPED)


def _dates(history: History) -> dict[str, Dates]:
    table, runs = history.table, history.timeline.runs
    tried, good = last_true(table.outcomes > 0), last_true(table.states & USABLE == USABLE)
    earlier: dict[str, dict[str, int]] = {form: {} for form in table.forms}
    # A model's figures belong together.
    is_older = (
        (good >= 0) & (good < tried[table.form_of]) & (history.timeline.newest.origin is Origin.MEASURED)
    )
    for column in np.flatnonzero(is_older).tolist():
        form, name, at = table.forms[table.form_of[column]], table.names[column], int(good[column])
        newest = tried[table.form_of[column]]
        present = [state for state in table.states[newest, table.columns[form]].tolist() if state]
        # A special case may be gone for good, and so may a figure that only an older opbench had.
        is_gone = not table.states[newest, column] & PRESENT and (
            (is_occasional(name) and all(state & STABLE for state in present))
            or runs[at].header.host.opbench != runs[newest].header.host.opbench
        )
        # A form that now fails must not look measured.
        if present and not is_gone:
            earlier[form][name] = at
    return {form: Dates(at, earlier[form]) for form, at in zip(table.forms, tried.tolist(), strict=True)}
