"""The ports that the store holds for a CPU model."""

from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime

from msgspec.structs import replace

from opbench.bench.ports.gauge import STOPPED
from opbench.bench.ports.layout import Layout
from opbench.bench.sweep.sweeper import host_change
from opbench.results.records.identity import has_usual_operands, identity
from opbench.results.records.run import (
    PORT_BLOCKERS,
    PORTS_ERROR,
    PORTS_FOUND,
    PORTS_FROM,
    FormResult,
    Host,
    Origin,
    Run,
    Status,
)
from opbench.results.reports.terminal import tell
from opbench.results.store.store import Store
from opbench.targets.errors import OpbenchError


def with_layout(run: Run, layout: Layout | None) -> Run:
    settings = {
        key: value
        for key, value in run.settings.items()
        if key not in (PORT_BLOCKERS, PORTS_ERROR, PORTS_FOUND)
    }
    if layout:
        settings |= {
            PORT_BLOCKERS: layout.to_text(),
            PORTS_FOUND: datetime.now(UTC).isoformat(timespec="milliseconds"),
            **({} if layout.error is None else {PORTS_ERROR: f"{layout.error:.1%}"}),
        }
    return replace(run, settings=settings, issue_width=layout.width if layout else None)


def layout_of(run: Run) -> Layout | None:
    if run.issue_width and PORT_BLOCKERS in run.settings:
        with suppress(ValueError):
            return Layout.from_text(run.issue_width, run.settings[PORT_BLOCKERS])
    return None


def stored_figures(store: Store, host: Host, names: Collection[str]) -> Run | None:
    """These forms from the newest run of this very host that has them all."""
    for summary in reversed(store.runs()):
        run = summary.header
        if (
            run.origin is Origin.MEASURED
            and has_usual_operands(run)
            and not run.partial
            and not host_change(run.host, host)
        ):
            results = store.forms(summary.id, names)
            if len(results) == len(names):
                return replace(run, forms=results)
    return None


class StoredPorts:
    """The newest ports of a CPU model, and older ones whose ports have the same names."""

    def __init__(self, store: Store, host: Host) -> None:
        self._store = store
        model = identity(Run(host=host))
        runs = [run for run in reversed(store.runs()) if identity(run.header) == model]
        self._all = [run.id for run in runs if has_usual_operands(run.header)]
        by_age = sorted(runs, key=lambda run: run.header.settings.get(PORTS_FOUND, ""), reverse=True)
        layouts = {run.id: layout for run in by_age if (layout := layout_of(run.header))}
        self.layout = next(iter(layouts.values()), None)
        self._with_ports = [run_id for run_id, layout in layouts.items() if layout == self.layout]

    def forms(self, names: Collection[str]) -> dict[str, tuple[str, FormResult]]:
        """Those whose ports were looked for, each with its run's id."""
        found: dict[str, tuple[str, FormResult]] = {}
        for run_id in self._with_ports:
            for form in self._store.forms(run_id, [name for name in names if name not in found]):
                if form.ports is not None or form.ports_reason not in (None, STOPPED):
                    found[form.form] = run_id, form
        return found

    def figures(self, names: Collection[str]) -> dict[str, FormResult]:
        """The newest measurements, from runs with ports or without."""
        found: dict[str, FormResult] = {}
        for run_id in self._all:
            forms = self._store.forms(run_id, [name for name in names if name not in found])
            found |= {form.form: form for form in forms if form.status is Status.MEASURED}
            if len(found) == len(names):
                break
        return found


def ports_from(old: FormResult, form: FormResult) -> FormResult:
    return replace(form, ports=old.ports, ports_reason=old.ports_reason, issue_slots=old.issue_slots)


def with_stored_ports(run: Run) -> Run:
    """A fresh run with the ports that were found before. No fault of the store stops it."""
    if not has_usual_operands(run):  # Ports are found with the usual operands only.
        return run
    try:
        with Store() as store:
            stored = StoredPorts(store, run.host)
            found = stored.forms([form.form for form in run.forms if form.status is Status.MEASURED])
    except (OpbenchError, OSError) as error:
        tell(f"no ports are shown: {error}")
        return run
    if not stored.layout or not found:
        return run
    sources = ", ".join(dict.fromkeys(run_id for run_id, _ in found.values()))
    tell(f"the ports are from run {sources}")
    forms = (ports_from(found[x.form][1], x) if x.form in found else x for x in run.forms)
    settings = {**run.settings, PORTS_FROM: sources}
    return replace(run, forms=tuple(forms), issue_width=stored.layout.width, settings=settings)
