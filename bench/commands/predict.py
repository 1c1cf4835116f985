"""Predict the cycles of your own code on CPUs that you have runs of. Runs nothing.

opbench predict kernel.c --on zen4.json --on icelake.json
opbench predict --asm "imul rax, rbx; add rax, rcx" --on latest
opbench predict --blocks blocks.csv --on latest --json
"""

import argparse
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from opbench.bench.commands.options import input_options
from opbench.bench.commands.options.input_options import MOST_DETAILED
from opbench.bench.commands.options.run_options import warn, warn_if_emulated
from opbench.bench.usercode.dataflow import dataflow_of, instructions_of
from opbench.results.analysis.bounds import predicted
from opbench.results.analysis.core_model import CoreModel, forms_needed
from opbench.results.records import snippet_records
from opbench.results.records.run import Run
from opbench.results.records.snippet_records import Bound, Dataflow, PredictedSnippet, Prediction
from opbench.results.reports import prediction_report
from opbench.results.store import lookup
from opbench.results.store.store import Store
from opbench.snippets.blocks.straighten import read_block, with_no_branch_taken
from opbench.snippets.sources.source import Source, Unreadable
from opbench.targets import registry
from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.target import Target


def configure(parser: argparse.ArgumentParser) -> None:
    input_options.add_inputs(parser)
    parser.add_argument(
        "--on", action="append", required=True, metavar="RUN", help=f"{lookup.RUN_HELP}; may be repeated"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(args: argparse.Namespace) -> int:
    runs = {name: _header(name) for name in dict.fromkeys(args.on)}
    if len(targets := {registry.canonical_name(run.host.target) for run in runs.values()}) > 1:
        raise InputError(f"the runs are of {' and '.join(sorted(targets))}, and code is for only one ISA")
    for name, run in runs.items():
        warn_if_emulated(run, name)
    target = registry.load(*targets)
    if not (gathered := input_options.gather(target, args)):
        return InputError.exit_status
    read = [_read(target, item.source) for item in gathered]
    wanted = forms_needed(target.name, (x.form for snippet, _, _ in read for x in snippet.instructions))
    cores = {name: _model(target, name, run, wanted) for name, run in runs.items()}
    snippets = [_with_predictions(snippet, dataflow, cores) for snippet, dataflow, _ in read]
    if args.json:
        print(snippet_records.dump_predictions(runs, snippets))
    elif len(snippets) > 1 or not snippets[0].reason:
        print(_report(runs, snippets, all(item.is_named for item in gathered)))
    return input_options.tell_failures(gathered, [(x.reason, status) for x, _, status in read], "predicted")


def _header(name: str) -> Run:
    """A stored run is left without its forms, since few of them are wanted."""
    if lookup.is_file(name):
        return lookup.resolve(name, snippets=False)
    with Store() as store:
        run_id = lookup.stored_id(store, name)
        return next(replace(x.header, id=x.id) for x in store.runs() if x.id == run_id)


def _model(target: Target, name: str, run: Run, wanted: Collection[str]) -> CoreModel:
    if any(key.startswith("set ") for key in run.settings):
        warn(f"{name} was measured with --set, so its figures may not hold for other operands")
    if run.id is None or lookup.is_file(name):
        return CoreModel(target.name, run.forms, run.issue_width)
    with Store() as store:
        return CoreModel(target.name, store.forms(run.id, wanted), run.issue_width)


def _read(target: Target, source: Source | Unreadable) -> tuple[PredictedSnippet, Dataflow | None, int]:
    """The last is the exit status that it calls for."""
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


def _report(runs: Mapping[str, Run], snippets: Sequence[PredictedSnippet], are_named: bool) -> str:
    is_detailed = len(snippets) == 1 or (are_named and len(snippets) <= MOST_DETAILED)
    parts = [prediction_report.details(x) for x in snippets if is_detailed and not x.reason]
    if len(snippets) > 1 or len(runs) > 1:
        parts.append(prediction_report.side_by_side(runs, snippets, are_named))
    return "\n\n".join([*parts, prediction_report.about_runs(runs, snippets)])
