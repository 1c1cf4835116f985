"""A column of the site: one CPU, LLVM model or imported table, with the newest good figures of each form."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from opbench.results.analysis.comparison import Side, side_of
from opbench.results.analysis.history import History, Timeline
from opbench.results.analysis.sources import Source
from opbench.results.dashboard.newest import Dates, add_earlier_ports, newest_forms
from opbench.results.records.identity import identity
from opbench.results.records.run import FormResult, Origin, Run, Status
from opbench.results.records.run_json import Json

_ORDER = (Origin.MEASURED, Origin.REFERENCE, Origin.MODEL)


@dataclass(frozen=True, slots=True)
class Column:
    index: int
    timeline: Timeline
    forms: dict[str, FormResult]
    dates: dict[str, Dates]
    ports_from: dict[str, Source]
    """For each form whose ports are not of its newest run."""
    side: Side

    @property
    def run(self) -> Run:
        return self.timeline.newest


def in_order(timelines: Iterable[Timeline]) -> list[Timeline]:
    """Real hardware first, and LLVM 9 before LLVM 14."""

    def place(timeline: Timeline) -> tuple[object, ...]:
        run = timeline.newest
        pieces = re.split(r"([0-9]{1,9})", _name(run).lower())
        name = [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]
        return run.host.emulated, _ORDER.index(run.origin), name, run.host.cpu

    return sorted(timelines, key=place)


def load_column(index: int, history: History) -> Column:
    forms, dates = newest_forms(history)
    ports_from = add_earlier_ports(forms, history.timeline)
    side = side_of(history.timeline.newest.origin, forms.values())
    return Column(index, history.timeline, forms, dates, ports_from, side)


def names(timelines: Sequence[Timeline]) -> list[Json]:
    """What to call each. Two CPUs with the same core go by their brands."""
    runs = [timeline.newest for timeline in timelines]
    taken = Counter(map(_name, runs))
    described = []
    for run in runs:
        name, detail = _name(run), run.host.cpu or run.host.target
        if taken[name] > 1 and run.host.cpu not in ("", name):
            name, detail = (
                (run.host.cpu, name) if run.origin is Origin.MEASURED else (f"{name}, {detail}", detail)
            )
        if run.host.vector_bits:
            detail += f", {run.host.vector_bits}-bit vectors"
        described.append({"key": _key(run), "name": name, "detail": detail})
    return described


def _name(run: Run) -> str:
    label = None if run.origin is Origin.MEASURED else run.label
    return label or run.host.core or run.host.cpu or run.host.target


def _key(run: Run) -> str:
    """Stands for the column in links, so it depends on no other column."""
    words = "-".join(re.findall("[a-z0-9]+", _name(run).lower()))[:30]
    return f"{words}-{hashlib.sha256(json.dumps(identity(run)).encode()).hexdigest()[:6]}"


def describe(column: Column) -> Json:
    host, forms = column.run.host, column.forms.values()
    statuses = Counter(form.status for form in forms)
    readings = [reading for figures in column.side.readings.values() for reading in figures.values()]
    facts = {"Microcode": host.microcode, "Kernel": host.kernel, "Hypervisor": host.hypervisor}
    figures = ((form, name) for form, names in column.side.readings.items() for name in names)
    by_run = Counter(column.dates[form].of(name) for form, name in figures)
    return {
        "target": host.target,
        "origin": column.run.origin.value,
        "emulated": host.emulated,
        "guessed": "core_is_guess" in host.details,
        "tracked": column.timeline.tracked,
        "hasPorts": any(form.ports is not None for form in forms),
        "hasUops": any(form.uops is not None for form in forms),
        "host": {name: value for name, value in facts.items() if value},
        "counts": {
            "measured": statuses[Status.MEASURED],
            "failed": statuses[Status.FAILED],
            "figures": len(readings),
            "unstable": sum(not reading.stable for reading in readings),
        },
        "figuresByRun": [by_run[at] for at in range(len(column.timeline.runs))],
    }
