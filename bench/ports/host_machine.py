"""This host as a machine that times mixes, and the forms that could be its blockers."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from opbench.bench.engine.buffer import Staged
from opbench.bench.engine.calibration import best_filler
from opbench.bench.engine.engine import Engine
from opbench.bench.engine.program import Doubt, FaultError, Setup, Timing
from opbench.bench.engine.sampler import Sampler
from opbench.bench.figures.experiments import setup_of
from opbench.bench.ports.classes import Candidate
from opbench.bench.ports.gauge import Mix, NoisyError, Times, UntimedError
from opbench.snippets.compiler import Compiler
from opbench.snippets.mix import Part, check_mixable, mix
from opbench.snippets.serial import serial_snippet
from opbench.snippets.snippet import NoSnippetError, Snippet
from opbench.snippets.subject import Subject, subjects
from opbench.snippets.template import signature
from opbench.targets.idioms import Idioms
from opbench.targets.model import Form, Kind
from opbench.targets.registers import FLAGS, PREDICATE, SPECIAL

_NO_LATENCY = 0.5
_KEPT_FORMS, _KEPT_MIXES = 2048, 1024
_FILLER_TIMINGS = 5


class HostMachine:
    def __init__(self, sampler: Sampler, engine: Engine[Staged], compiler: Compiler) -> None:
        self._sampler, self._engine, self._compiler = sampler, engine, compiler
        self.each, self.plain = engine.tasks.each, sampler.harness.cycle.form.name
        self._subject = lru_cache(_KEPT_FORMS)(self._new_subject)
        self._kind = lru_cache(_KEPT_FORMS)(self._new_kind)
        self._firsts: dict[Hashable, str] = {}
        self._template = lru_cache(_KEPT_MIXES)(self._new_template)

    @cached_property
    def nop(self) -> str:
        """Chosen as the canary's filler is, but in a mix: moves among many registers can be slower."""
        harness = self._sampler.harness
        names = [filler.form.name for filler in harness.fillers]
        times = self.times(
            [Mix(((name, 1),)) for name in names for _ in range(_FILLER_TIMINGS)], careful=True
        )
        cycles = np.reshape([x if isinstance(x, float) else 1 for x in times], (len(names), -1))
        move, present = harness.fillers.index(harness.restart), self._sampler.calibration.filler
        return names[best_filler(cycles, 0, move, present)]

    def _new_subject(self, name: str) -> Subject:
        target = self._compiler.target
        if not (form := target.form(name)) or not target.idioms:
            raise NoSnippetError(f"there is no form {name}")
        return subjects(target.idioms, form)[0]

    def _new_kind(self, name: str) -> str:
        """The first form that was seen whose mixes differ from this one's only in the opcode."""
        subject = self._subject(name)
        shared = signature(self._compiler.target, [subject])
        return name if shared is None else self._firsts.setdefault((shared, subject.mode), name)

    def _new_template(self, wanted: Mix) -> tuple[Setup, Callable[[Form], bytes | None]]:
        """With what gives its block for any form in the place of the first."""
        first, *others = (Part(self._subject(name), copies) for name, copies in wanted.parts)
        stand_in = copy(first.subject.form)
        snippet = mix(
            [first._replace(subject=replace(first.subject, form=stand_in)), *others], wanted.grouped
        )
        setup = setup_of(self._compiler, self._compiler.unwritten(snippet), expects_round=False)
        return setup, self._compiler.filler(snippet.code, stand_in)

    def _staged(self, wanted: Mix) -> Staged | UntimedError:
        (name, copies), *others = wanted.parts
        try:
            setup, fill = self._template(Mix(((self._kind(name), copies), *others), wanted.grouped))
        except NoSnippetError as error:
            return UntimedError(str(error))
        block = fill(self._subject(name).form)
        return self._sampler.stage(block, setup) if block else UntimedError("it cannot be encoded")

    def accesses(self, form: str) -> int:
        return sum(memory.reads + memory.writes for memory in self._subject(form).memories)

    def loads(self, form: str) -> bool:
        return any(memory.reads for memory in self._subject(form).memories)

    def computes(self, form: str) -> bool:
        return not self.accesses(form) or not _is_simple(self._subject(form))

    def has_address(self, form: str) -> bool:
        return bool(self._subject(form).memories)

    def mode(self, form: str) -> str | None:
        return self._subject(form).mode

    def is_widest(self, form: str) -> bool:
        subject = self._subject(form)
        return subject.idioms.is_widest(subject.form)

    def is_eliminated(self, form: str) -> bool:
        subject = self._subject(form)
        if subject.memories or len(subject.inputs) != 1 or len(subject.outputs) != 1:
            return False
        try:
            code = self._compiler.compile(
                serial_snippet(subject, subject.inputs[0], subject.outputs[0]).snippet
            )
        except NoSnippetError:
            return False
        (time,) = self._times([self._sampler.stage(code.block, setup_of(self._compiler, code, False))], False)
        return isinstance(time, float) and time < _NO_LATENCY

    def snippet(self, wanted: Mix) -> Snippet:
        return mix([Part(self._subject(name), copies) for name, copies in wanted.parts], wanted.grouped)

    def times(self, mixes: Sequence[Mix], careful: bool) -> Times:
        staged = list(map(self._staged, mixes))
        found = iter(self._times([x for x in staged if isinstance(x, Staged)], careful))
        return [next(found) if isinstance(x, Staged) else x for x in staged]

    def _times(self, programs: Sequence[Staged], careful: bool) -> Times:
        return list(map(_cycles, self._engine.timings(self._engine.start(programs, None if careful else 1))))


