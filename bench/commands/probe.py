"""Find the structure of this core by timing alone, and keep it in the store.

opbench probe
opbench probe "reorder buffer" L2
opbench probe forwarding --json

A probe that is named is printed with a plot of its curve.
"""

import argparse

from opbench.bench.commands.options import measure_options
from opbench.bench.commands.options.run_options import warn, warn_if_emulated
from opbench.bench.probe import table
from opbench.bench.probe.stored import keep
from opbench.bench.probe.survey import survey
from opbench.results.records import run_json
from opbench.results.records.run import Run
from opbench.results.records.text import counted, run_title
from opbench.results.reports import structure_report
from opbench.results.reports.terminal import Style, listing, paragraph
from opbench.results.store.store import Store


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="a probe or a group, or some words of one (default: all)"
    )
    parser.add_argument("--list", action="store_true", help="print the names, and run nothing")
    measure_options.add_timing_options(parser, has_clock=False)
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(args: argparse.Namespace) -> int:
    names = table.named(args.names)
    if args.list:
        _list(table.probes_for(names))
        return 0
    run = survey(names, args.cpu, args.precision)
    try:
        if run.structure:
            with Store() as store:
                run = keep(store, run)
    finally:  # A store that is full or read-only must not cost the results too.
        _print(run, names, args.json)
    warn_if_emulated(run, "this run")
    if run.id:
        stable = sum(value.stable for value in run.structure)
        warn(f"stored in run {run.id}: {counted(len(run.structure), 'value')}, {stable} of them stable")
    if run.partial:
        raise KeyboardInterrupt
    return 0


def _list(probes: list[table.Probe]) -> None:
    for group in dict.fromkeys(probe.group for probe in probes):
        print(paragraph(group, style=Style.STRONG))
        print(listing([name for probe in probes if probe.group == group for name in probe.names], "  "))


def _print(run: Run, names: list[str], as_json: bool) -> None:
    if as_json:
        print(run_json.dumps(run), flush=True)
    elif run.structure:
        blocks = (
            paragraph(run_title(run), style=Style.STRONG),
            *structure_report.sections(run.structure, names),
        )
        print("\n\n".join(filter(None, blocks)), flush=True)
