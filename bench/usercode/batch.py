"""Times a list of snippets on this host, on as many cores as it is worth."""

import copyreg
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self

from opbench.bench.engine.engine import Engine, Patience
from opbench.bench.engine.pool import Pool, usable_cpus
from opbench.bench.engine.thresholds import precision_named
from opbench.bench.host.identity import describe_host
from opbench.bench.sweep.options import Options
from opbench.bench.usercode import summary
from opbench.bench.usercode.meter import BlockMeter
from opbench.bench.usercode.sampler import SandboxSampler
from opbench.results.records.snippet_records import SnippetResult
from opbench.snippets.blocks.straighten import read_block
from opbench.snippets.sources.source import Source, Unreadable
from opbench.targets import registry
from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.registers import Register

_SNIPPETS_FOR_A_CORE = 100
"""Fewer are done before another core's processes would have started."""
_LEAST_WAIT, _WAIT_FOR_A_SNIPPET, _MOST_WAIT = 3.0, 0.02, 30.0
"""Seconds without quiet after which the snippets are given up as unstable."""


def _host_register(name: str) -> Register:
    return registry.host().registers[name]


# Registers compare by identity, so another core's process must get its own for those that a source names.
copyreg.pickle(Register, lambda register: (_host_register, (register.name,)))


class Outcome(NamedTuple):
    result: SnippetResult
    exit_status: int = 0


class SandboxCore:
    """All that one core needs to time users' code."""

    def __init__(self, precision: str, timeout: float, allow_unsandboxed: bool, cpu: int) -> None:
        self._target, self._timeout, chosen = registry.host(), timeout, precision_named(precision)
        self.sampler = SandboxSampler(self._target, cpu, allow_unsandboxed)
        self.engine = Engine(self.sampler, chosen)

    def move_to(self, cpu: int) -> None:
        self.sampler.runner.move_to(cpu)

    def rest(self) -> None:
        pass

    def work(self, source: Source | Unreadable) -> Outcome:
        if isinstance(source, Unreadable):
            return Outcome(summary.failed(*source), InputError.exit_status)
        block, meter = None, BlockMeter(self._target, self.sampler, self.engine, self._timeout)
        try:
            block = read_block(self._target, source)
            return Outcome(summary.measured(meter.measure(block)))
        except OpbenchError as error:
            return Outcome(summary.failed(source.name, str(error), block), error.exit_status)


class Batch:
    def __init__(self, options: Options, timeout: float, allow_unsandboxed: bool) -> None:
        cpus, make_core = (
            usable_cpus(options.cpu),
            partial(SandboxCore, options.precision, timeout, allow_unsandboxed),
        )
        self._core = make_core(cpus[0])
        self._pool = Pool(self._core, make_core, cpus)
        self.why_unsandboxed = self._core.sampler.why_unsandboxed
        self.host = describe_host(registry.host().name, self._core.sampler.runner, cpus[0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.close()
        self._core.sampler.runner.close()

    def measure(self, sources: Sequence[Source | Unreadable]) -> Iterator[tuple[int, Outcome]]:
        """Each snippet's index and outcome, as it is ready."""
        seconds = min(_LEAST_WAIT + _WAIT_FOR_A_SNIPPET * len(sources), _MOST_WAIT)
        patience = Patience(seconds * self._core.engine.precision.patience)
        for outcomes in self._pool.map(sources, patience, len(sources) // _SNIPPETS_FOR_A_CORE):
            yield from outcomes
