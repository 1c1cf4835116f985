"""This host as a machine that times mixes, and the forms that could be its blockers."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from opbench.bench.engine.runner import FaultError
from opbench.bench.engine.timer import NOISY, WARM_STRETCH, Timing
from opbench.bench.figures.snippet_timer import SnippetTimer
from opbench.bench.ports.classes import Candidate
from opbench.bench.ports.gauge import Mix, NoisyError, UntimedError
from opbench.snippets.mix import Part, check_mixable, mix
from opbench.snippets.serial import serial_snippet
from opbench.snippets.snippet import NoSnippetError, Snippet
from opbench.snippets.subject import Subject, subjects
from opbench.targets.idioms import Idioms
from opbench.targets.model import Form, Kind
from opbench.targets.registers import FLAGS, SPECIAL

_PATIENCE_SECONDS = 30.0
"""The longest wait for a quiet core."""
_EARNED_SECONDS = 0.1
"""How much waiting each good timing pays for."""
_AGREEING = 0.01
_NO_LATENCY = 0.5
_CAREFUL_STRETCH = 20
"""A mix of busy vector units, or of loads and stores, may need 100 µs to reach its full speed."""


class HostMachine:
    """Use it pinned to the timer's CPU."""

    def __init__(self, timer: SnippetTimer) -> None:
        self._timer = timer
        self.each = timer.tasks.each
        self.renew_patience()
        self.nop, self.plain = timer.harness.filler.form.name, timer.harness.cycle.form.name
        self._subjects: dict[str, Subject] = {}
        self._prepared: dict[Mix, Snippet] = {}

    def renew_patience(self) -> None:
        self._deadline = time.monotonic() + _PATIENCE_SECONDS

    def _subject(self, name: str) -> Subject:
        if name not in self._subjects:
            target = self._timer.target
            form = target.form(name)
            if not form or not target.idioms:
                raise NoSnippetError(f"there is no form {name}")
            self._subjects[name] = subjects(target.idioms, form)[0]
        return self._subjects[name]

    def accesses(self, form: str) -> int:
        return sum(memory.reads + memory.writes for memory in self._subject(form).memories)

    def computes(self, form: str) -> bool:
        return not self.accesses(form) or not _is_simple(self._subject(form))

    def is_eliminated(self, form: str) -> bool:
        subject = self._subject(form)
        if subject.memories or len(subject.inputs) != 1 or len(subject.outputs) != 1:
            return False
        try:
            chain = serial_snippet(subject, subject.inputs[0], subject.outputs[0])
            return self._quiet_timing(chain.snippet, WARM_STRETCH, rough=True).cycles < _NO_LATENCY
        except (FaultError, NoSnippetError):
            return False

    def snippet(self, wanted: Mix) -> Snippet:
        return mix([Part(self._subject(name), copies) for name, copies in wanted.parts], wanted.grouped)

    def prepare(self, mixes: Sequence[Mix]) -> None:
        self._prepared = {}
        for wanted in mixes:
            with suppress(NoSnippetError):
                self._prepared[wanted] = self.snippet(wanted)
        self._timer.assembler.prepare(x for snippet in self._prepared.values() for x in snippet.code)

    def time(self, mix: Mix, careful: bool) -> float:
        try:
            snippet = self._prepared.get(mix) or self.snippet(mix)
            stretch = _CAREFUL_STRETCH if careful else WARM_STRETCH
            timing = self._quiet_timing(snippet, stretch, rough=True)
            if timing.spread > _AGREEING * timing.cycles:
                timing = self._quiet_timing(snippet, stretch, rough=not careful)
        except (FaultError, NoSnippetError) as error:
            raise UntimedError(str(error)) from None
        if timing.drift:
            raise UntimedError(timing.drift)
        # The best of several times is what counts, so one whose samples disagree must not be flattered.
        return timing.cycles + (timing.spread if timing.spread > _AGREEING * timing.cycles else 0)

    def _quiet_timing(self, snippet: Snippet, stretch: int, rough: bool) -> Timing:
        while True:
            timing, now = self._timer.time(snippet, rough=rough, stretch=stretch), time.monotonic()
            if timing.is_quiet and timing.cycles > 0:
                self._deadline = min(max(self._deadline, now) + _EARNED_SECONDS, now + _PATIENCE_SECONDS)
                return timing
            if now > self._deadline:
                raise NoisyError(NOISY)


def candidates(idioms: Idioms, forms: Iterable[Form]) -> list[Candidate]:
    """One simple form for each mnemonic and shape, the best blockers first."""
    simple = []
    for form in forms:
        with suppress(NoSnippetError):
            subject = subjects(idioms, form)[0]
            check_mixable(subject)
            if _is_simple(subject):
                simple.append(subject)
    chosen: dict[object, Candidate] = {}
    for subject in sorted(simple, key=_drawbacks):
        shape = _shape(subject)
        chosen.setdefault(
            (subject.form.mnemonic, shape), Candidate(subject.form.name, shape, not idioms.mode(subject.form))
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


def _drawbacks(subject: Subject) -> tuple[object, ...]:
    form = subject.form
    read, written = _shape(subject)
    sizes = [
        o.registers.registers[0].bits for o in form.operands if o.registers and o.explicit and not o.parent
    ]
    return (
        subject.idioms.mode(form) is not None,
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
