"""Generates, assembles and times forms on one CPU, one step at a time, so that no step disturbs another."""

import math
import time
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from opbench.bench.engine.canary import Canary
from opbench.bench.engine.clock import Clock, choose_clock
from opbench.bench.engine.dispatcher import SHIFT_SECONDS, Dispatcher, Toil
from opbench.bench.engine.precision import precision_named
from opbench.bench.engine.runner import Runner, check_cpu
from opbench.bench.engine.tasks import Promise
from opbench.bench.engine.timer import Timer
from opbench.bench.figures.form_meter import measure_form, unmeasured
from opbench.bench.figures.snippet_timer import SnippetTimer
from opbench.bench.host import topology
from opbench.bench.host.identity import cpu_model
from opbench.results.records.run import FormResult, Status
from opbench.snippets.assembler import Assembler
from opbench.snippets.plan import Plan, plan
from opbench.snippets.settings import values_for
from opbench.snippets.snippet import NoSnippetError
from opbench.targets import registry
from opbench.targets.model import Form
from opbench.targets.target import unmet

_ENOUGH_JOBS = 80
"""In the worker's queue. They last for longer than a core usually stays quiet."""
_KEPT_INSTRUCTIONS = 10_000


@dataclass(frozen=True)
class Options:
    cpu: int | None = None
    """The one CPU to use. By default a sweep uses several, if they are separate cores."""
    precision: str = "normal"
    clock: str = "auto"
    alignment: bool = False
    settings: tuple[tuple[str, str], ...] = ()


class Turn(NamedTuple):
    """What a lane is told each time that it reports."""

    cpu: int
    forms: Sequence[str]
    """New ones, by name. They are assembled together, so pass a few dozen."""
    has_more: bool
    """More forms are to come, once it has room for them."""
    insists: bool
    """Go on without waiting for a quiet core."""


class Outcome(NamedTuple):
    result: FormResult
    was_disturbed: bool
    canary_limit: float
    """What counted as clean when the form was begun."""


class Progress(NamedTuple):
    outcomes: list[Outcome]
    """In the order in which the forms came."""
    toil: Toil
    has_room: bool
    is_idle: bool


class Lane:
    def __init__(self, options: Options) -> None:
        self.options, self.target = options, registry.host()
        self._precision = precision_named(options.precision)
        self.cpu = topology.default_cpu() if options.cpu is None else check_cpu(options.cpu)
        self._begun = deque[Promise[Outcome]]()
        with ExitStack() as stack:
            self._assembler = stack.enter_context(closing(Assembler(self.target)))
            self._assembler.start()
            self.runner = stack.enter_context(closing(Runner(self.target, self.cpu)))
            self._model = cpu_model(self.cpu)
            self._resources = stack.pop_all()

    def close(self) -> None:
        self._resources.close()

    @cached_property
    def clock(self) -> Clock:
        return choose_clock(self.runner, self.options.clock)

    @cached_property
    def canary(self) -> Canary:
        self._assembler.prepare([self.runner.harness.nop])  # Its start-up must not disturb the canary.
        self._assembler.move_to(self.cpu)
        _ = self.clock  # The canary is read by it.
        return Canary(self.runner, self._model)

    @cached_property
    def dispatcher(self) -> Dispatcher:
        dispatcher = Dispatcher(self.runner, self.canary)
        self._resources.callback(dispatcher.clear)
        return dispatcher

    @cached_property
    def timer(self) -> SnippetTimer:
        timer = Timer(self.runner, self.canary, self._precision, self.dispatcher.sample)
        return SnippetTimer(self.target, self._assembler, timer, self.dispatcher.tasks, self.clock.retired)

    def advance(self, turn: Turn) -> Progress:
        """Works on all the forms that it has, for a moment."""
        if turn.cpu != self.cpu:
            self.cpu = turn.cpu
            self._assembler.move_to(turn.cpu)
            self.runner.move_to(turn.cpu)
        with topology.pinned(self.cpu):
            dispatcher, toil = self.dispatcher, Toil()
            self._begin([form for name in turn.forms if (form := self.target.form(name))])
            until = time.monotonic() + SHIFT_SECONDS
            while True:
                if not turn.has_more and self._has_room:
                    dispatcher.tasks.hurry()  # There is no other work to fill a pause with.
                dispatcher.tasks.run()
                if not dispatcher.backlog or time.monotonic() > until or (turn.has_more and self._has_room):
                    break
                toil = toil.plus(dispatcher.work(turn.insists))
        outcomes = []
        while self._begun and self._begun[0].is_kept:
            outcomes.append(dispatcher.tasks.result(self._begun.popleft()))
        return Progress(outcomes, toil, self._has_room, not self._begun)

    def abandon(self) -> None:
        """Drops the forms that are under way, as after Ctrl-C."""
        if self._begun:
            self._begun.clear()
            self.dispatcher.clear()

    @property
    def _has_room(self) -> bool:
        return self.dispatcher.backlog < _ENOUGH_JOBS

    def _begin(self, forms: Sequence[Form]) -> None:
        if not forms:
            return
        plans = [self._plan(form) for form in forms]
        self._assembler.forget(_KEPT_INSTRUCTIONS)
        self._assembler.prepare(x for made in plans if isinstance(made, Plan) for x in made.instructions())
        start = self.dispatcher.tasks.start
        self._begun.extend(start(partial(self._measure, made), owner=object()) for made in plans)

    def _measure(self, made: Plan | FormResult) -> Outcome:
        if not isinstance(made, Plan):
            return Outcome(made, False, 0.0)
        limit = self.canary.limit if self.canary.baseline else math.inf
        result = measure_form(self.timer, made)
        return Outcome(result, self.dispatcher.tasks.owner in self.dispatcher.disturbed, limit)

    def _plan(self, form: Form) -> Plan | FormResult:
        target = self.target
        assert target.idioms
        if missing := unmet(form.features, self.runner.harness.features):
            return unmeasured(target, form, Status.SKIPPED, f"this CPU or kernel lacks {', '.join(missing)}")
        try:
            settings = values_for(target, form, self.options.settings)
            return plan(target.idioms, form, settings, self.options.alignment)
        except NoSnippetError as error:
            return unmeasured(target, form, Status.SKIPPED, str(error))
