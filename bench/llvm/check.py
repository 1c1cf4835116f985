"""Holds LLVM's model of a CPU against a run: all of `opbench check` but its options and output."""

import hashlib
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from msgspec import structs

from opbench.bench.llvm import answers
from opbench.bench.llvm.checkout import find_tblgen, open_checkout
from opbench.bench.llvm.mca import LlvmMca
from opbench.bench.llvm.patch.proof import make_patch, require_git
from opbench.bench.llvm.processors import borrowed_model
from opbench.bench.llvm.source_model import SourceModel
from opbench.bench.llvm.tools import newest_tool, require_tool, tool_beside
from opbench.bench.llvm.usage import count_forms
from opbench.results.analysis.findings import findings_of
from opbench.results.analysis.port_names import PortNames
from opbench.results.analysis.predictions import (
    PATCHED,
    SOURCE_EDITION,
    Answers,
    model_run,
    with_bounds_counted,
    with_executed_uops,
)
from opbench.results.records.run import FormResult, Origin, Run, Status
from opbench.results.reports.check_report import Check
from opbench.results.reports.patch_report import PatchReport
from opbench.targets import registry
from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.llvm_cpus import is_generic, llvm_cpu_of
from opbench.targets.target import Target
from opbench.targets.user_code import Flow, user_code

_NO_MC = (
    "llvm-mc is not on PATH, so renamed opcodes are left out, and variants take their defaults. "
    "Install it, or build it beside llvm-tblgen (`ninja llvm-mc`)"
)


def check_run(
    run: Run,
    threshold: float,
    *,
    forms: Collection[str] | None = None,
    llvm_mca: str | None = None,
    llvm_source: str | None = None,
    llvm_tblgen: str | None = None,
    llvm_cpu: str | None = None,
    patch: bool = False,
    weigh: str | None = None,
    keep: Callable[[Run], Run] = lambda model: model,
) -> Check:
    """Prints nothing, and writes only llvm-tblgen's cache. The keywords are the command's options.

    `threshold` is a fraction. `forms` has the names of those to check, if not all. `keep` is given each
    model's predictions as a run, and may store it and return it with its id.
    """
    if llvm_source is None and (patch or llvm_tblgen is not None):
        raise InputError("--patch and --llvm-tblgen need --llvm-source, with the folder of LLVM's source")
    if llvm_source is not None and llvm_mca is not None:
        raise InputError("--llvm-mca and --llvm-source each give a model; choose one")
    if run.origin is Origin.MODEL:
        raise InputError("the run holds a model's predictions; `opbench compare` compares two models")
    target = registry.load(run.host.target)
    run = answers.with_opcodes(run, target)
    job = _Job(
        run, target, llvm_cpu or llvm_cpu_of(run.host.core or "generic"), forms, threshold, patch, keep
    )
    if not any(form.status is Status.MEASURED for form in job.narrowed(run).forms):
        raise InputError("the run has no measured form to check")
    if patch:
        require_git()
    warnings = job.tolerated(_doubts(run, is_named=bool(llvm_cpu)))
    usage = None if weigh is None else count_forms(weigh, target)
    check = job.ask_mca(llvm_mca) if llvm_source is None else job.read_source(llvm_source, llvm_tblgen)
    return replace(check, usage=usage, warnings=(*warnings, *check.warnings))


def _doubts(run: Run, is_named: bool) -> list[str]:
    """Why the run may say nothing of the model. `is_named` says that the user chose the model."""
    host = run.host
    if host.emulated:
        return ["the run was measured under an emulator, so its figures say nothing about any CPU"]
    if is_named:
        return []
    if not host.core or is_generic(host.core):
        return [f"the run's core, {host.core!r}, is no particular CPU; name LLVM's model with --llvm-cpu"]
    if host.details.get("core_is_guess") == "yes":
        return [
            f"the run's core, {host.core!r}, is a guess: the nearest known one to {host.cpu!r}. "
            "The wrong model may be blamed, so name LLVM's with --llvm-cpu"
        ]
    return []


