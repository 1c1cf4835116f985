"""Times a list of snippets on this host, and comes back to those that a neighbour disturbed."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple, Self

from opbench.bench.engine.precision import precision_named
from opbench.bench.engine.timer import NOISY, Timer
from opbench.bench.host import topology
from opbench.bench.host.identity import cpu_model, describe_host
from opbench.bench.sweep.lane import Options
from opbench.bench.usercode import summary
from opbench.bench.usercode.meter import BlockMeter
from opbench.bench.usercode.runner import GuardedCanary, SandboxRunner
from opbench.bench.usercode.waiting import Waiter
from opbench.results.records.snippet_records import SnippetResult
from opbench.snippets.blocks.straighten import read_block
from opbench.snippets.sources.source import Source, Unreadable
from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.target import Target

_REVISITS = 2
_MOST_CONFIRMED = 200
"""More snippets than this get one visit each, unless the precision is high."""


class Outcome(NamedTuple):
    result: SnippetResult
    exit_status: int = 0


class Batch:
    def __init__(self, target: Target, options: Options, timeout: float, allow_unsandboxed: bool) -> None:
        self._target, self._is_precise = target, options.precision == "high"
        cpu = topology.default_cpu() if options.cpu is None else options.cpu
        with ExitStack() as stack:
            self.runner = stack.enter_context(closing(SandboxRunner(target, cpu, allow_unsandboxed)))
            stack.enter_context(topology.pinned(cpu))
            self.host = describe_host(target.name, self.runner, cpu)
            canary = GuardedCanary(self.runner, cpu_model(cpu))
            precision = precision_named(options.precision)
            self._waiter = Waiter(self.runner, canary, precision)
            timer = Timer(self.runner, canary, precision, self._waiter.sample)
            self._meter = BlockMeter(target, self.runner, timer, timeout)
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def measure(self, sources: Sequence[Source | Unreadable]) -> Iterator[tuple[int, Outcome]]:
        """Each snippet's index and outcome as it is ready, and later a better one for some."""
        self._meter.confirms = len(sources) <= _MOST_CONFIRMED or self._is_precise
        pending = list(range(len(sources)))
        for visit in range(1 + _REVISITS):
            self._waiter.renew_patience()
            disturbed = []
            for index in pending:
                outcome = self._outcome(sources[index])
                disturbed += [index] * (outcome.result.note == NOISY)
                if not visit or outcome.exit_status == 0:
                    yield index, outcome
            if visit and len(disturbed) > 0.9 * len(pending):
                return  # The neighbour is there to stay.
            pending = disturbed

    def _outcome(self, source: Source | Unreadable) -> Outcome:
        if isinstance(source, Unreadable):
            return Outcome(summary.failed(*source), InputError.exit_status)
        block = None
        try:
            block = read_block(self._target, source)
            return Outcome(summary.measured(self._meter.measure(block)))
        except OpbenchError as error:
            return Outcome(summary.failed(source.name, str(error), block), error.exit_status)
