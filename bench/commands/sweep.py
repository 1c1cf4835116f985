"""Measure every instruction that this CPU runs, and keep the run in the store.

opbench sweep --label before-update
opbench sweep --extension avx2,fma --only 'vp*' --json > run.json
"""

import argparse
import math
import sys
import time
from collections import Counter
from dataclasses import replace

from opbench.bench.commands.options import measure_options
from opbench.bench.commands.options.run_options import warn
from opbench.bench.engine.stopwatch import Phase
from opbench.bench.sweep.options import MAX_SECONDS
from opbench.bench.sweep.sweeper import Swept, resume_sweep, start_sweep
from opbench.results.records.run import Status
from opbench.results.reports.terminal import table
from opbench.results.reports.text import counted, printable, run_title

_MOST_PRINTED = 200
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
    if args.json or len(run.forms) <= _MOST_PRINTED:
        measure_options.print_run(run, args)
    else:
        print(
            printable(run_title(run)),
            f"`opbench show {run.id} WHAT` prints the figures of some forms.",
            sep="\n",
        )
        measure_options.warn_about(run)
    sys.stdout.flush()
    ended = time.monotonic()
    if args.timings:
        print(_timings({**swept.seconds, Phase.PRINTING: ended - measured}, swept.cores), file=sys.stderr)
    counts = Counter(form.status for form in run.forms)
    summary = ", ".join(f"{counts[status]:,} {status}" for status in Status)
    warn(f"stored as run {run.id}: {summary}, in {ended - started:.0f} s")
    warn(_last_line(swept))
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


def _last_line(swept: Swept) -> str:
    run = swept.run
    figures = [figure.stable for form in run.forms for figure in (*form.latency, *form.throughput)]
    # Rounded down, so that 100% means all.
    share = math.floor(1000 * sum(figures) / len(figures)) / 10 if figures else 0
    line = f"{share:g}% of {counted(len(figures), 'figure')} are stable"
    if run.quiet_share is not None and not run.host.emulated:
        line += f", on a host that was quiet {run.quiet_share:.1%} of the time"
    if run.partial:
        return f"{line}; `opbench sweep --resume {run.id}` measures the other forms"
    if swept.disturbed or swept.was_interrupted:
        return f"{line}; `opbench sweep --resume {run.id}` retakes those that met a neighbour"
    return line if all(figures) else f"{line}; `opbench show {run.id} --unstable` says why the rest are not"
