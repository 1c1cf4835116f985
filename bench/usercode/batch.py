"""Times a list of snippets on this host, on as many cores as it is worth."""

import copyreg
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from typing import NamedTuple, Self

from msgspec.structs import replace

from opbench.bench.engine.budget import TimeBudget
from opbench.bench.engine.engine import Engine
from opbench.bench.engine.pool import Pool, Portion, usable_cpus
from opbench.bench.engine.program import Precision, precision_named
from opbench.bench.host.identity import describe_host
from opbench.bench.sweep.options import Options
from opbench.bench.usercode import summary
from opbench.bench.usercode.conditions import USUAL, Conditions
from opbench.bench.usercode.dataflow import dataflow_of
from opbench.bench.usercode.host_bounds import HostBounds
from opbench.bench.usercode.meter import Meter
from opbench.bench.usercode.sampler import Attempt, SandboxSampler
from opbench.bench.usercode.staging import Staging
from opbench.results.records.run import Host
from opbench.results.records.snippet_records import SnippetResult
from opbench.snippets.blocks.straighten import read_block
from opbench.snippets.blocks.whole_loop import along_one_way
from opbench.snippets.sources.source import Source, Unreadable
from opbench.targets import registry
from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.registers import Register

_SNIPPETS_FOR_A_CORE = 150
"""Fewer are done before another core's processes would have started."""
_MOST_HELD = 1 << 30
"""Bytes of working sets at one time."""
_LEAST_WAIT, _WAIT_FOR_A_SNIPPET, _MOST_WAIT = 3.0, 0.02, 30.0
"""Seconds with no quiet, after which the snippets are given up as unstable."""


def _host_register(name: str) -> Register:
    return registry.host().registers[name]


# Registers compare by identity, so another core's process must get its own for those that a source names.
copyreg.pickle(Register, lambda register: (_host_register, (register.name,)))


class Setting(NamedTuple):
    """Where a snippet ran."""

    host: Host
    why_unsandboxed: str | None
    why_no_bounds: str | None


class Outcome(NamedTuple):
    result: SnippetResult
    exit_status: int
    setting: Setting


class SandboxCore:
    """All that one core needs to time users' code. It starts no process until it has work."""

    def __init__(
        self, precision: Precision, timeout: float, allow_unsandboxed: bool, conditions: Conditions, cpu: int
    ) -> None:
        self._precision, self._timeout, self._allow_unsandboxed = precision, timeout, allow_unsandboxed
        self._conditions, self._cpu, self._closing = conditions, cpu, ExitStack()

    @cached_property
    def _sampler(self) -> SandboxSampler:
        sampler = SandboxSampler(registry.host(), self._cpu, self._allow_unsandboxed)
        self._closing.callback(sampler.runner.close)
        return sampler

    @cached_property
    def engine(self) -> Engine[Attempt]:
        return Engine(self._sampler, self._precision)

    @cached_property
    def _host(self) -> Host:
        host = describe_host(registry.host().name, self._sampler.runner, self._cpu)
        return replace(host, store_bypass=self._sampler.store_bypass)

    @cached_property
    def _bounds(self) -> HostBounds:
        return HostBounds(self._host, self.engine.tasks.defer, self._conditions.explains)

    def close(self) -> None:
        self._closing.close()

    def move_to(self, cpu: int) -> None:
        self._sampler.runner.move_to(cpu)

    def rest(self) -> None:
        pass

    def work(self, source: Source | Unreadable) -> Outcome:
        result, status = self._result(source)
        return Outcome(
            result,
            status,
            Setting(self._host, self._sampler.why_unsandboxed, self._bounds.problem),
        )

    def _result(self, source: Source | Unreadable) -> tuple[SnippetResult, int]:
        if isinstance(source, Unreadable):
            return summary.failed(*source), InputError.exit_status
        block, target = None, registry.host()
        try:
            block = read_block(target, source)
            staging = Staging(target, self._sampler, self.engine, self._timeout)
            measurement = Meter(staging, block, self._conditions, self._timeout).measure()
        except OpbenchError as error:
            return summary.failed(source.name, str(error), block), error.exit_status
        ran, surprises = measurement.block, measurement.surprises
        dataflow = dataflow_of(target, along_one_way(ran) if surprises else ran)
        return self._bounds.added_to(summary.measured(measurement), dataflow, surprises), 0


class Batch:
    def __init__(
        self, options: Options, timeout: float, allow_unsandboxed: bool, conditions: Conditions = USUAL
    ) -> None:
        cpus, self._precision = usable_cpus(options.cpu), precision_named(options.precision)
        make_core = partial(SandboxCore, self._precision, timeout, allow_unsandboxed, conditions)
        self._core = make_core(cpus[0])
        # Snippets with working sets would take each other's cache on several cores, and memory on one.
        size = conditions.working_set
        at_once = min(max(_MOST_HELD // size, 1), Portion().in_a_turn) if size else 0
        self._portion = Portion(1, at_once) if size else Portion()
        self._pool = Pool(self._core, make_core, cpus[:1] if size else cpus)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.close()
        self._core.close()

    def measure(self, sources: Sequence[Source | Unreadable]) -> Iterator[tuple[int, Outcome]]:
        """Each snippet's index and outcome, as it is ready."""
        seconds = min(_LEAST_WAIT + _WAIT_FOR_A_SNIPPET * len(sources), _MOST_WAIT)
        budget = TimeBudget(seconds * self._precision.patience)
        for outcomes in self._pool.map(sources, budget, len(sources) // _SNIPPETS_FOR_A_CORE, self._portion):
            yield from outcomes
