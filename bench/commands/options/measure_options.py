"""The options and the output that the measuring commands share."""

import argparse
import signal
import sys

from opbench.bench.commands.options.run_options import warn, warn_if_emulated
from opbench.bench.engine.clock import AUTO, CALIBRATED, CLOCKS
from opbench.bench.engine.program import PRECISIONS
from opbench.bench.sweep.options import Options
from opbench.results.records import run_json
from opbench.results.records.run import Run, without_snippets

INTERRUPTED = 128 + signal.SIGINT
_NOISY_SHARE = 0.2


def add_timing_options(parser: argparse.ArgumentParser, has_clock: bool = True) -> None:
    parser.add_argument("--cpu", type=int, metavar="N", help="measure on this CPU only")
    parser.add_argument(
        "--precision", choices=PRECISIONS, default="normal", help="trade time for spread (default: normal)"
    )
    parser.set_defaults(clock=CALIBRATED)
    if has_clock:
        parser.add_argument(
            "--clock",
            choices=CLOCKS,
            default=AUTO,
            help="auto, the default, takes a cycle counter if there is one and it proves right",
        )


def add_sweep_filters(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--extension",
        action="append",
        default=[],
        metavar="NAME",
        help="only these extensions, as in avx2,fma; may be repeated",
    )
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="GLOB",
        help="only these forms or mnemonics; may be repeated",
    )


def extensions_of(args: argparse.Namespace) -> list[str]:
    return [name.strip() for names in args.extension for name in names.split(",")]


def timing_options(args: argparse.Namespace) -> Options:
    return Options(cpu=args.cpu, precision=args.precision, clock=args.clock)


def add_output_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pairs", action="store_true", help="print every figure, however many the forms")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--no-snippets", action="store_true", help="leave the code behind each figure out of the JSON"
    )


def print_run(
    run: Run, args: argparse.Namespace, show_snippets: bool = False, for_ports: bool = False
) -> None:
    shown = without_snippets(run) if args.no_snippets else run
    if args.json:
        sys.stdout.writelines(run_json.pieces(shown))
        print()
    else:
        from opbench.results.reports.table import render

        print(render(shown, show_snippets, args.pairs, for_ports))
    sys.stdout.flush()  # The warnings come after the results, also where both go to one file.
    warn_about(run)


def warn_about(run: Run) -> None:
    warn_if_emulated(run, "this run")
    stable = [figure.stable for form in run.forms for figure in (*form.latency, *form.throughput)]
    if stable.count(False) > _NOISY_SHARE * len(stable) and not run.host.emulated:
        warn(f"{stable.count(False)} of {len(stable)} figures are unstable; `opbench doctor` may tell why")
    if run.partial:
        warn("interrupted: this run is partial")
