"""Says how a block uses its forms, in the terms in which a run has its figures."""

from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

from opbench.results.records.dataflow import Dataflow, Handover, Route, Use, Wait
from opbench.results.records.snippet_records import ChainLink, InstructionRun, LiveRegister
from opbench.results.records.structure import OWN_ADDRESS
from opbench.snippets.blocks.addresses import Forwarding, Value
from opbench.snippets.blocks.block import Block
from opbench.snippets.blocks.dependencies import feeds
from opbench.snippets.blocks.seeds import REPEAT_COUNT
from opbench.snippets.blocks.steps import Course, Step
from opbench.targets.idioms import Idioms
from opbench.targets.layout import LINE_BYTES
from opbench.targets.model import Form, Instruction, Kind, Operand, Role
from opbench.targets.plain_forms import Work
from opbench.targets.registers import FLAGS, GENERAL, SPECIAL, VECTOR, Register, units_of
from opbench.targets.target import Target
from opbench.targets.user_code import CodeRules, Flow, address_parts

_MOST_KNOWN = 1 << 16


def instructions_of(block: Block) -> tuple[InstructionRun, ...]:
    skipped = Course.SKIPPED
    return tuple(
        [
            InstructionRun(x.offset, x.code.hex(), x.text, x.instruction.form.name, x.course is skipped)
            for x in block.steps
        ]
    )


def live_register(register: Register) -> LiveRegister:
    return LiveRegister(register.name, register.dwarf, register.bits, register.offset)


def dataflow_of(target: Target, block: Block) -> Dataflow | None:
    """None if its path is not known."""
    if not block.has_known_path:
        return None
    rules, idioms, known = block.rules, target.idioms, _known_uses(block.rules)
    if len(known) > _MOST_KNOWN:
        known.clear()
    uses, footprints, pairs, size, last = {}, [], [], 0, None
    for at, step in enumerate(block.steps):
        if step.course is Course.SKIPPED:
            last = None
            continue
        instruction, own = step.instruction, step.footprint
        uses[at] = use = known.get(step.code) or known.setdefault(step.code, _use(rules, idioms, step))
        if use.repeats is not None:
            uses[at] = replace(use, repeats=block.addresses.counts.get(at, use.repeats))
        # The second of a pair takes what the first gives, and is a branch or writes over it.
        if (
            last
            and last.footprint.writes & own.reads & (own.writes if step.flow is Flow.NEXT else -1)
            and (pair := _pair(rules, last.instruction.form, instruction.form))
        ):
            pairs.append((at, pair))
        footprints.append(own)
        size, last = size + len(step.code), step
    later = _Later(block, uses)
    return Dataflow(
        uses,
        footprints,
        size,
        block.is_closed,
        pairs,
        bool(block.forwardings),
        later.waits,
        later.store_runs,
        block.given_latencies,
    )


@cache
def _known_uses(rules: CodeRules) -> dict[bytes, Use]:
    return {}


@cache
def _pair(rules: CodeRules, first: Form, second: Form) -> tuple[str, str] | None:
    return rules.pair(first, second)