def _cycles(timing: Timing | FaultError) -> float | UntimedError:
    if isinstance(timing, FaultError):
        return UntimedError(str(timing))
    if timing.doubt is Doubt.NEIGHBOUR:
        raise NoisyError(timing.doubt.value)
    # Of several speeds, the lowest common one will do: the best of several mixes is what counts.
    return (
        UntimedError(timing.doubt.value)
        if timing.doubt and timing.doubt is not Doubt.SPEEDS
        else timing.cycles
    )


def candidates(idioms: Idioms, forms: Iterable[Form]) -> list[Candidate]:
    """One simple form for each mnemonic and shape, and its widest version. The best blockers come first."""
    simple = []
    for form in forms:
        with suppress(NoSnippetError):
            subject = subjects(idioms, form)[0]
            check_mixable(subject)
            if _is_simple(subject):
                simple.append(subject)
    chosen: dict[object, Candidate] = {}
    for subject in sorted(simple, key=_drawbacks):
        form, shape = subject.form, _shape(subject)
        key: object = form.mnemonic, shape[0] - {PREDICATE} or shape[0], shape[1]  # A mask changes no port.
        if is_spare := key in chosen and idioms.is_widest(form):
            key = key, is_spare
        chosen.setdefault(
            key, Candidate(form.name, (shape, _writes_flags(subject)), not idioms.mode(form), is_spare)
        )
    return list(chosen.values())


def _is_simple(subject: Subject) -> bool:
    """Whether it can run beside any form, with no chain through its own copies."""
    if subject.special.walks or subject.special.no_latency or subject.special.traps:
        return False
    operands = subject.form.operands
    if not any(operand.explicit for operand in operands) or not any(operand.writes for operand in operands):
        return False  # A fence or a hint is limited by something other than ports.
    for variable in subject.registers:
        fixed = subject.fixed(variable)
        if fixed and (fixed.file != FLAGS or (variable.reads and variable.writes)):
            return False
    data = [v for v in subject.registers if v.name not in subject.parts and not subject.fixed(v)]
    if any(v.primary.registers and v.primary.registers.file == SPECIAL for v in data):
        return False
    if sum(v.writes for v in data) > 1:
        return False  # Zen 2 renames three exchanges a cycle, which would pass for three ports.
    accessed = [memory for memory in subject.memories if memory.reads or memory.writes]
    # Of the forms that use memory, only plain loads and stores.
    return not accessed or (len(data) == 1 and all(x.reads != data[0].reads == x.writes for x in accessed))


def _shape(subject: Subject) -> tuple[frozenset[str], frozenset[str]]:
    """The register files that it reads and those that it writes, with memory as one more."""
    ends = [
        (v.primary.registers.file if v.primary.registers else Kind.MEMORY.value, v)
        for v in subject.form.variables
        if v.name not in subject.parts and v.primary.kind is not Kind.IMMEDIATE
    ]
    files = [(file, variable) for file, variable in ends if file != FLAGS]
    return frozenset(file for file, v in files if v.reads), frozenset(file for file, v in files if v.writes)


def _writes_flags(subject: Subject) -> bool:
    return any(x.file == FLAGS for variable, x in subject.fixed_registers.items() if variable.writes)


def _drawbacks(subject: Subject) -> tuple[object, ...]:
    """A third input may borrow another port's bus, as on AMD's cores."""
    form = subject.form
    read, written = _shape(subject)
    sizes = [
        o.registers.registers[0].bits for o in form.operands if o.registers and o.explicit and not o.parent
    ]
    return (
        subject.idioms.mode(form) is not None,
        sum(v.reads and not subject.fixed(v) for v in subject.registers if v.name not in subject.parts) > 2,
        bool(subject.memories),
        len(read | written) != 1,
        any(v.reads and v.writes for v in subject.registers),  # It needs many registers to hide its latency.
        any(v.reads and subject.fixed(v) for v in subject.registers),
        not read or not written,
        any(operand.immediate and not operand.parent for operand in form.operands),
        -min(sizes, default=0),
        len(form.features),
        form.name,
    )
