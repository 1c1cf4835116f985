"""Says how a block uses its forms, in the terms in which a run has its figures."""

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
    idioms, uses, fusing, stores = target.idioms, {}, [], 0
    for at, step in enumerate(steps):
        if step.course is Course.SKIPPED:
            continue
        uses[at] = use = _use(rules, idioms, step.instruction, step.flow)
        if use.repeats is not None:
            uses[at] = use._replace(repeats=block.addresses.counts.get(at, use.repeats))
        if (
            at
            and step.flow is Flow.CONDITIONAL
            and rules.may_fuse(steps[at - 1].instruction, step.instruction)
        ):
            fusing.append(at)
        stores += Work.STORE in use.work
    waits = [
        Wait(producer, produced, ChainLink(consumer, start, end), location, passes, route)
        for producer, output, consumer, source, location, passes, is_idle in block.dependencies
        for produced, start, end, route in _ways(
            steps[producer].instruction.form, output, steps[consumer].instruction.form, source, is_idle
        )
    ]
    runs = _store_runs(block) if stores > 1 else ()
    return Dataflow(tuple(waits), uses, tuple(fusing), runs, block.given_latencies)


def _store_runs(block: Block) -> tuple[int, ...]:
    """Addresses less than a line apart are taken to share one."""
    if not (line := block.rules.store_line):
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
def _ways(
    producer: Form, output: str, form: Form, name: str, is_idle: bool
) -> list[tuple[str, str, str, Route]]:
    """From an output, by one input of the form that waits for it, to each output that this feeds."""
    source, produced, start = form.operand(name), _variable(producer, output), _variable(form, name)
    ways = []
    for end in (x for x in form.operands if x.writes and _is_tracked(x) and feeds(source, x)):
        route = _route(source, end, is_idle)
        is_stepped = route is Route.POINTER and produced == start and "." not in start
        ways.append((produced, start, _variable(form, end.name), Route.STEPPED if is_stepped else route))
    return ways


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


@cache
def _immediates(form: Form) -> list[int]:
    return [at for at, x in enumerate(form.operands) if x.kind is Kind.IMMEDIATE and not x.parent]


@lru_cache(maxsize=1 << 15)
def _use(rules: CodeRules, idioms: Idioms | None, instruction: Instruction, flow: Flow) -> Use:
    (form, values), accesses = instruction, accesses_of(rules, instruction, None)
    if flow is Flow.NEXT:
        variants = [f"immediate {values[at]}" for at in _immediates(form)]
    else:
        variants = ["not taken"] * (flow is Flow.CONDITIONAL)
    if by_address := _address_variant(idioms, instruction):
        variants.insert(0, by_address)
    shape = _shape(rules, form)
    inputs = [
        x
        for x in accesses.reads + accesses.idle
        if x.operand.explicit and not x.operand.parent and (x.operand.reads or shape.is_copy)
    ]
    is_same = len(inputs) > 1 and len({x.location for x in inputs}) == 1
    return Use(
        form.name,
        tuple(variants),
        tuple([_variable(form, x.operand.name) for x in inputs]) if is_same else (),
        any(x.operand.reads for x in accesses.idle),
        REPEAT_COUNT if rules.repeat_count(instruction) else None,
        *shape,
    )
