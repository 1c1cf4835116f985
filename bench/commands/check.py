"""Find where LLVM's scheduling model of a CPU disagrees with a measured run.

Asks llvm-mca about each measured form, stores its predictions as a run, and ranks the disagreements.
"""

import argparse
import json
from dataclasses import replace

from opbench.bench.commands.options.run_options import add_threshold, warn, warn_if_emulated
from opbench.bench.llvm.mca import Answers, LlvmMca
from opbench.bench.llvm.tools import require_tool
from opbench.results.analysis import clusters
from opbench.results.analysis.agreement import agreement
from opbench.results.analysis.comparison import compare
from opbench.results.analysis.predictions import model_run
from opbench.results.records.run import Origin, Run, Status
from opbench.results.reports import check_report
from opbench.results.store.lookup import RUN_HELP, resolve
from opbench.results.store.store import Store
from opbench.targets import registry
from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.llvm_cpus import is_generic, llvm_cpu_of


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    parser.add_argument("--llvm-mca", metavar="PROGRAM", help="the llvm-mca to ask (default: from PATH)")
    parser.add_argument("--llvm-cpu", metavar="CPU", help="LLVM's name for the CPU (default: the run's core)")
    parser.add_argument(
        "--clusters",
        action="store_true",
        help="group forms that measure alike, and show the scheduling classes whose members do not",
    )
    add_threshold(parser)
    parser.add_argument("--all", action="store_true", help="do not shorten long lists")
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(args: argparse.Namespace) -> int:
    program = require_tool("llvm-mca", args.llvm_mca)
    run = resolve(args.run, snippets=False)
    if run.origin is Origin.MODEL:
        raise InputError(f"{args.run} holds a model's predictions; `opbench compare` compares two models")
    warn_if_emulated(run, args.run)
    if not args.llvm_cpu and (not run.host.core or is_generic(run.host.core)):
        warn(f"the run's core, {run.host.core!r}, is no particular CPU; name LLVM's model with --llvm-cpu")
    elif not args.llvm_cpu and run.host.details.get("core_is_guess") == "yes":
        warn(
            f"the run's core, {run.host.core!r}, is a guess: the nearest known one to {run.host.cpu!r}. "
            "The wrong model may be blamed, so name LLVM's with --llvm-cpu"
        )
    target = registry.load(run.host.target)
    mca = LlvmMca(program, target.dialect, args.llvm_cpu or llvm_cpu_of(run.host.core or "generic"))
    version = mca.version()
    predictions = _predict(mca, run)
    model = model_run(run, predictions, version, mca.cpu)
    with Store() as store:
        model = replace(model, id=store.save_once(model)[0])
    comparison = compare(model, run, args.threshold)
    check = check_report.Check(
        comparison,
        agreement(comparison.verdicts, model.forms, run.forms, run.partial),
        {form.form: form for form in run.forms},
        predictions,
        mca.command_for,
        clusters.analyse(run, predictions, args.threshold) if args.clusters else None,
    )
    print(
        json.dumps(check_report.to_json(check), indent=2)
        if args.json
        else check_report.to_text(check, args.all)
    )
    return 0


def _predict(mca: LlvmMca, run: Run) -> Answers:
    from tqdm import tqdm

    measured = [form for form in run.forms if form.status is Status.MEASURED]
    if not measured:
        raise InputError("the run has no measured form to check")
    instructions = {form.form: form.example.text for form in measured if form.example}
    answers: Answers = {form.form: "the run has no example of it" for form in measured}
    with tqdm(total=len(instructions), desc="llvm-mca", unit="form", delay=3, disable=None) as progress:
        for batch in mca.predict(instructions):
            answers |= batch
            progress.update(len(batch))
    if all(isinstance(answer, str) for answer in answers.values()):
        form, reason = next(iter(answers.items()))
        raise OpbenchError(f"no form of the run could be predicted; of {form!r}: {reason}")
    return answers
