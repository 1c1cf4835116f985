"""Find where LLVM's scheduling model of a CPU disagrees with a measured run, and patch it.

Asks llvm-mca about each measured form, or reads the model from a checkout of LLVM. Stores the
predictions as a run, and ranks the disagreements.
"""

import argparse
import hashlib
import json
from dataclasses import replace
from pathlib import Path

from opbench.bench.commands.options import run_filter
from opbench.bench.commands.options.run_options import add_threshold, warn, warn_if_emulated
from opbench.bench.llvm import answers
from opbench.bench.llvm.checkout import find_tblgen, open_checkout
from opbench.bench.llvm.mca import LlvmMca
from opbench.bench.llvm.patch.proof import make_patch, require_git
from opbench.bench.llvm.source_model import SourceModel
from opbench.bench.llvm.tools import newest_tool, require_tool, tool_beside
from opbench.bench.llvm.usage import count_forms
from opbench.results.analysis.findings import Findings, findings_of
from opbench.results.analysis.port_names import PortNames
from opbench.results.analysis.predictions import PATCHED, SOURCE_EDITION, model_run, with_executed_uops
from opbench.results.records.run import Origin, Run, Status
from opbench.results.reports import check_report
from opbench.results.reports.patch_report import PatchReport
from opbench.results.store.files import check_writable, write_atomically
from opbench.results.store.lookup import RUN_HELP, resolve
from opbench.results.store.store import Store, default_path
from opbench.targets import registry
from opbench.targets.errors import InputError
from opbench.targets.llvm_cpus import is_generic, llvm_cpu_of
from opbench.targets.target import Target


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
    if args.llvm_source is None and (args.patch is not None or args.llvm_tblgen is not None):
        raise InputError("--patch and --llvm-tblgen need --llvm-source, with the folder of LLVM's source")
    if args.patch is not None:
        _check_destination(args.patch, args.run)
    run = resolve(args.run, snippets=False)
    if run.origin is Origin.MODEL:
        raise InputError(f"{args.run} holds a model's predictions; `opbench compare` compares two models")
    target = registry.load(run.host.target)
    run = answers.with_opcodes(run, target)
    chosen = run_filter.apply(run, args)
    if not any(form.status is Status.MEASURED for form in chosen.forms):
        raise InputError("the run has no measured form to check")
    cpu = _cpu(run, args)
    usage = None if args.weigh is None else count_forms(args.weigh, target)
    check = (
        _ask_mca(chosen, target, cpu, args)
        if args.llvm_source is None
        else _read_source(run, target, cpu, args)
    )
    check = replace(check, usage=usage, with_clusters=args.clusters)
    print(
        json.dumps(check_report.to_json(check), indent=2)
        if args.json
        else check_report.to_text(check, args.all)
    )
    return int(bool(check.patch and check.patch.outcome.worse))


def _check_destination(patch: str, run: str) -> None:
    check_writable(patch)
    path = Path(patch)
    inputs = [one for one in (Path(run), default_path()) if one.exists()]
    if patch == "-" or path.suffix == ".td" or (path.exists() and any(map(path.samefile, inputs))):
        raise InputError(f"--patch: {patch} is no place for the diff; give a new file, such as model.patch")
    require_git()


def _cpu(run: Run, args: argparse.Namespace) -> str:
    """LLVM's name for it. A doubt is worth a warning, and stops a patch."""
    host, doubt = run.host, None
    if host.emulated and args.patch is not None:
        raise InputError(f"{args.run} was measured under an emulator, so no model can be patched from it")
    warn_if_emulated(run, args.run)
    if not host.core or is_generic(host.core):
        doubt = f"the run's core, {host.core!r}, is no particular CPU; name LLVM's model with --llvm-cpu"
    elif host.details.get("core_is_guess") == "yes":
        doubt = (
            f"the run's core, {host.core!r}, is a guess: the nearest known one to {host.cpu!r}. "
            "The wrong model may be blamed, so name LLVM's with --llvm-cpu"
        )
    if doubt and not args.llvm_cpu:
        _warn_or_refuse(doubt, args)
    return str(args.llvm_cpu or llvm_cpu_of(host.core or "generic"))


def _warn_or_refuse(doubt: str, args: argparse.Namespace) -> None:
    if args.patch is not None:
        raise InputError(doubt)
    warn(doubt)


def _stored(model: Run) -> Run:
    with Store() as store:
        return replace(model, id=store.save_once(model)[0])


def _ask_mca(run: Run, target: Target, cpu: str, args: argparse.Namespace) -> check_report.Check:
    mca = LlvmMca(require_tool("llvm-mca", args.llvm_mca, newest_tool), target.dialect, cpu)
    version = mca.version()
    predictions, commands = answers.from_mca(mca, target, run)
    executed = with_executed_uops(run, predictions)
    model = _stored(model_run(run, predictions, version, cpu))
    findings = findings_of(model, executed or run, predictions, args.threshold)
    return check_report.Check(findings, counts_executed=executed is not None, commands=commands)


def _read_source(run: Run, target: Target, cpu: str, args: argparse.Namespace) -> check_report.Check:
    """It predicts the whole run however that is narrowed, as a patch must make none of it worse."""
    checkout = open_checkout(args.llvm_source, target.name)
    source = SourceModel(find_tblgen(checkout, args.llvm_tblgen), checkout, cpu)
    processor = source.processor
    if processor.lender:
        _warn_or_refuse(
            f"{cpu} has no model of its own, and borrows {processor.model} from {processor.lender}. Give "
            f"it a copy of that model first; or, to patch it for both, add --llvm-cpu {processor.lender}",
            args,
        )
    mc = tool_beside(source.program, "llvm-mc")
    if not mc:
        warn("llvm-mc is not on PATH, so renamed opcodes are left out, and variants take their defaults")
    placed, predictions = answers.from_source(source, mc, target, run)
    executed = with_executed_uops(run, predictions)
    run = executed or run
    chosen = run_filter.apply(run, args)
    ports = PortNames(run.forms, predictions, source.schedule.resources.units)
    model = _stored(model_run(run, predictions, checkout.version, cpu, SOURCE_EDITION))
    findings = findings_of(model, chosen, predictions, args.threshold, ports)
    check = check_report.Check(findings, counts_executed=executed is not None)
    if args.patch is None:
        return check
    patch = make_patch(source, run.forms, placed, predictions, ports, findings.forms, args.threshold)
    after: Findings = findings
    if patch.diff:
        write_atomically(args.patch, patch.diff)
        edition = SOURCE_EDITION + PATCHED + hashlib.sha256(patch.diff).hexdigest()[:6]
        model = _stored(model_run(run, patch.predictions, checkout.version, cpu, edition))
        after = findings_of(model, chosen, patch.predictions, args.threshold)
    report = PatchReport(
        file=args.patch if patch.diff else None,
        outcome=patch.outcome,
        before=findings.agreement,
        after=after.agreement,
        patched=model,
        measured=run,
        backend=checkout.backend.name,
        sharers=processor.sharers,
        narrowing=[
            word
            for name in ("only", "extension")
            for one in getattr(args, name)
            for word in (f"--{name}", one)
        ],
    )
    return replace(check, patch=report)