def _borrowing(cpu: str, model: str, lender: str) -> str:
    return (
        f"{cpu} has no model of its own, and borrows {model} from {lender}. Give "
        f"it a copy of that model first; or, to patch it for both, add --llvm-cpu {lender}"
    )


@dataclass(frozen=True)
class _Job:
    run: Run
    target: Target
    cpu: str
    forms: Collection[str] | None
    threshold: float
    wants_patch: bool
    keep: Callable[[Run], Run]

    def narrowed(self, run: Run) -> Run:
        if self.forms is None:
            return run
        names = set(self.forms)
        return structs.replace(run, forms=tuple(form for form in run.forms if form.form in names))

    def counted(self, run: Run, predictions: Answers) -> Run:
        def is_branch(form: FormResult) -> bool:
            with suppress(ValueError, OpbenchError):
                code = bytes.fromhex(form.example.bytes) if form.example else b""
                return not code or user_code(self.target).code.reach(code, 0).flow is not Flow.NEXT
            return True

        return with_bounds_counted(run, predictions, is_branch)

    def tolerated(self, doubts: Sequence[str]) -> Sequence[str]:
        """A doubt is worth a warning, and stops a patch."""
        if doubts and self.wants_patch:
            raise InputError(f"no patch is made, as {doubts[0]}")
        return doubts

    def ask_mca(self, program: str | None) -> Check:
        run = self.narrowed(self.run)
        mca = LlvmMca(require_tool("llvm-mca", program, newest_tool), self.target.dialect, self.cpu)
        version = mca.version()
        predictions, commands = answers.from_mca(mca, self.target, run)
        executed = with_executed_uops(run, predictions)
        model = self.keep(model_run(run, predictions, version, self.cpu))
        findings = findings_of(model, self.counted(executed or run, predictions), predictions, self.threshold)
        return Check(findings, counts_executed=executed is not None, commands=commands)

    def read_source(self, folder: str, program: str | None) -> Check:
        """It predicts the whole run however that is narrowed, as a patch must make none of it worse."""
        cpu, threshold = self.cpu, self.threshold
        checkout = open_checkout(folder, self.target.name)
        program = find_tblgen(checkout, program)
        mc = tool_beside(program, "llvm-mc")
        doubts = [] if mc else [_NO_MC]
        borrowed = borrowed_model(checkout, cpu)
        self.tolerated([_borrowing(cpu, *borrowed), *doubts] if borrowed else doubts)
        source = SourceModel(program, checkout, cpu)
        processor = source.processor
        if processor.lender:
            doubts.insert(0, _borrowing(cpu, processor.model, processor.lender))
        warnings = self.tolerated(doubts)
        placed, predictions = answers.from_source(source, mc, self.target, self.run)
        executed = with_executed_uops(self.run, predictions)
        run = self.counted(executed or self.run, predictions)
        chosen = self.narrowed(run)
        ports = PortNames(run.forms, predictions, source.schedule.resources.units)
        model = self.keep(model_run(run, predictions, checkout.version, cpu, SOURCE_EDITION))
        after = findings = findings_of(model, chosen, predictions, threshold, ports)
        check = Check(findings, counts_executed=executed is not None, warnings=warnings)
        if not self.wants_patch:
            return check
        patch = make_patch(source, run.forms, placed, predictions, ports, findings.forms, threshold)
        if patch.diff:
            edition = SOURCE_EDITION + PATCHED + hashlib.sha256(patch.diff).hexdigest()[:6]
            model = self.keep(model_run(run, patch.predictions, checkout.version, cpu, edition))
            after = findings_of(model, chosen, patch.predictions, threshold)
        report = PatchReport(
            diff=patch.diff,
            outcome=patch.outcome,
            before=findings.agreement,
            after=after.agreement,
            patched=model,
            measured=run,
            backend=checkout.backend.name,
            sharers=processor.sharers,
        )
        return replace(check, patch=report)
