"""All that one core needs to look for ports."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from opbench.bench.engine.tasks import Promise
from opbench.bench.ports.counting import Pace, UopCounter
from opbench.bench.ports.discovery import proven_layout
from opbench.bench.ports.fit import Finding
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
    paces: Mapping[str, Pace | None]


class PortsCore:
    def __init__(self, core: Core) -> None:
        self._core, self.engine = core, core.engine
        self.move_to, self.rest = core.move_to, core.rest
        self._counters: Promise[list[UopCounter]] | None = None
        self._machine = HostMachine(core.sampler, core.engine, core.compiler)

    @classmethod
    def on(cls, options: Options, cpu: int) -> Self:
        return cls(Core(options, cpu))

    def work(self, item: FindLayout | CountUops) -> Layout | dict[str, Finding] | NoisyError:
        try:
            return self._layout(item.known) if isinstance(item, FindLayout) else self._count(item)
        except NoisyError as error:
            return error

    def _layout(self, known: Layout | None) -> Layout:
        target = self._core.target
        assert target.idioms
        simple = candidates(target.idioms, swept_forms(target, self._core.sampler.harness.features))
        return proven_layout(Gauge(self._machine), simple, known)

    def _count(self, item: CountUops) -> dict[str, Finding]:
        tasks, found = self.engine.tasks, dict[str, Finding]()
        if not self._counters or self._counters.error:
            self._counters = tasks.start(lambda: self._new_counters(item.layout))
        for is_widest, counter in enumerate(tasks.result(self._counters)):
            paces = {x: pace for x, pace in item.paces.items() if self._machine.is_widest(x) == is_widest}
            found.update(zip(paces, counter.find(paces), strict=True))
        return found

    def _new_counters(self, layout: Layout) -> list[UopCounter]:
        gauge = Gauge(self._machine)
        return [UopCounter(gauge, blockers) for blockers in layouts(gauge, layout)]
