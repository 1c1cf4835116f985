"""Write a run in another tool's format.

llvm-exegesis analyses one kind of figure at a time, so that format holds latencies
unless --figure throughput is given.
"""

import argparse
import importlib
import os
import sys

from opbench.bench.commands.options import run_filter
from opbench.bench.commands.options.run_options import warn, warn_if_emulated
from opbench.results.records import run_json
from opbench.results.records.run import Run
from opbench.results.store.files import check_writable, write_atomically
from opbench.results.store.lookup import RUN_HELP, resolve
from opbench.results.store.store import default_path
from opbench.targets.errors import InputError
from opbench.targets.naming import WHAT_HELP

# The module of results/formats, and its function, that write each format from nothing but a run.
_WRITERS = {
    "csv": ("csv_table", "write"),
    "markdown": ("markdown", "write"),
    "pyperf": ("pyperf_suite", "write"),
    "osaca": ("osaca", "write"),
    "bencher": ("bencher", "write"),
    "bencher-v1": ("bencher", "write_v1"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    parser.add_argument("what", nargs="*", metavar="WHAT", help=WHAT_HELP)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--format", choices=("json", *_WRITERS, "exegesis"), type=str.lower, help="default: json"
    )
    choice.add_argument("--json", action="store_true", help="the same as --format json")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        default="-",
        help="gzip if it ends in .gz (default: standard output)",
    )
    parser.add_argument("--no-snippets", action="store_true", help="leave out the code behind each figure")
    run_filter.configure(parser)
    parser.add_argument(
        "--llvm-mc",
        metavar="PROGRAM",
        help="for exegesis: the llvm-mc that names the opcodes (default: from PATH)",
    )
    parser.add_argument("--llvm-cpu", metavar="CPU", help="for exegesis: LLVM's name for the run's core")


def execute(args: argparse.Namespace) -> int:
    if args.format == "osaca" and args.figure:
        raise InputError("OSACA needs both a latency and a throughput for each form, so leave out --figure")
    if args.output != "-":
        check_writable(args.output)
        if default_path().exists() and os.path.exists(args.output) and default_path().samefile(args.output):
            raise InputError(f"{args.output}: is the store, which an export would overwrite")
    run = run_filter.apply(resolve(args.run, snippets=not args.no_snippets), args, args.what)
    warn_if_emulated(run, args.run)
    if args.format == "exegesis":
        text = _exegesis(run, args)
    elif args.format in _WRITERS:
        module, function = _WRITERS[args.format]
        text = getattr(importlib.import_module(f"opbench.results.formats.{module}"), function)(run)
    else:
        text = run_json.dumps(run) + "\n"
    if args.output == "-":
        sys.stdout.buffer.write(text.encode())
    else:
        write_atomically(args.output, text)
    return 0


def _exegesis(run: Run, args: argparse.Namespace) -> str:
    from opbench.bench.llvm import mc
    from opbench.bench.llvm.tools import find_tool, require_tool
    from opbench.results.formats import exegesis_export
    from opbench.targets import registry
    from opbench.targets.llvm_cpus import llvm_cpu_of

    target = registry.load(run.host.target)
    cpu = args.llvm_cpu or run.host.details.get("llvm_cpu") or llvm_cpu_of(run.host.core)
    if args.llvm_mc or find_tool("llvm-mc"):
        instructions = mc.from_llvm_mc(require_tool("llvm-mc", args.llvm_mc), target, cpu, run.forms)
    else:
        warn("llvm-mc is not on PATH, so the opcodes and operands may not suit your version of llvm-exegesis")
        instructions = mc.from_model(target, run.forms)
    return exegesis_export.write(run, target, cpu, instructions, args.figure or "latency")