class _Later:
    def __init__(self, block: Block, uses: dict[int, Use]) -> None:
        self._block, self._uses = block, uses
        self._waits: list[Wait] | None = None

    def waits(self) -> list[Wait]:
        if self._waits is None:
            self._waits = self._all_waits()
        return self._waits

    def _all_waits(self) -> list[Wait]:
        forms, edges = [step.instruction.form for step in self._block.steps], self._block.dependencies
        return [
            Wait(
                producer,
                produced,
                ChainLink(consumer, start, end),
                location,
                passes,
                route,
                passed and self._handover(passed),
            )
            for producer, output, consumer, source, location, passes, is_idle, passed in edges
            for produced, start, end, route in _ways(
                forms[producer], output, forms[consumer], source, is_idle
            )
        ]

    def _handover(self, forwarding: Forwarding) -> Handover:
        (store, load, passes, offset), block = forwarding, self._block
        steps = [(block.steps[x.step], x.operand) for x in (store, load)]
        parts = {address_parts(x.instruction, x.instruction.form.operand(name))[:3] for x, name in steps}
        addressing = units_of(x for own in parts for x in own if isinstance(x, Register))
        between = (
            block.accesses[store.step + 1 : load.step]
            if not passes
            else block.accesses[store.step + 1 :] + block.accesses[: load.step]
        )
        is_reset = any(
            isinstance(location, Register) and location.units & addressing and not operand.reads
            for step in between
            for operand, location in step.writes
        )
        return Handover(
            store.size,
            load.size,
            offset,
            Work.VECTOR_STORE in self._uses[store.step].work,
            Work.VECTOR_LOAD in self._uses[load.step].work,
            is_alike=len(parts) == 1 and not is_reset and all(x.data is None for x, _ in steps),
        )

    def store_runs(self) -> list[int]:
        """Addresses less than a line apart are taken to share one."""
        if sum(Work.STORE in use.work for use in self._uses.values()) < 2:
            return []
        starts: list[Value] = []
        runs: list[int] = []
        for store in self._block.addresses.stores:
            if starts and _is_near(starts[-1], store.address):
                runs[-1] += 1
            else:
                starts.append(store.address)
                runs.append(1)
        if len(runs) > 1 and _is_near(starts[0], starts[-1]):
            runs[0] += runs.pop()
        return runs if len(runs) > 1 else []


def _is_near(first: Value, second: Value) -> bool:
    return first.terms == second.terms and abs(first.constant - second.constant) < LINE_BYTES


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
    inputs: tuple[int, ...]
    """The positions of the operands that a sweep gives one register, for the variant of that name."""
    immediates: tuple[int, ...]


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
    own = [(at, x) for at, x in enumerate(form.operands) if not x.parent]
    is_move = is_copy and not memories
    inputs = (at for at, x in own if x.explicit and x.kind is not Kind.IMMEDIATE and (x.reads or is_move))
    immediates = (at for at, x in own if x.kind is Kind.IMMEDIATE)
    return _Shape(tuple(work), tuple(x.name for x in memories), is_copy, tuple(inputs), tuple(immediates))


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


def _use(rules: CodeRules, idioms: Idioms | None, step: Step) -> Use:
    instruction = form, values = step.instruction
    _, memory, _, inputs, immediates = _shape(rules, form)
    if step.flow is Flow.NEXT:
        # A sweep has variants only for those of a byte.
        variants = (
            [f"immediate {x}" for at in immediates if isinstance(x := values[at], int) and -128 <= x < 256]
            if immediates
            else []
        )
    else:
        variants = ["not taken"] * (step.flow is Flow.CONDITIONAL)
    if step.data is not None and not memory:
        variants.insert(0, OWN_ADDRESS)
    elif step.footprint.addressing and not memory and (by_address := _address_variant(idioms, instruction)):
        variants.insert(0, by_address)
    is_same = len(inputs) > 1 and len({values[at] for at in inputs}) == 1
    cancels = bool(step.footprint.idle and rules.idle_operands(instruction))
    return _interned(rules, form, tuple(variants), is_same, cancels, bool(rules.repeat_count(instruction)))


@lru_cache(maxsize=1 << 14)
def _interned(
    rules: CodeRules, form: Form, variants: tuple[str, ...], is_same: bool, cancels: bool, repeats: bool
) -> Use:
    work, memory, is_copy, inputs, _ = _shape(rules, form)
    shared = tuple(_variable(form, form.operands[at].name) for at in inputs) if is_same else ()
    return Use(
        form.name,
        variants,
        shared,
        cancels,
        REPEAT_COUNT if repeats else None,
        work,
        memory,
        is_copy,
        rules.vector_unit(form),
        rules.accumulation(form),
    )
