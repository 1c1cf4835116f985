"""All that one core needs to look for ports."""

from typing import NamedTuple, Self

from opbench.bench.engine.tasks import Promise
from opbench.bench.ports.counting import Finding, Pace, UopCounter
from opbench.bench.ports.discovery import discover, still_holds
from opbench.bench.ports.gauge import Gauge, NoisyError
from opbench.bench.ports.host_machine import HostMachine, candidates
from opbench.bench.ports.layout import Layout
from opbench.bench.ports.widest import layouts
from opbench.bench.sweep.choice import swept_forms
from opbench.bench.sweep.core import Core
from opbench.bench.sweep.options import Options


class FindLayout(NamedTuple):
    known: Layout | None
    """To be used again if it holds."""


class CountUops(NamedTuple):
    layout: Layout
    form: str
    pace: Pace | None


class PortsCore:
    def __init__(self, core: Core) -> None:
        self._core, self.engine = core, core.engine
        self.move_to, self.rest = core.move_to, core.rest
        self._counters: Promise[list[UopCounter]] | None = None
        self._machine = HostMachine(
            core.sampler, core.engine, core.compiler.batching(core.engine.tasks.defer)
        )

    @classmethod
    def on(cls, options: Options, cpu: int) -> Self:
        return cls(Core(options, cpu))

    def work(self, item: FindLayout | CountUops) -> Layout | Finding | NoisyError:
        try:
            return self._layout(item.known) if isinstance(item, FindLayout) else self._count(item)
        except NoisyError as error:
            return error

    def _layout(self, known: Layout | None) -> Layout:
        gauge, target = Gauge(self._machine), self._core.target
        if known and still_holds(gauge, known):
            return known
        assert target.idioms
        return discover(
            gauge, candidates(target.idioms, swept_forms(target, self._core.sampler.harness.features))
        )

    def _count(self, item: CountUops) -> Finding:
        tasks = self.engine.tasks
        if not self._counters or self._counters.error:
            self._counters = tasks.start(lambda: self._new_counters(item.layout))
        return tasks.result(self._counters)[self._machine.is_widest(item.form)].find(item.form, item.pace)

    def _new_counters(self, layout: Layout) -> list[UopCounter]:
        gauge = Gauge(self._machine)
        return [UopCounter(gauge, blockers) for blockers in layouts(gauge, layout)]
