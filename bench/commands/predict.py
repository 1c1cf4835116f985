"""Predict the cycles of your own code on CPUs that you have runs of. Runs nothing.

opbench predict kernel.c --on zen4.json --on icelake.json
opbench predict --asm "imul rax, rbx; add rax, rcx" --on latest --explain
opbench predict --blocks blocks.csv --on latest --json
"""

import argparse
from collections.abc import Mapping, Sequence

from opbench.bench.commands.options import input_options
from opbench.bench.commands.options.input_options import MOST_DETAILED
from opbench.bench.usercode.predicting import predict_code, predict_lines
from opbench.bench.usercode.verdict import NothingReadError
from opbench.results.records import snippet_records
from opbench.results.records.run import Run
from opbench.results.records.snippet_records import PredictedSnippet
from opbench.results.reports import prediction_report
from opbench.results.store import lookup


def configure(parser: argparse.ArgumentParser) -> None:
    input_options.add_inputs(parser)
    parser.add_argument(
        "--on", action="append", required=True, metavar="RUN", help=f"{lookup.RUN_HELP}; may be repeated"
    )
    input_options.add_explain(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(args: argparse.Namespace) -> int:
    request = args.inputs, input_options.reading(args), args.on, args.explain
    try:
        if args.json:
            runs, lines, warnings, verdict = predict_lines(*request)
            print(snippet_records.dump_predictions(runs, lines))
        else:
            runs, snippets, warnings, verdict = predict_code(*request)
            if len(snippets) > 1 or not snippets[0].reason:
                print(_report(runs, snippets, verdict.are_named, args.explain))
    except NothingReadError as error:
        return input_options.tell_unread(error)
    return input_options.tell(verdict, "predicted", warnings)


def _report(
    runs: Mapping[str, Run], snippets: Sequence[PredictedSnippet], are_named: bool, explains: bool
) -> str:
    is_detailed = explains or len(snippets) == 1 or (are_named and len(snippets) <= MOST_DETAILED)
    parts = [prediction_report.details(x) for x in snippets if is_detailed and not x.reason]
    if len(snippets) > 1 or len(runs) > 1:
        parts.append(prediction_report.side_by_side(runs, snippets, are_named))
    return "\n\n".join([*parts, prediction_report.about_runs(runs, snippets)])
