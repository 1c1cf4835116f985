"""Gets a prediction for each measured form of a run, from llvm-mca or from a checkout."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from opbench.bench.llvm.disassembly import McInst, disassemble
from opbench.bench.llvm.mca import UNASSEMBLED, LlvmMca
from opbench.bench.llvm.source_model import Placed, SourceModel
from opbench.bench.llvm.tools import tool_beside
from opbench.results.analysis.predictions import Answers
from opbench.results.records.run import FormResult, Run, Status
from opbench.results.reports.progress import progress_bar
from opbench.targets.errors import OpbenchError
from opbench.targets.llvm.backends import BACKENDS
from opbench.targets.target import Target


def with_opcodes(run: Run, target: Target) -> Run:
    """An imported table names no LLVM opcodes."""

    def named(result: FormResult) -> FormResult:
        form = (
            None if result.llvm_opcode or result.status is not Status.MEASURED else target.form(result.form)
        )
        return structs.replace(result, llvm_opcode=target.llvm_opcode(form)) if form else result

    return structs.replace(run, forms=tuple(map(named, run.forms)))


def from_mca(mca: LlvmMca, target: Target, run: Run) -> tuple[Answers, dict[str, str]]:
    """The answers, and for each form the shell command that asks for it again."""
    measured = _measured(run)
    texts = {form.form: form.example.text for form in measured if form.example}
    answers: Answers = {form.form: "the run has no example of it" for form in measured} | _asked(mca, texts)
    commands = {name: mca.command_for(text) for name, text in texts.items()}
    # Each release spells a few forms in its own way, such as a gather's operand, and its llvm-mc knows how.
    refused = [form for form in measured if str(answers[form.form]).startswith(UNASSEMBLED)]
    seen = _disassembled(tool_beside(mca.program, "llvm-mc"), target, refused) if refused else {}
    if seen:
        native = replace(mca, dialect=replace(mca.dialect, preamble=""))
        answers |= _asked(native, {name: one.text for name, one in seen.items()})
        commands |= {name: native.command_for(one.text) for name, one in seen.items()}
    return _some(answers), commands


def from_source(
    model: SourceModel, mc: str | None, target: Target, run: Run
) -> tuple[dict[str, Placed], Answers]:
    measured = _measured(run)
    placed = model.place(measured, _disassembled(mc, target, measured))
    return placed, _some(model.predict(measured, placed))


def _measured(run: Run) -> list[FormResult]:
    return [form for form in run.forms if form.status is Status.MEASURED]


def _asked(mca: LlvmMca, instructions: Mapping[str, str]) -> Answers:
    answers: Answers = {}
    with progress_bar("llvm-mca", len(instructions), delay=3) as progress:
        for batch in mca.predict(instructions):
            answers |= batch
            progress.update(len(batch))
    return answers


def _disassembled(mc: str | None, target: Target, forms: Sequence[FormResult]) -> dict[str, McInst]:
    if not mc or target.name not in BACKENDS:
        return {}
    codes = {form.form: form.example.bytes for form in forms if form.example}
    return disassemble(mc, target.dialect, BACKENDS[target.name], codes)


def _some(answers: Answers) -> Answers:
    if all(isinstance(answer, str) for answer in answers.values()):
        form, reason = next(iter(answers.items()))
        raise OpbenchError(f"no form of the run could be predicted; of {form!r}: {reason}")
    return answers
