"""Measure every instruction that this CPU runs, and keep the run in the store.

opbench sweep --label before-update
opbench sweep --extension avx2,fma --only 'vp*' --json > run.json
opbench sweep --resume --max-time 120
"""

import argparse
import math
import shlex
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from itertools import takewhile

from opbench.bench.commands.options import measure_options
from opbench.bench.engine.stopwatch import Phase
from opbench.bench.sweep.options import MAX_SECONDS
from opbench.bench.sweep.sweeper import Swept, resume_sweep, start_sweep
from opbench.results.records.identity import identity
from opbench.results.records.run import Origin, Run, Status
from opbench.results.records.text import counted, run_title
from opbench.results.reports.terminal import Style, labelled, paint, paragraph, table
from opbench.results.store.store import RunSummary, Store

_MOST_PRINTED = 100
"""A table of more forms than this would only scroll past."""
_SERIAL = (Phase.STARTING, Phase.SAVING, Phase.PRINTING)


def configure(parser: argparse.ArgumentParser) -> None:
    measure_options.add_sweep_filters(parser)
    parser.add_argument("--label", help="a name to find the run by")
    parser.add_argument(
        "--resume",
        nargs="?",
        const="",
        metavar="RUN",
        help="measure what a sweep lacks, and its unstable figures again (default: the newest)",
    )
    parser.add_argument(
        "--max-time",
        type=_seconds,
        default=MAX_SECONDS,
        metavar="SECONDS",
        help=f"stop waiting for quiet and retaking figures after this long (default: {MAX_SECONDS:g})",
    )
    measure_options.add_timing_options(parser)
    parser.add_argument("--timings", action="store_true", help="say where the time went")
    measure_options.add_output_options(parser)


def _seconds(text: str) -> float:
    try:
        seconds = float(text.removesuffix("s"))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number of seconds, found {text!r}")
    return seconds


def execute(args: argparse.Namespace) -> int:
    started = time.monotonic()
    options = replace(measure_options.timing_options(args), max_seconds=args.max_time)
    extensions = measure_options.extensions_of(args)
    if args.resume is None:
        swept = start_sweep(options, extensions, args.only, args.label)
    else:
        swept = resume_sweep(options, args.resume, extensions, args.only, args.label)
    run, measured = swept.run, time.monotonic()
    if args.json or args.pairs or len(run.forms) <= _MOST_PRINTED:
        with Store() as store:
            measure_options.print_run(
                store.load(run.id or "") if args.json and not args.no_snippets else run, args
            )
    else:
        print(paragraph(run_title(run), style=Style.STRONG), flush=True)
        measure_options.warn_about(run)
    ended = time.monotonic()
    if args.timings:
        with redirect_stdout(sys.stderr):
            print("", _timings({**swept.seconds, Phase.PRINTING: ended - measured}, swept.cores), sep="\n")
    # With --json, standard output holds nothing else.
    with Store() as store, redirect_stdout(sys.stderr if args.json else sys.stdout):
        print("", _summary(swept, ended - started), "", _next_steps(swept, store.runs()), sep="\n")
    return measure_options.INTERRUPTED if swept.was_interrupted else 0


def _timings(seconds: dict[Phase, float], cores: int) -> str:
    total = sum(seconds.values())
    rows = (
        [
            phase.value,
            f"{seconds.get(phase, 0):.2f}",
            f"{seconds.get(phase, 0) / total:.0%}",
            "one" if phase in _SERIAL else "each",
        ]
        for phase in Phase
    )
    note = f"Seconds are added up over {counted(cores, 'core')}."
    return f"{table(rows, ('phase', 'seconds', 'share', 'core'), 'lrrl')}\n{note}"


def _summary(swept: Swept, seconds: float) -> str:
    run = swept.run
    counts = Counter(form.status for form in run.forms)
    figures = _stabilities(run)
    # Rounded down, so that 100% means all.
    share = math.floor(1000 * sum(figures) / len(figures)) / 10 if figures else 0
    time_taken = f"{seconds:.0f} s"
    if run.quiet_share is not None and not run.host.emulated:
        time_taken += f", on a host that was quiet {run.quiet_share:.1%} of the time"
    facts = {
        "forms": ", ".join(f"{counts[status]:,} {status}" for status in Status),
        "figures": f"{share:g}% of {len(figures):,} are stable" if figures else "none",
        "time": time_taken,
    }
    lines = (paragraph(text, f"  {name:9}") for name, text in facts.items())
    return "\n".join([paint(f"Stored as run {run.id}", Style.STRONG), *lines])


def _stabilities(run: Run) -> list[bool]:
    return [figure.stable for form in run.forms for figure in (*form.latency, *form.throughput)]


def _next_steps(swept: Swept, stored: Sequence[RunSummary]) -> str:
    run, steps = swept.run, {}
    if run.partial:
        steps[f"sweep --resume {run.id}"] = "measure the other forms"
    elif swept.disturbed or swept.was_interrupted:
        steps[f"sweep --resume {run.id}"] = "retake figures that met a neighbour"
    if measured := [form for form in run.forms if form.status is Status.MEASURED and form.latency]:
        steps[f"show {run.id} {shlex.quote(measured[0].form.split()[0])}"] = "print an instruction's figures"
    if not all(_stabilities(run)):
        steps[f"show {run.id} --unstable"] = "see why some figures are unstable"
    if any(form.status is Status.FAILED for form in run.forms):
        steps[f"show {run.id} --status failed"] = "see why some forms failed"
    before = takewhile(lambda other: other.id != run.id, stored)
    if alike := [x.id for x in before if _is_same_sweep(x.header, run)]:
        steps[f"compare {alike[-1]} {run.id}"] = "see what changed since the sweep before"
    steps["dashboard -o site"] = "browse the runs in a web page"
    commands = {f"  opbench {step}": purpose for step, purpose in steps.items()}
    column = max(map(len, commands)) + 2
    lines = (labelled(command, Style.COMMAND, purpose, column) for command, purpose in commands.items())
    return "\n".join([paint("Next:", Style.STRONG), *lines])


def _is_same_sweep(other: Run, run: Run) -> bool:
    is_whole = other.origin is Origin.MEASURED and not (other.partial or run.partial)
    return is_whole and identity(other) == identity(run) and other.settings == run.settings
