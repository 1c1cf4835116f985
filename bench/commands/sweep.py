"""Measure every instruction that this CPU runs, and keep the run in the store.

opbench sweep --label before-update
opbench sweep --extension avx2,fma --only 'vp*' --json > run.json
"""

import argparse
import time
from collections import Counter

from opbench.bench.commands.options import measure_options
from opbench.bench.commands.options.run_options import warn
from opbench.bench.sweep.sweeper import resume_sweep, start_sweep
from opbench.results.records.run import Status


def configure(parser: argparse.ArgumentParser) -> None:
    measure_options.add_sweep_filters(parser)
    parser.add_argument("--label", help="a name to find the run by")
    parser.add_argument(
        "--resume",
        nargs="?",
        const="",
        metavar="RUN",
        help="measure the rest of a stopped sweep, as it was begun (default: the newest)",
    )
    measure_options.add_timing_options(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(args: argparse.Namespace) -> int:
    started = time.monotonic()
    options, extensions = measure_options.timing_options(args), measure_options.extensions_of(args)
    if args.resume is None:
        run = start_sweep(options, extensions, args.only, args.label)
    else:
        run = resume_sweep(options, args.resume, extensions, args.only, args.label)
    measure_options.print_run(run, args.json)
    counts = Counter(form.status for form in run.forms)
    summary = ", ".join(f"{counts[status]:,} {status}" for status in Status)
    advice = "; `opbench sweep --resume` measures the rest" if run.partial else ""
    warn(f"stored as run {run.id}: {summary}, in {time.monotonic() - started:.0f} s{advice}")
    return measure_options.INTERRUPTED if run.partial else 0
