"""Generates, assembles and times forms on one CPU, one step at a time, so that no step disturbs another."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from opbench.bench import topology
from opbench.bench.canary import Canary
from opbench.bench.clock import Clock, choose_clock
from opbench.bench.confirmation import Measured
from opbench.bench.form_meter import measure_form, unmeasured
from opbench.bench.host import cpu_model
from opbench.bench.precision import precision_named
from opbench.bench.runner import FaultError, Runner, check_cpu
from opbench.bench.snippet_timer import SnippetTimer
from opbench.bench.timer import DisturbedError, Timer
from opbench.results.records import FormResult, Status
from opbench.snippets.assembler import Assembler
from opbench.snippets.plan import Plan, plan
from opbench.snippets.settings import values_for
from opbench.snippets.snippet import NoSnippetError
from opbench.targets import registry
from opbench.targets.model import Form
from opbench.targets.target import unmet

_ATTEMPTS = 3
_MOST_DISTURBANCES = 20
"""Giving up on a batch's claims wastes all that was done for it, so that is worth a long wait."""
_KEPT_PLANS = 150


@dataclass(frozen=True)
class Options:
    cpu: int | None = None
    """The one CPU to use. By default a sweep uses several, if they are separate cores."""
    precision: str = "normal"
    clock: str = "auto"
    alignment: bool = False
    settings: tuple[tuple[str, str], ...] = ()


class Outcome(NamedTuple):
    result: FormResult
    worst_canary: float
    """The highest reading behind any of its figures; infinity if one had too few clean samples."""
    canary_limit: float


class Lane:
    def __init__(self, options: Options) -> None:
        self.options, self.target = options, registry.host()
        precision = precision_named(options.precision)
        self.cpu = topology.default_cpu() if options.cpu is None else check_cpu(options.cpu)
        with ExitStack() as stack:
            self._assembler = stack.enter_context(closing(Assembler(self.target)))
            self._assembler.start()
            self.runner = stack.enter_context(closing(Runner(self.target, self.cpu)))
            self._model = cpu_model(self.cpu)
            self._precision = precision
            self._timer: SnippetTimer | None = None
            self._plans: dict[Form, Plan | FormResult] = {}
            self._attempts = Counter[Form]()
            self._resources = stack.pop_all()

    def close(self) -> None:
        self._resources.close()

    def move_to(self, cpu: int) -> None:
        """To another core of the same kind."""
        self.cpu = cpu
        self._assembler.move_to(cpu)
        self.runner.move_to(cpu)

    @cached_property
    def clock(self) -> Clock:
        return choose_clock(self.runner, self.options.clock)

    @property
    def timer(self) -> SnippetTimer:
        if self._timer is None:
            self._assembler.prepare([self.runner.harness.nop])  # Its start-up must not disturb the canary.
            self._assembler.move_to(self.cpu)
            retired = self.clock.retired
            timer = Timer(self.runner, Canary(self.runner, self._model), self._precision)
            self._timer = SnippetTimer(self.target, self._assembler, timer, retired)
        return self._timer

    def measure(self, forms: Sequence[Form], insists: bool) -> Iterator[Outcome]:
        """An outcome for each form, in order. They are assembled together, so pass a few dozen at a time.

        It stops short when the core does not fall quiet, unless it `insists` on going on regardless.
        """
        with topology.pinned(self.cpu):
            timer = self.timer.timer
            if not insists and not timer.await_quiet():
                return
            plans = self._plans_of(forms)
            batch: list[Measured] = []
            canaries: list[float] = []
            with suppress(DisturbedError):
                for made in plans:
                    timer.worst_canary = 0.0
                    batch.append(self._measure(made, insists) if isinstance(made, Plan) else Measured(made))
                    canaries.append(timer.worst_canary)
            self._confirm(batch, canaries, insists)
        for measured, canary in zip(batch, canaries, strict=True):
            yield Outcome(measured.confirmed(), canary, timer.canary.limit)

    def _measure(self, made: Plan, insists: bool) -> Measured:
        timer = self.timer.timer
        # A form that is disturbed time after time may be upsetting the canary by itself.
        self._attempts[made.form] += 1
        with timer.hurried() if insists or self._attempts[made.form] > _ATTEMPTS else timer.giving_way():
            return measure_form(self.timer, made)

    def _confirm(self, batch: Sequence[Measured], canaries: list[float], insists: bool) -> None:
        """Visits the claims in turn, so that other code comes between two visits to one."""
        timer, disturbances = self.timer.timer, 0
        while waiting := [(at, x) for at, form in enumerate(batch) for x in form.claims if not x.verdict]:
            for at, claim in waiting:
                timer.worst_canary = 0.0
                try:
                    if disturbances < _MOST_DISTURBANCES:
                        with timer.hurried() if insists else timer.giving_way():
                            claim.visit()
                    else:
                        timer.worst_canary = math.inf
                except (DisturbedError, FaultError):
                    disturbances += 1
                    continue
                if timer.worst_canary == math.inf:
                    claim.give_up()
                canaries[at] = max(canaries[at], timer.worst_canary)

    def _plans_of(self, forms: Sequence[Form]) -> list[Plan | FormResult]:
        """Assembled, and kept for a while, since forms that are handed back soon come again."""
        if len(self._plans) > _KEPT_PLANS:
            self._plans.clear()
            self._assembler.forget()
        new = {form: self._plan(form) for form in forms if form not in self._plans}
        self._assembler.prepare(
            x for made in new.values() if isinstance(made, Plan) for x in made.instructions()
        )
        self._plans |= new
        return [self._plans[form] for form in forms]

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
