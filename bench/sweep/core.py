"""All that one core needs to measure forms."""

from contextlib import ExitStack, closing
from typing import NamedTuple

from opbench.bench.engine.clock import choose_clock
from opbench.bench.engine.engine import Engine
from opbench.bench.engine.program import Doubt
from opbench.bench.engine.sampler import Sampler
from opbench.bench.engine.thresholds import precision_named
from opbench.bench.figures.context import Context
from opbench.bench.figures.form_meter import Outcome, measure_form, open_figures
from opbench.bench.figures.helper_costs import HelperCosts
from opbench.bench.figures.snippet_timer import SnippetTimer
from opbench.bench.figures.usual_code import make_usual_code
from opbench.bench.sweep.options import Options
from opbench.results.records.run import FormResult
from opbench.snippets import cache
from opbench.snippets.compiler import Compiler
from opbench.snippets.form_code import FormCode
from opbench.targets import registry


class Order(NamedTuple):
    form: str
    before: FormResult | None = None
    suspects: tuple[str, ...] = ()
    """As `measure_form` takes them."""


class Core:
    def __init__(self, options: Options, cpu: int) -> None:
        self._options = options
        precision = precision_named(options.precision)
        with ExitStack() as stack:
            self.sampler = sampler = stack.enter_context(closing(Sampler(cpu)))
            self.target = registry.host()
            self.engine = Engine(sampler, precision)
            self.clock = choose_clock(sampler, options.clock)
            compiler = Compiler(self.target, sampler.harness, self.engine.tasks.defer)
            self.compiler = stack.enter_context(closing(compiler))
            self.timer = SnippetTimer(sampler, self.engine, compiler, self.clock.retired)
            key = cache.fingerprint(self.target.name, sampler.harness)
            self._cache = stack.enter_context(closing(cache.Cache(cache.default_path(), key)))
            stack.callback(self.engine.clear)
            self._resources = stack.pop_all()
        self._costs = HelperCosts(self.timer)

    def close(self) -> None:
        self._resources.close()

    def move_to(self, cpu: int) -> None:
        self.sampler.runner.move_to(cpu)
        self.compiler.assembler.move_to(cpu)

    def rest(self) -> None:
        self._cache.flush()

    def form_names(self) -> list[str]:
        """Of a whole sweep. They are kept with the code, since listing them takes a while."""
        shelf, features = self._cache.shelf("user forms"), self.sampler.harness.features
        names = shelf.piece(None, list[str], lambda: self.target.user_form_names(features))
        self._cache.save(shelf)
        self._cache.flush()
        return names

    def prepare(self, order: Order) -> None:
        if not order.before and self._cache.is_kept and (code := self._code(order.form)).is_new:
            make_usual_code(code, self.engine.tasks)
            code.save()

    def _code(self, form: str) -> FormCode:
        return FormCode(self.compiler, self._cache, form, self._options.settings, self._options.alignment)

    def work(self, order: Order) -> Outcome:
        if order.before and self.engine.watch.is_overdue:
            return Outcome(order.before, frozenset([Doubt.NEIGHBOUR] * bool(open_figures(order.before))))
        code = self._code(order.form)
        timer = self.timer.forgetful() if order.suspects else self.timer
        outcome = measure_form(Context(self.target, timer, self._costs, code), order.before, order.suspects)
        code.save()
        return outcome
