"""Holds LLVM's model of a CPU against a run: all of `opbench check` but its options and output."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from msgspec import structs

from opbench.bench.llvm import answers
from opbench.bench.llvm.checkout import find_tblgen, open_checkout
from opbench.bench.llvm.diffs import require_git
from opbench.bench.llvm.mca import LlvmMca
from opbench.bench.llvm.new_model.hooks import cpu_for
from opbench.bench.llvm.new_model.make import make_model
from opbench.bench.llvm.new_model.naming import stem_of
from opbench.bench.llvm.new_model.outcome import outcome_of
from opbench.bench.llvm.patch.proof import make_patch
from opbench.bench.llvm.processors import borrowed_model
from opbench.bench.llvm.source_model import Placed, SourceModel
from opbench.bench.llvm.structure import Structure
from opbench.bench.llvm.tools import newest_tool, require_tool, tool_beside
from opbench.bench.llvm.usage import count_forms
from opbench.results.analysis.findings import Findings, findings_of
from opbench.results.analysis.model_structure import Part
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
from opbench.results.reports.patch_report import Outcome, PatchReport
from opbench.targets import registry
from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.llvm_cpus import is_generic, llvm_cpu_of
from opbench.targets.target import Target
from opbench.targets.user_code import Flow, user_code

_NO_MC = (
    "llvm-mc is not on PATH, so renamed opcodes are left out, and variants take their defaults. "
    "Install it, or build it beside llvm-tblgen (`ninja llvm-mc`)"
)
_NO_PORTS = (
    "the run has too few ports, so the new model has its parent's resources, fitted to the throughputs. "
    "Run `opbench ports`, and make it again before you send it"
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
    new_model: str | None = None,
    weigh: str | None = None,
    keep: Callable[[Run], Run] = lambda model: model,
) -> Check:
    """Prints nothing, and writes only llvm-tblgen's cache. The keywords are the command's options.

    `threshold` is a fraction. `forms` has the names of those to check, if not all. `keep` is given each
    model's predictions as a run, and may store it and return it with its id.
    """
    if new_model is not None and not (patch and llvm_source is not None):
        raise InputError("--new-model needs --llvm-source, and --patch with the file to write")
    if new_model is not None and forms is not None and len(forms) < len(run.forms):
        raise InputError(
            "--new-model makes a whole model from the whole run; leave out --only and --extension"
        )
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
    check = (
        job.ask_mca(llvm_mca) if llvm_source is None else job.read_source(llvm_source, llvm_tblgen, new_model)
    )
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
        f"{cpu} has no model of its own, and borrows {model} from {lender}. Make it one "
        f"with --new-model NAME --patch FILE; or, to patch the model for both, add --llvm-cpu {lender}"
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

    def is_branch(self, form: FormResult) -> bool:
        with suppress(ValueError, OpbenchError):
            code = bytes.fromhex(form.example.bytes) if form.example else b""
            return not code or user_code(self.target).code.reach(code, 0).flow is not Flow.NEXT
        return True

    def counted(self, run: Run, predictions: Answers) -> Run:
        return with_bounds_counted(run, predictions, self.is_branch)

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
        counted = self.counted(executed or run, predictions)
        model = self.keep(model_run(counted, predictions, version, self.cpu))
        findings = findings_of(model, counted, predictions, self.threshold)
        return Check(findings, counts_executed=executed is not None, commands=commands)

    def read_source(self, folder: str, program: str | None, new_model: str | None) -> Check:
        """It predicts the whole run however that is narrowed, as a patch must make none of it worse."""
        checkout = open_checkout(folder, self.target.name)
        stem = None if new_model is None else stem_of(new_model, checkout)
        program = find_tblgen(checkout, program)
        mc = tool_beside(program, "llvm-mc")
        doubts = [] if mc else [_NO_MC]
        borrowed = borrowed_model(checkout, self.cpu)
        self.tolerated([_borrowing(self.cpu, *borrowed), *doubts] if borrowed and not stem else doubts)
        source = SourceModel(program, checkout, self.cpu)
        processor = source.processor
        if processor.lender and not stem:
            doubts.insert(0, _borrowing(self.cpu, processor.model, processor.lender))
        warnings = self.tolerated(doubts)
        placed, predictions = answers.from_source(source, mc, self.target, self.run)
        executed = with_executed_uops(self.run, predictions)
        held = self._held(source, executed or self.run, placed, predictions, self.cpu)
        check = Check(
            held.findings, executed is not None, structure=[*held.parts.values()], warnings=warnings
        )
        if new_model and stem:
            report = self._new_model(held, new_model, stem)
            is_guess = report.new_model and not report.new_model.has_ports
            return replace(check, patch=report, warnings=(_NO_PORTS,) if is_guess else ())
        return replace(check, patch=self._patch(held)) if self.wants_patch else check

    def _held(
        self,
        source: SourceModel,
        run: Run,
        placed: Mapping[str, Placed],
        predictions: Answers,
        cpu: str,
        diff: bytes = b"",
    ) -> "_Held":
        counted = self.counted(run, predictions)
        ports = PortNames(run.forms, predictions, source.schedule.resources.units)
        edition = SOURCE_EDITION + (PATCHED + hashlib.sha256(diff).hexdigest()[:6] if diff else "")
        model = self.keep(model_run(counted, predictions, source.checkout.version, cpu, edition))
        findings = findings_of(model, self.narrowed(counted), predictions, self.threshold, ports)
        parts = Structure(source, run, placed, predictions, self.threshold).parts()
        return _Held(source, run, counted, placed, predictions, ports, model, findings, parts)

    def _patch(self, old: "_Held") -> PatchReport:
        source, chosen = old.source, old.findings.forms
        patch = make_patch(
            source, old.counted.forms, old.placed, old.predictions, old.ports, chosen, self.threshold
        )
        new = (
            self._held(source, old.run, old.placed, patch.predictions, self.cpu, patch.diff)
            if patch.diff
            else old
        )
        return replace(_report(patch.diff, patch.outcome, old, new), sharers=source.processor.sharers)

    def _new_model(self, old: "_Held", name: str, stem: str) -> PatchReport:
        core = None if _doubts(self.run, is_named=False) else llvm_cpu_of(self.run.host.core)
        cpu = cpu_for(old.source, name, core)
        made = make_model(
            old.source,
            stem,
            cpu,
            old.run,
            old.placed,
            old.predictions,
            old.parts,
            self.threshold,
            self.is_branch,
        )
        forms = [form for form in old.run.forms if form.form in old.predictions]
        placed = made.source.place(forms, {form: one.instruction for form, one in old.placed.items()})
        new = self._held(made.source, old.run, placed, made.source.predict(forms, placed), cpu, made.diff)
        report = _report(made.diff, outcome_of(made, placed, old.findings, new.findings), old, new)
        structure = [(old.parts[name], part) for name, part in new.parts.items() if name in old.parts]
        return replace(report, new_model=replace(made.facts, structure=structure))


@dataclass(frozen=True)
class _Held:
    """A model from a checkout, held against the run."""

    source: SourceModel
    run: Run
    counted: Run
    """With the bounds that count against this model."""
    placed: Mapping[str, Placed]
    predictions: Answers
    ports: PortNames
    model: Run
    findings: Findings
    parts: Mapping[str, Part]


def _report(diff: bytes, outcome: Outcome, old: _Held, new: _Held) -> PatchReport:
    return PatchReport(
        diff=diff,
        outcome=outcome,
        before=old.findings.agreement,
        after=new.findings.agreement,
        patched=new.model,
        measured=old.run,
        backend=old.source.checkout.backend.name,
    )
