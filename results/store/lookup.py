"""What a RUN argument means: a stored run's id, `latest`, a JSON file or a stored run's label."""

import os
from collections.abc import Sequence

from opbench.results.records import run_json
from opbench.results.records.run import Origin, Run, without_snippets
from opbench.results.store.files import opened, parsed, place_of
from opbench.results.store.store import RunSummary, Store
from opbench.targets.errors import InputError

RUN_HELP = "a stored run's id or label, `latest`, or a .json or .json.gz file"

_LATEST_PREFERS = (Origin.MEASURED, Origin.REFERENCE, Origin.MODEL)


def resolve(reference: str, snippets: bool = True) -> Run:
    """The run that `reference` names. A file needs no store, so a store's faults never stop it."""
    if is_file(reference):
        place = place_of(reference)
        with opened(reference) as file:
            run = parsed(file, place, lambda text: run_json.loads(text, place))
        return run if snippets else without_snippets(run)
    with Store() as store:
        return store.load(stored_id(store, reference), snippets)


def is_file(reference: str) -> bool:
    if reference == "latest":
        return False
    return reference == "-" or (os.path.exists(reference) and not os.path.isdir(reference))


def stored_id(store: Store, reference: str) -> str:
    runs = store.runs()
    if reference == "latest":
        if not runs:
            raise InputError(f"there are no runs in {store.path} yet; `opbench sweep` adds one")
        return _latest(runs).id
    if any(run.id == reference for run in runs):
        return reference
    if labelled := [run for run in runs if run.header.label == reference]:
        return labelled[-1].id
    if os.path.exists(reference):
        raise InputError(f"{reference}: is a {'file' if is_file(reference) else 'folder'}, not a stored run")
    raise InputError(
        f"{reference!r} is neither a file nor the id or label of a run in {store.path}; "
        "`opbench runs` lists them"
    )


def _latest(runs: Sequence[RunSummary]) -> RunSummary:
    """The newest measured run, so that checking it or importing a table does not change `latest`."""
    return min(reversed(runs), key=lambda run: _LATEST_PREFERS.index(run.header.origin))
