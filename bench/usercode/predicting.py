"""The work of `opbench predict`: inputs and runs in, predictions out. It runs and prints nothing."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from opbench.bench.usercode.dataflow import dataflow_of, instructions_of
from opbench.bench.usercode.inputs import Input, Reading
from opbench.bench.usercode.shares import in_shares
from opbench.bench.usercode.verdict import Verdict, gather_some, verdict_on
from opbench.results.analysis.bounds import predicted
from opbench.results.analysis.core_model import CoreModel, forms_needed
from opbench.results.records.run import Run
from opbench.results.records.snippet_records import Bound, Dataflow, PredictedSnippet, Prediction
from opbench.results.store import lookup
from opbench.results.store.store import Store
from opbench.snippets.blocks.straighten import read_block, with_no_branch_taken
from opbench.snippets.sources.source import Source, Unreadable
from opbench.targets import registry
from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.target import Target


class PredictedCode(NamedTuple):
    runs: dict[str, Run]
    """By the names that the predictions have. A stored run is there without its forms."""
    snippets: list[PredictedSnippet]
    warnings: list[str]
    verdict: Verdict


def predict_code(inputs: Sequence[Input], reading: Reading, on: Sequence[str | Run]) -> PredictedCode:
    """`on` has runs, or what names them. Raises InputError if nothing at all can be read."""
    given = _by_name(on)
    stored = {name for name, run in given.items() if isinstance(run, str) and not lookup.is_file(run)}
    runs = {name: _header(name) if name in stored else _whole(run) for name, run in given.items()}
    if len(targets := {registry.canonical_name(run.host.target) for run in runs.values()}) > 1:
        raise InputError(f"the runs are of {' and '.join(sorted(targets))}, and code is for only one ISA")
    target = registry.load(*targets)
    gathered = gather_some(target, inputs, reading)
    work = partial(_predicted, target, runs, stored)
    found = in_shares(work, [item.source for item in gathered], list[tuple[PredictedSnippet, int]])
    verdict = verdict_on(gathered, [(snippet.reason, status) for snippet, status in found])
    return PredictedCode(runs, [snippet for snippet, _ in found], _warnings(runs), verdict)


def _predicted(
    target: Target, runs: Mapping[str, Run], stored: Collection[str], sources: Sequence[Source | Unreadable]
) -> list[tuple[PredictedSnippet, int]]:
    """Each with the exit status that it calls for."""
    read = [_read(target, source) for source in sources]
    wanted = forms_needed(target.name, (x.form for snippet, _, _ in read for x in snippet.instructions))
    cores = {name: _model(target, run, wanted, name in stored) for name, run in runs.items()}
    return [(_with_predictions(snippet, dataflow, cores), status) for snippet, dataflow, status in read]


def _by_name(on: Sequence[str | Run]) -> dict[str, str | Run]:
    if not on:
        raise InputError("name one or more runs to predict from")
    given: dict[str, str | Run] = {}
    for number, run in enumerate(on, start=1):
        name = run if isinstance(run, str) else run.label or run.id or f"run {number}"
        given[name if given.get(name, run) == run else f"{name} ({number})"] = run
    return given


def _whole(run: str | Run) -> Run:
    return lookup.resolve(run, snippets=False) if isinstance(run, str) else run


def _header(name: str) -> Run:
    """A stored run is left without its forms, since few of them are wanted."""
    with Store() as store:
        run_id = lookup.stored_id(store, name)
        return next(replace(x.header, id=x.id) for x in store.runs() if x.id == run_id)


def _warnings(runs: Mapping[str, Run]) -> list[str]:
    found = []
    for name, run in runs.items():
        if run.host.emulated:
            found.append(f"{name} was measured under an emulator, so its figures say nothing about any CPU")
        if any(key.startswith("set ") for key in run.settings):
            found.append(f"{name} was measured with --set, so its figures may not hold for other operands")
    return found


def _model(target: Target, run: Run, wanted: Collection[str], is_stored: bool) -> CoreModel:
    if not is_stored or run.id is None:
        return CoreModel(target.name, run.forms, run.issue_width)
    with Store() as store:
        return CoreModel(target.name, store.forms(run.id, wanted, snippets=False), run.issue_width)


def _read(target: Target, source: Source | Unreadable) -> tuple[PredictedSnippet, Dataflow | None, int]:
    if isinstance(source, Unreadable):
        return PredictedSnippet(*source), None, InputError.exit_status
    try:
        block = with_no_branch_taken(read_block(target, source))
    except OpbenchError as error:
        return PredictedSnippet(source.name, str(error)), None, error.exit_status
    snippet = PredictedSnippet(source.name, None, block.bytes_per_pass, block.notes, instructions_of(block))
    return snippet, dataflow_of(target, block), 0


def _with_predictions(
    snippet: PredictedSnippet, dataflow: Dataflow | None, cores: Mapping[str, CoreModel]
) -> PredictedSnippet:
    predictions = (
        Prediction(name, Bound(reason=snippet.reason) if snippet.reason else predicted(dataflow, core))
        for name, core in cores.items()
    )
    return snippet._replace(predictions=tuple(predictions))
