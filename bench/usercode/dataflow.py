"""Says how a block uses its forms, in the terms in which a run has its figures."""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from opbench.results.records.snippet_records import (
    ChainLink,
    Dataflow,
    InstructionRun,
    LiveRegister,
    Route,
    Use,
    Wait,
)
from opbench.snippets.blocks.addresses import Value
from opbench.snippets.blocks.block import Block
from opbench.snippets.blocks.dependencies import accesses_of, feeds
from opbench.snippets.blocks.seeds import REPEAT_COUNT
from opbench.snippets.blocks.steps import Course
from opbench.targets.idioms import Idioms
from opbench.targets.model import Form, Instruction, Kind, Operand, Role
from opbench.targets.plain_forms import Work
from opbench.targets.registers import FLAGS, GENERAL, SPECIAL, VECTOR, Register
from opbench.targets.target import Target
from opbench.targets.user_code import CodeRules, Flow


def instructions_of(block: Block) -> tuple[InstructionRun, ...]:
    return tuple(
        InstructionRun(x.offset, x.code.hex(), x.text, x.instruction.form.name, x.course is Course.SKIPPED)
        for x in block.steps
    )


def live_register(register: Register) -> LiveRegister:
    return LiveRegister(register.name, register.dwarf, register.bits, register.offset)


def dataflow_of(target: Target, block: Block) -> Dataflow | None:
    """None if its path is not known."""
    if block.instructions_run is None:
        return None
    rules, steps = block.rules, block.steps
    uses = {
        at: _use(rules, target.idioms, x.instruction, x.flow)
        for at, x in enumerate(steps)
        if x.course is not Course.SKIPPED
    }
    for at, use in uses.items():
        if use.repeats is not None:
            uses[at] = use._replace(repeats=block.addresses.counts.get(at, use.repeats))
    waits = []
    for producer, output, consumer, source, location, passes, is_idle in block.dependencies:
        produced = _variable(steps[producer].instruction.form, output)
        for start, end, route in _ways(steps[consumer].instruction.form, source, is_idle):
            is_stepped = route is Route.POINTER and produced == start and "." not in start
            route = Route.STEPPED if is_stepped else route
            waits.append(Wait(producer, produced, ChainLink(consumer, start, end), location, passes, route))
    fusing = (
        at
        for at, step in enumerate(steps)
        if at
        and step.flow is Flow.CONDITIONAL
        and at in uses
        and rules.may_fuse(steps[at - 1].instruction, step.instruction)
    )
    return Dataflow(tuple(waits), uses, tuple(fusing), _store_runs(block, uses))


def _store_runs(block: Block, uses: Mapping[int, Use]) -> tuple[int, ...]:
    """Addresses less than a line apart are taken to share one."""
    line = block.rules.store_line
    if not line or sum(Work.STORE in use.work for use in uses.values()) < 2:
        return ()
    starts: list[Value] = []
    runs: list[int] = []
    for store in block.addresses.stores:
        if starts and _is_near(starts[-1], store.address, line):
            runs[-1] += 1
        else:
            starts.append(store.address)
            runs.append(1)
    if len(runs) > 1 and _is_near(starts[0], starts[-1], line):
        runs[0] += runs.pop()
    return tuple(runs) if len(runs) > 1 else ()


def _is_near(first: Value, second: Value, line: int) -> bool:
    return first.terms == second.terms and abs(first.constant - second.constant) < line


def _variable(form: Form, operand: str) -> str:
    """Latencies go by the first of tied operands."""
    return form.operand(operand).tied_to or operand


def _is_tracked(operand: Operand) -> bool:
    return operand.kind is Kind.MEMORY or bool(operand.registers and operand.registers.file != SPECIAL)


@cache
def _ways(form: Form, name: str, is_idle: bool) -> tuple[tuple[str, str, Route], ...]:
    """From one input to each output that it feeds."""
    source = form.operand(name)
    outputs = [x for x in form.operands if x.writes and _is_tracked(x) and feeds(source, x)]
    return tuple(
        (_variable(form, name), _variable(form, x.name), _route(source, x, is_idle)) for x in outputs
    )


def _route(source: Operand, output: Operand, is_idle: bool) -> Route:
    if is_idle:
        return Route.CANCELLED if source.reads else Route.OVERWRITTEN
    if source.kind is Kind.MEMORY:
        return Route.MEMORY
    return Route.VALUE if not source.parent else Route.POINTER if output.parent else Route.ADDRESS


class _Shape(NamedTuple):
    work: tuple[Work, ...]
    memory: tuple[str, ...]
    is_copy: bool


@cache
def _shape(rules: CodeRules, form: Form) -> _Shape:
    memories = [x for x in form.operands if x.kind is Kind.MEMORY and (x.reads or x.writes)]
    files = {
        x.registers.file for x in form.operands if x.registers and not x.parent and (x.reads or x.writes)
    }
    is_vector, is_copy = VECTOR in files, rules.is_copy(form)
    work = [Work.LOAD, *[Work.VECTOR_LOAD] * is_vector] * any(x.reads for x in memories)
    work += [Work.STORE, *[Work.VECTOR_STORE] * is_vector] * any(x.writes for x in memories)
    if (
        files & {GENERAL, FLAGS, VECTOR}
        and any(x.writes for x in form.operands)
        and not (is_copy and memories)
    ):
        work.append(Work.VECTOR if is_vector else Work.INTEGER)
    return _Shape(tuple(work), tuple(x.name for x in memories), is_copy and not memories)


def _address_variant(idioms: Idioms | None, instruction: Instruction) -> str | None:
    """Of a form whose figures go by the parts that its address has."""
    if not (cases := _address_cases(idioms, instruction.form)):
        return None
    pairs = zip(instruction.form.operands, instruction.values, strict=True)
    shape = frozenset(x.role for x, value in pairs if x.role and value and (x.role, value) != (Role.SCALE, 1))
    if Role.INDEX in shape and Role.BASE not in shape:
        shape |= {Role.SCALE, Role.DISPLACEMENT}
    return cases.get(shape)


@cache
def _address_cases(idioms: Idioms | None, form: Form) -> dict[frozenset[Role], str | None]:
    is_computed = any(x.kind is Kind.MEMORY and not x.reads and not x.writes for x in form.operands)
    return (
        {x.address: x.variant for x in idioms.special(form).cases if x.address}
        if idioms and is_computed
        else {}
    )


@lru_cache(maxsize=1 << 14)
def _use(rules: CodeRules, idioms: Idioms | None, instruction: Instruction, flow: Flow) -> Use:
    (form, values), accesses = instruction, accesses_of(rules, instruction, None)
    variants = [_address_variant(idioms, instruction), "not taken" if flow is Flow.CONDITIONAL else None]
    variants += (
        f"immediate {value}"
        for operand, value in zip(form.operands, values, strict=True)
        if operand.kind is Kind.IMMEDIATE and not operand.parent and flow is Flow.NEXT
    )
    shape = _shape(rules, form)
    named = (x for x in (*accesses.reads, *accesses.idle) if x.operand.explicit and not x.operand.parent)
    inputs = [x for x in named if x.operand.reads or shape.is_copy]
    is_same = len(inputs) > 1 and all(x.location is inputs[0].location for x in inputs)
    return Use(
        form.name,
        tuple(filter(None, variants)),
        tuple(_variable(form, x.operand.name) for x in inputs if is_same),
        any(x.operand.reads for x in accesses.idle),
        REPEAT_COUNT if rules.repeat_count(instruction) else None,
        *shape,
    )
