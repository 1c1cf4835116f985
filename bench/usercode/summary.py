"""Turns a block and its measurement into the record that is printed."""

from dataclasses import replace

from opbench.bench.engine.program import doubt_text
from opbench.bench.usercode.meter import Measurement
from opbench.results.records.run import Status
from opbench.results.records.snippet_records import (
    CarriedChain,
    ChainLink,
    Dataflow,
    InstructionRun,
    LiveRegister,
    SnippetResult,
    Wait,
)
from opbench.snippets.blocks.block import Block
from opbench.snippets.blocks.dependencies import feeds
from opbench.snippets.blocks.steps import Course
from opbench.targets import registry
from opbench.targets.idioms import Case
from opbench.targets.model import Form, Instruction, Role
from opbench.targets.registers import Register

_DIGITS = 4


def failed(name: str, reason: str, block: Block | None = None) -> SnippetResult:
    return replace(
        _described(block) if block else SnippetResult(name=name, status=Status.FAILED), reason=reason
    )


def measured(measurement: Measurement) -> SnippetResult:
    block, timing = measurement.block, measurement.timing
    instances, count = block.source.annotations.instances, block.instructions_run
    return replace(
        _described(block),
        status=Status.MEASURED,
        cycles=round(timing.cycles, _DIGITS),
        spread=round(timing.spread, _DIGITS),
        stable=timing.doubt is None,
        note=doubt_text(timing.doubt, timing.also),
        samples=timing.samples,
        ipc=round(count / timing.cycles, _DIGITS) if count and timing.cycles > 10**-_DIGITS else None,
        cycles_per_instance=round(timing.cycles / instances, _DIGITS) if instances else None,
        changes=measurement.notes,
        dataflow=_dataflow(block) if count else None,
    )


def _dataflow(block: Block) -> Dataflow:
    forms = [step.instruction.form for step in block.steps]
    waits = []
    for edge in block.dependencies:
        form, carrier = forms[edge.consumer], edge.location if edge.is_carried else None
        produced = _variable(forms[edge.producer], edge.output)
        for output, _ in block.accesses[edge.consumer].writes:
            if feeds(form.operand(edge.input), output):
                link = ChainLink(edge.consumer, _variable(form, edge.input), _variable(form, output.name))
                waits.append(Wait(edge.producer, produced, link, carrier))
    cancelling = (at for at, step in enumerate(block.steps) if block.rules.idle_operands(step.instruction))
    variants = {
        at: case.variant for at, x in enumerate(block.steps) if (case := _address_case(x.instruction))
    }
    return Dataflow(tuple(waits), frozenset(cancelling), variants)


def _address_case(instruction: Instruction) -> Case | None:
    pairs = zip(instruction.form.operands, instruction.values, strict=True)
    shape = frozenset(x.role for x, value in pairs if x.role and value and (x.role, value) != (Role.SCALE, 1))
    idioms = registry.host().idioms
    cases = idioms.special(instruction.form).cases if idioms and shape else ()
    return next((case for case in cases if case.address == shape), None)


def _variable(form: Form, operand: str) -> str:
    """Latencies go by the first of tied operands."""
    return form.operand(operand).tied_to or operand


def _described(block: Block) -> SnippetResult:
    instructions = tuple(
        InstructionRun(x.offset, x.code.hex(), x.text, x.instruction.form.name, x.course is Course.SKIPPED)
        for x in block.steps
    )
    return SnippetResult(
        name=block.source.name,
        status=Status.FAILED,
        instances=block.source.annotations.instances,
        changes=block.notes,
        disassembly="\n".join(x.text for x in instructions if not x.skipped),
        instructions=instructions,
        live_in=tuple(map(_live, block.live_in)),
        live_out=tuple(map(_live, block.live_out)),
        chains=tuple(
            CarriedChain(x.through, tuple(ChainLink(*link) for link in x.links)) for x in block.chains
        ),
    )


def _live(register: Register) -> LiveRegister:
    return LiveRegister(register.name, register.dwarf, register.bits, register.offset)
