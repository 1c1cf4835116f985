"""Measures a list of forms on this host, and comes back to those that a neighbour disturbed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Self, TypeVar

from opbench.bench.host import describe_host
from opbench.bench.lane import Lane, Options, Outcome
from opbench.bench.lane_pool import LanePool
from opbench.results.records import Figure, FormResult, Host, Run, figure_name
from opbench.targets.model import Form

_BATCH = 32
_ROUND = 8
"""Batches for each CPU between two tests of which CPUs are separate cores."""
_WORTH_SHARING = 6
"""Fewer batches than this are done before other lanes would have started."""
_REVISITS = 3

_Figure = TypeVar("_Figure", bound=Figure)


class Session:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.lane = Lane(options)
        self.target = self.lane.target
        self.features = self.lane.runner.harness.features
        self._pool = LanePool(options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.close()
        self.lane.close()

    @cached_property
    def host(self) -> Host:
        return describe_host(self.target.name, self.lane.runner, self.lane.cpu)

    def begin(self, label: str | None = None, settings: Mapping[str, str] | None = None) -> Run:
        """A run with no forms yet."""
        options = self.options
        chosen = {
            "precision": options.precision,
            **{f"set {name}": value for name, value in options.settings},
        }
        if options.alignment:
            chosen["alignment"] = "yes"
        created = datetime.now(UTC).isoformat(timespec="seconds")
        return Run(host=self.host, label=label, created=created, settings={**chosen, **(settings or {})})

    def cpus(self) -> list[int]:
        """The CPUs that can measure at the same time."""
        if self.options.cpu is not None:
            return [self.lane.cpu]
        from opbench.bench.cores import separate_cores

        return separate_cores(
            self.target, self.lane.runner, self.lane.cpu, self.lane.timer.timer.canary.limit
        )

    def measure(self, forms: Sequence[Form]) -> Iterator[FormResult]:
        """A result for each form as it is ready, and later a better one for some."""
        latest: dict[str, Outcome] = {}
        limit = float("inf")
        for visit in range(1 + _REVISITS):
            for outcome in self._visit(forms, is_revisit=visit > 0):
                limit = min(limit, outcome.canary_limit)
                name = outcome.result.form
                latest[name] = _merge(latest.get(name), outcome, limit)
                yield latest[name].result
            disturbed = [form for form in forms if latest[form.name].worst_canary > limit]
            if visit and len(disturbed) > 0.9 * len(forms):
                break  # The neighbour is there to stay.
            forms = disturbed

    def _visit(self, forms: Sequence[Form], is_revisit: bool) -> Iterator[Outcome]:
        batches = [forms[start : start + _BATCH] for start in range(0, len(forms), _BATCH)]
        while batches:
            # A hypervisor moves virtual CPUs about, so which of them share a core is asked again and again.
            cpus = self.cpus() if len(batches) >= _WORTH_SHARING else [self.lane.cpu]
            count = _ROUND * len(cpus)
            taken, batches = batches[:count], batches[count:]
            if len(cpus) > 1:
                yield from self._pool.measure(taken, cpus, is_revisit)
            else:
                for index, batch in enumerate(taken):
                    yield from self.lane.measure(batch, is_revisit and index == 0)


def _merge(earlier: Outcome | None, later: Outcome, limit: float) -> Outcome:
    """Keeps an earlier stable figure over a later unstable one, unless the baseline has moved since."""
    if not earlier or earlier.canary_limit > limit * 1.01 or later.worst_canary <= limit:
        return later
    result = replace(
        later.result,
        latency=_steadier(earlier.result.latency, later.result.latency),
        throughput=_steadier(earlier.result.throughput, later.result.throughput),
    )
    return later._replace(result=result)


def _steadier(earlier: Iterable[_Figure], later: Iterable[_Figure]) -> tuple[_Figure, ...]:
    stable = {figure_name(figure): figure for figure in earlier if figure.stable}
    return tuple(figure if figure.stable else stable.get(figure_name(figure), figure) for figure in later)
