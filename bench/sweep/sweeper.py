"""A sweep that is kept in the store as it goes, and that can be taken up again."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from msgspec import structs

from opbench.bench.engine.stopwatch import Phase
from opbench.bench.sweep.choice import swept_forms
from opbench.bench.sweep.collector import gather
from opbench.bench.sweep.options import Options
from opbench.bench.sweep.session import Session
from opbench.results.records.identity import has_usual_operands
from opbench.results.records.run import PROBES_ONLY, Host, Origin, Run
from opbench.results.store.lookup import stored_id
from opbench.results.store.store import RunSummary, Store
from opbench.targets.errors import InputError

# Figures from either side of a change in one of these do not belong in one run.
_SAME_HOST = ("target", "cpu", "core", "clock", "name", "microcode", "kernel", "store_bypass", "opbench")


def sweep_settings(extensions: Sequence[str], only: Sequence[str]) -> dict[str, str]:
    """The filters as a run records them: JSON lists, since a form's name has commas."""
    return {
        key: json.dumps(list(values)) for key, values in (("extension", extensions), ("only", only)) if values
    }


class Swept(NamedTuple):
    run: Run
    """Without its snippets, which the store has."""
    was_interrupted: bool
    disturbed: int
    """Forms with a figure that is unstable only because of a neighbour."""
    seconds: Mapping[Phase, float]
    """Added up over the processes."""
    cores: int


def start_sweep(options: Options, extensions: Sequence[str], only: Sequence[str], label: str | None) -> Swept:
    with Store() as store, Session(options) as session:
        with session.stopwatch.timing(Phase.STARTING):
            session.pool.start(0 if extensions or only else len(session.cpus))
            names = _form_names(session, extensions, only)
            run = session.begin(label, sweep_settings(extensions, only))
            run = with_probes(store, structs.replace(run, id=store.begin(run), partial=True))
        return _fill(store, session, run, names)


def resume_sweep(
    options: Options, reference: str | None, extensions: Sequence[str], only: Sequence[str], label: str | None
) -> Swept:
    """Measures what a sweep lacks, and its unstable figures again, with its own filters and precision.

    The filters and the label may be given again, as when `--resume` is added to the same command.
    """
    with Store() as store:
        run = store.load(stored_id(store, reference) if reference else _newest_sweep(store))
        if not _is_sweep(run):
            raise InputError(f"run {run.id} is not a sweep, so there is nothing to resume")
        recorded = {**run.settings, "label": run.label}
        for key, value in (sweep_settings(extensions, only) | ({"label": label} if label else {})).items():
            if recorded.get(key) != value:
                raise InputError(
                    f"run {run.id} was begun with another --{key}: {recorded.get(key) or 'none'}"
                )
        precision = run.settings.get("precision", options.precision)
        with Session(replace(options, precision=precision, clock=run.host.clock)) as session:
            if change := host_change(run.host, session.host):
                raise InputError(f"run {run.id} cannot be resumed here: {change}")
            names = [form.form for form in run.forms]
            if run.partial:
                filters = (_recorded_filter(run, key) for key in ("extension", "only"))
                names = _form_names(session, *filters)
            return _fill(store, session, run, names)


def _form_names(session: Session, extensions: Sequence[str], only: Sequence[str]) -> list[str]:
    if not extensions and not only:
        return session.core.form_names()
    return [form.name for form in swept_forms(session.target, session.features, extensions, only)]


def _fill(store: Store, session: Session, run: Run, forms: Sequence[str]) -> Swept:
    assert run.id
    header = gather(session, run, forms, partial(store.add, run.id))
    session.pool.close()
    with session.stopwatch.timing(Phase.SAVING):
        store.arrange(header, forms)
        filled = store.load(run.id, snippets=False)
    seconds = Counter(session.stopwatch.take())
    seconds.update(session.pool.seconds)
    return Swept(filled, session.was_interrupted, len(session.disturbed), seconds, session.pool.most_cores)


def _is_sweep(run: Run) -> bool:
    is_other = run.settings.keys() & {"alignment", PROBES_ONLY}
    return run.origin is Origin.MEASURED and has_usual_operands(run) and not is_other


def _newest_sweep(store: Store) -> str:
    """A stopped one, if there is any."""
    sweeps = [run for run in store.runs() if _is_sweep(run.header)]
    if not sweeps:
        raise InputError(f"there is no stopped sweep in {store.path} to resume, nor a finished one")
    return max(reversed(sweeps), key=lambda run: run.header.partial).id


def _recorded_filter(run: Run, key: str) -> list[str]:
    try:
        return [str(value) for value in json.loads(run.settings.get(key, "[]"))]
    except (TypeError, ValueError):
        raise InputError(f"run {run.id} does not say which forms it was to have") from None


def runs_of_host(store: Store, host: Host) -> list[RunSummary]:
    """The finished ones, oldest first. Probes need no cycle counter, so the clock makes no difference."""
    runs = (run for run in store.runs() if run.header.origin is Origin.MEASURED and not run.header.partial)
    return [run for run in runs if not host_change(structs.replace(run.header.host, clock=host.clock), host)]


def with_probes(store: Store, run: Run) -> Run:
    """A stored run takes over the values of a probe that found no sweep to join."""
    others = [x.header for x in runs_of_host(store, run.host) if x.id != run.id]
    waiting = others[-1] if others and not run.structure else None
    if not waiting or PROBES_ONLY not in waiting.settings or waiting.label:
        return run
    store.amend(structs.replace(run, forms=(), structure=waiting.structure))
    store.delete(waiting.id or "")
    return structs.replace(run, structure=waiting.structure)


def host_change(then: Host, now: Host) -> str | None:
    """Why figures of the two do not belong in one run."""
    values = ((field, getattr(then, field), getattr(now, field)) for field in _SAME_HOST)
    return next(
        (f"its {field} was {old}, and this host's is {new}" for field, old, new in values if old != new), None
    )
