"""A sweep that is kept in the store as it goes, and that can be taken up again."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from opbench.bench.sweep.choice import swept_forms
from opbench.bench.sweep.collector import collect
from opbench.bench.sweep.options import Options
from opbench.bench.sweep.session import Session
from opbench.results.records.run import Host, Origin, Run
from opbench.results.store.lookup import stored_id
from opbench.results.store.store import Store
from opbench.targets.errors import InputError
from opbench.targets.model import Form

# Figures from either side of a change in one of these do not belong in one run.
_SAME_HOST = ("target", "cpu", "core", "clock", "name", "microcode", "kernel", "store_bypass", "opbench")


def sweep_settings(extensions: Sequence[str], only: Sequence[str]) -> dict[str, str]:
    """The filters as a run records them: JSON lists, since a form's name has commas."""
    return {
        key: json.dumps(list(values)) for key, values in (("extension", extensions), ("only", only)) if values
    }


def start_sweep(options: Options, extensions: Sequence[str], only: Sequence[str], label: str | None) -> Run:
    with Store() as store, Session(options) as session:
        forms = swept_forms(session.target, session.features, extensions, only)
        run = session.begin(label, sweep_settings(extensions, only))
        return _fill(store, session, replace(run, id=store.begin(run)), forms)


def resume_sweep(
    options: Options, reference: str | None, extensions: Sequence[str], only: Sequence[str], label: str | None
) -> Run:
    """Measures the rest of a partial run, by default the newest, with its own filters and precision.

    The filters and the label may be given again, as when `--resume` is added to the same command.
    """
    with Store() as store:
        run = store.load(stored_id(store, reference) if reference else _newest_partial(store))
        if not run.partial or run.origin is not Origin.MEASURED:
            raise InputError(f"run {run.id} is not a stopped sweep, so there is nothing to resume")
        recorded = {**run.settings, "label": run.label}
        for key, value in (sweep_settings(extensions, only) | ({"label": label} if label else {})).items():
            if recorded.get(key) != value:
                raise InputError(
                    f"run {run.id} was begun with another --{key}: {recorded.get(key) or 'none'}"
                )
        precision = run.settings.get("precision", options.precision)
        with Session(replace(options, precision=precision, clock=run.host.clock)) as session:
            _check_same_host(run, session.host)
            filters = (_recorded_filter(run, key) for key in ("extension", "only"))
            return _fill(store, session, run, swept_forms(session.target, session.features, *filters))


def _fill(store: Store, session: Session, run: Run, forms: Sequence[Form]) -> Run:
    assert run.id
    filled = collect(session, run, forms, partial(store.add, run.id))
    store.finish(run.id, filled.partial)
    return filled


def _newest_partial(store: Store) -> str:
    stopped = [run.id for run in store.runs() if run.header.partial and run.header.origin is Origin.MEASURED]
    if not stopped:
        raise InputError(f"there is no stopped sweep in {store.path} to resume")
    return stopped[-1]


def _recorded_filter(run: Run, key: str) -> list[str]:
    try:
        return [str(value) for value in json.loads(run.settings.get(key, "[]"))]
    except (TypeError, ValueError):
        raise InputError(f"run {run.id} does not say which forms it was to have") from None


def is_same_host(then: Host, now: Host) -> bool:
    return all(getattr(then, field) == getattr(now, field) for field in _SAME_HOST)


def _check_same_host(run: Run, host: Host) -> None:
    for field in _SAME_HOST:
        then, now = getattr(run.host, field), getattr(host, field)
        if then != now:
            raise InputError(
                f"run {run.id} cannot be resumed here: its {field} was {then}, and this host's is {now}"
            )
