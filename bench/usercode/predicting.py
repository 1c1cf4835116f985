"""The work of `opbench predict`: inputs and runs in, predictions out. It runs and prints nothing."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from opbench.bench.usercode.dataflow import dataflow_of, instructions_of
from opbench.bench.usercode.inputs import Gathered, Input, Reading
from opbench.bench.usercode.shares import in_shares
from opbench.bench.usercode.verdict import Verdict, gather_some, verdict_on
from opbench.results.analysis.bounds import Detail, predicted
from opbench.results.analysis.core_model import CoreModel, forms_needed
from opbench.results.records.dataflow import Dataflow
from opbench.results.records.identity import has_usual_operands, identity
from opbench.results.records.run import PORTS_FOUND, Origin, Run
from opbench.results.records.snippet_records import Bound, PredictedSnippet, Prediction, prediction_line
from opbench.results.store import lookup
from opbench.results.store.store import Store
from opbench.snippets.blocks.straighten import read_block, with_no_branch_taken
from opbench.snippets.sources.source import Source, Unreadable
from opbench.targets import registry
from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.target import Target

_Kept = TypeVar("_Kept")


class PredictedCode(NamedTuple, Generic[_Kept]):
    runs: dict[str, Run]
    """By the names that the predictions have. A stored run is there without its forms."""
    snippets: list[_Kept]
    warnings: list[str]
    verdict: Verdict


class _Figures(NamedTuple):
    run: Run
    """Without its forms, if it is stored: few of them are wanted."""
    stored_id: str | None
    borrows_ports: bool = False


def predict_code(
    inputs: Sequence[Input], reading: Reading, on: Sequence[str | Run], explains: bool = False
) -> PredictedCode[PredictedSnippet]:
    """`on` has runs, or what names them. Raises InputError if nothing at all can be read."""
    return _predict(
        inputs, reading, on, explains, lambda snippet: snippet, list[tuple[PredictedSnippet, str | None, int]]
    )


def predict_lines(
    inputs: Sequence[Input], reading: Reading, on: Sequence[str | Run], explains: bool = False
) -> PredictedCode[str]:
    """The same with each snippet as its line of JSON, which the cores then make too."""
    return _predict(inputs, reading, on, explains, prediction_line, list[tuple[str, str | None, int]])


def _predict(
    inputs: Sequence[Input],
    reading: Reading,
    on: Sequence[str | Run],
    explains: bool,
    keep: Callable[[PredictedSnippet], _Kept],
    kind: type[list[tuple[_Kept, str | None, int]]],
) -> PredictedCode[_Kept]:
    warnings: list[str] = []
    figures = {name: _figures(name, run, warnings) for name, run in _by_name(on).items()}
    runs = {name: x.run for name, x in figures.items()}
    if len(targets := {registry.canonical_name(run.host.target) for run in runs.values()}) > 1:
        raise InputError(f"the runs are of {' and '.join(sorted(targets))}, and code is for only one ISA")
    target = registry.load(*targets)
    gathered = gather_some(target, inputs, reading)

    def work(items: Sequence[Gathered]) -> list[tuple[_Kept, str | None, int]]:
        return [(keep(x), x.reason, status) for x, status in _predicted(target, figures, explains, items)]

    found = in_shares(work, gathered, kind)
    verdict = verdict_on(gathered, [x[1:] for x in found])
    return PredictedCode(runs, [x[0] for x in found], warnings + _warnings(runs), verdict)


def _predicted(
    target: Target, figures: Mapping[str, _Figures], explains: bool, items: Sequence[Gathered]
) -> Iterator[tuple[PredictedSnippet, int]]:
    """Each with the exit status that it calls for."""
    read = [_read(target, item.source) for item in items]
    wanted = forms_needed(target.name, {x.form for snippet, _, _ in read for x in snippet.instructions})
    cores = [(name, _model(target, own, wanted)) for name, own in figures.items()]
    for (snippet, dataflow, status), item in zip(read, items, strict=True):
        detail = Detail.SHARES if explains else Detail.ADVICE if item.is_named else Detail.LIMITS
        snippet.predictions = tuple(
            [
                Prediction(
                    name,
                    Bound(reason=snippet.reason) if snippet.reason else predicted(dataflow, core, detail),
                )
                for name, core in cores
            ]
        )
        yield snippet, status


def _by_name(on: Sequence[str | Run]) -> dict[str, str | Run]:
    if not on:
        raise InputError("name one or more runs to predict from")
    given: dict[str, str | Run] = {}
    for number, run in enumerate(on, start=1):
        name = run if isinstance(run, str) else run.label or run.id or f"run {number}"
        given[name if given.get(name, run) == run else f"{name} ({number})"] = run
    return given


def _figures(name: str, run: str | Run, warnings: list[str]) -> _Figures:
    """A stored sweep that has no ports or no probe gets the newest of its CPU, as `run` does."""
    if not isinstance(run, str) or lookup.is_file(run):
        return _Figures(lookup.resolve(run, snippets=False) if isinstance(run, str) else run, None)
    with Store() as store:
        run_id = lookup.stored_id(store, run)
        headers = [x.header for x in store.runs()]
    own = next(x for x in headers if x.id == run_id)
    alike = [x for x in reversed(headers) if own.origin is Origin.MEASURED and identity(x) == identity(own)]
    if probed := next((x for x in alike if x.structure and not own.structure), None):
        warnings.append(f"{name} has no probe, so that of run {probed.id} is used")
        own = replace(own, structure=probed.structure)
    ported = next(
        (x for x in alike if PORTS_FOUND in x.settings and not own.issue_width and has_usual_operands(own)),
        None,
    )
    if ported:
        warnings.append(f"{name} has no ports, so the newest of its CPU are used")
        own = replace(own, issue_width=ported.issue_width)
    return _Figures(own, run_id, bool(ported))


def _warnings(runs: Mapping[str, Run]) -> list[str]:
    found = []
    for name, run in runs.items():
        if run.host.emulated:
            found.append(f"{name} was measured under an emulator, so its figures say nothing about any CPU")
        if any(key.startswith("set ") for key in run.settings):
            found.append(f"{name} was measured with --set, so its figures may not hold for other operands")
    return found


def _model(target: Target, figures: _Figures, wanted: Collection[str]) -> CoreModel:
    run, forms = figures.run, figures.run.forms
    if figures.stored_id:
        with Store() as store:
            forms = store.forms(figures.stored_id, wanted, snippets=False)
            if figures.borrows_ports:
                from opbench.bench.ports.stored import StoredPorts, ports_from  # It loads the engine.

                found = StoredPorts(store, run.host).forms(wanted)
                forms = tuple(ports_from(found[x.form][1], x) if x.form in found else x for x in forms)
    return CoreModel(target.name, forms, run.issue_width, run.structure)


def _read(target: Target, source: Source | Unreadable) -> tuple[PredictedSnippet, Dataflow | None, int]:
    if isinstance(source, Unreadable):
        return PredictedSnippet(*source), None, InputError.exit_status
    try:
        block = with_no_branch_taken(read_block(target, source))
    except OpbenchError as error:
        return PredictedSnippet(source.name, str(error)), None, error.exit_status
    snippet = PredictedSnippet(source.name, None, block.bytes_per_pass, block.notes, instructions_of(block))
    return snippet, dataflow_of(target, block), 0
