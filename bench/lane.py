"""Generates, assembles and times forms on one CPU, one step at a time, so that no step disturbs another."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import NamedTuple

from opbench.bench import topology
from opbench.bench.canary import Canary
from opbench.bench.form_meter import measure_form, unmeasured
from opbench.bench.host import cpu_model
from opbench.bench.precision import precision_named
from opbench.bench.runner import Runner, check_cpu
from opbench.bench.snippet_timer import SnippetTimer
from opbench.bench.timer import Timer
from opbench.results.records import FormResult, Status
from opbench.snippets.assembler import Assembler
from opbench.snippets.plan import Plan, plan
from opbench.snippets.settings import values_for
from opbench.snippets.snippet import NoSnippetError
from opbench.targets import registry
from opbench.targets.model import Form
from opbench.targets.target import unmet


@dataclass(frozen=True)
class Options:
    cpu: int | None = None
    """The one CPU to use. By default a sweep uses several, if they are separate cores."""
    precision: str = "normal"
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
            self._assembler = stack.enter_context(closing(Assembler(self.target, self.cpu)))
            self._assembler.start()
            self.runner = stack.enter_context(closing(Runner(self.target, self.cpu)))
            self._model = cpu_model(self.cpu)
            self._precision = precision
            self._timer: SnippetTimer | None = None
            self._resources = stack.pop_all()

    def close(self) -> None:
        self._resources.close()

    @property
    def timer(self) -> SnippetTimer:
        if self._timer is None:
            self._assembler.prepare([self.runner.harness.nop])  # Its start-up must not disturb the canary.
            timer = Timer(self.runner, Canary(self.runner, self._model), self._precision)
            self._timer = SnippetTimer(self.target, self._assembler, timer)
        return self._timer

    def measure(self, forms: Sequence[Form], is_revisit: bool = False) -> Iterator[Outcome]:
        """An outcome for each form, in order. They are assembled together, so pass a few dozen at a time."""
        with topology.pinned(self.cpu):
            plans = [self._plan(form) for form in forms]
            self._assembler.forget()
            self._assembler.prepare(
                x for made in plans if isinstance(made, Plan) for x in made.instructions()
            )
            timer = self.timer.timer
            if is_revisit:
                timer.renew_patience()
            for made in plans:
                timer.worst_canary = 0.0
                result = measure_form(self.timer, made) if isinstance(made, Plan) else made
                yield Outcome(result, timer.worst_canary, timer.canary.limit)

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
