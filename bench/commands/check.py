"""Find where LLVM's scheduling model of a CPU disagrees with a measured run, and patch it.

Asks llvm-mca about each measured form, or reads the model from a checkout of LLVM. Stores the
predictions as a run, and ranks the disagreements.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from opbench.bench.commands.options import run_filter
from opbench.bench.commands.options.run_options import add_threshold, warn
from opbench.bench.llvm.answers import with_opcodes
from opbench.bench.llvm.check import check_run
from opbench.results.records.run import Run
from opbench.results.reports import check_report
from opbench.results.store.files import check_writable, write_atomically
from opbench.results.store.lookup import RUN_HELP, resolve
from opbench.results.store.store import Store, default_path
from opbench.targets import registry
from opbench.targets.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    model = parser.add_mutually_exclusive_group()
    model.add_argument(
        "--llvm-mca", metavar="PROGRAM", help="the llvm-mca to ask (default: the newest on PATH)"
    )
    model.add_argument("--llvm-source", metavar="DIR", help="read the model from the folder that holds llvm/")
    parser.add_argument(
        "--llvm-tblgen", metavar="PROGRAM", help="of that checkout's version (default: from PATH)"
    )
    parser.add_argument("--llvm-cpu", metavar="CPU", help="LLVM's name for the CPU (default: the run's core)")
    parser.add_argument("--patch", metavar="FILE", help="write a diff that mends the checkout's model")
    parser.add_argument(
        "--new-model", metavar="NAME", help="have --patch add a whole model of the run's CPU, such as Znver5"
    )
    parser.add_argument("--weigh", metavar="PROGRAM", help="rank by how often this ELF file has each form")
    for option, metavar, what in (
        ("--only", "GLOB", "these forms or mnemonics"),
        ("--extension", "NAME", "this extension"),
    ):
        parser.add_argument(
            option, action="append", default=[], metavar=metavar, help=f"only {what}; may be repeated"
        )
    parser.add_argument(
        "--clusters",
        action="store_true",
        help="group forms that measure alike, and show the scheduling classes whose members do not",
    )
    add_threshold(parser)
    parser.add_argument("--all", action="store_true", help="do not shorten long lists")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(status=None, unstable=False, figure=None)  # The filters of `show` that it lacks.


def execute(args: argparse.Namespace) -> int:
    if args.patch is not None:
        _check_destination(args.patch, args.run)
    run = resolve(args.run, snippets=False)
    run = with_opcodes(run, registry.load(run.host.target))  # --only takes an opcode too.
    check = check_run(
        run,
        args.threshold,
        forms=[form.form for form in run_filter.apply(run, args).forms],
        llvm_mca=args.llvm_mca,
        llvm_source=args.llvm_source,
        llvm_tblgen=args.llvm_tblgen,
        llvm_cpu=args.llvm_cpu,
        patch=args.patch is not None,
        new_model=args.new_model,
        weigh=args.weigh,
        keep=_stored,
    )
    patch = check.patch
    if patch:
        options = ("only", "extension")
        narrowing = [word for name in options for one in getattr(args, name) for word in (f"--{name}", one)]
        patch = replace(patch, file=args.patch if patch.diff else None, narrowing=narrowing)
        if patch.diff:
            write_atomically(args.patch, patch.diff)
    check = replace(check, patch=patch, with_clusters=args.clusters)
    for warning in check.warnings:
        warn(warning)
    print(
        json.dumps(check_report.to_json(check), indent=2)
        if args.json
        else check_report.to_text(check, args.all)
    )
    if patch and patch.new_model:
        return int(patch.after.agreeing < patch.before.agreeing)
    return int(bool(patch and patch.outcome.worse))


def _check_destination(patch: str, run: str) -> None:
    check_writable(patch)
    path = Path(patch)
    inputs = [one for one in (Path(run), default_path()) if one.exists()]
    if patch == "-" or path.suffix == ".td" or (path.exists() and any(map(path.samefile, inputs))):
        raise InputError(f"--patch: {patch} is no place for the diff; give a new file, such as model.patch")


def _stored(model: Run) -> Run:
    with Store() as store:
        return structs.replace(model, id=store.save_once(model)[0])
