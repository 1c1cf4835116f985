"""Measures a list of forms on this host, and comes back to those that a neighbour disturbed."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Self, TypeVar

from opbench.bench.engine.dispatcher import SHIFT_SECONDS
from opbench.bench.engine.patience import Patience
from opbench.bench.engine.precision import precision_named
from opbench.bench.host.identity import describe_host
from opbench.bench.host.topology import other_cores
from opbench.bench.sweep.cores import MOST_CORES, separate_cores
from opbench.bench.sweep.lane import Lane, Options, Outcome, Turn
from opbench.bench.sweep.lane_pool import LanePool, OneLane
from opbench.results.records.run import Figure, FormResult, Host, Run, figure_name
from opbench.targets.model import Form

_BATCH = 24
_WORTH_SHARING = 200
"""Fewer forms than this are done before other lanes would have started."""
_REVISITS = 2
_STUCK_SECONDS = 0.8 * SHIFT_SECONDS
"""A lane that waits this much of a turn tries a CPU that is free."""

_Figure = TypeVar("_Figure", bound=Figure)


class Session:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.lane = Lane(options)
        self.target = self.lane.target
        self.features = self.lane.runner.harness.features

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.lane.close()

    @cached_property
    def host(self) -> Host:
        return replace(
            describe_host(self.target.name, self.lane.runner, self.lane.cpu), clock=self.lane.clock.name
        )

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
        """The CPUs that can measure at the same time, as things stand."""
        if self.options.cpu is not None:
            return [self.lane.cpu]
        return separate_cores(self.target, self.lane.runner, self.lane.cpu, self.lane.canary.limit)

    def measure(self, forms: Sequence[Form]) -> Iterator[FormResult]:
        """A result for each form as it is ready, and later a better one for some."""
        latest: dict[str, Outcome] = {}
        limit = math.inf
        patience = Patience(len(forms), precision_named(self.options.precision))
        names = [form.name for form in forms]
        for _ in range(1 + _REVISITS):
            for outcome in self._visit(deque(names), patience):
                limit = min(limit, outcome.canary_limit or math.inf)
                name = outcome.result.form
                latest[name] = _merge(latest.get(name), outcome, limit)
                yield latest[name].result
            names = [name for name in names if latest[name].was_disturbed or _was_lax(latest[name], limit)]
            if patience.is_spent or not names:
                break

    def _visit(self, waiting: deque[str], patience: Patience) -> Iterator[Outcome]:
        """A lane takes forms as it has room for them, so the quiet cores get the work.

        That also settles it when a hypervisor has made two CPUs of one core: one lane works, and one sleeps.
        """
        cpus = [self.lane.cpu]
        if self.options.cpu is None:
            cpus += other_cores(self.lane.cpu)[: MOST_CORES - 1]
        lanes: OneLane | LanePool = OneLane(self.lane)
        if len(cpus) > 1 and len(waiting) >= _WORTH_SHARING:
            lanes = LanePool(replace(self.options, clock=self.lane.clock.name), cpus)
        places = dict(enumerate(lanes.cpus))
        spare = deque(cpu for cpu in cpus if cpu not in lanes.cpus)
        with closing(lanes):
            for index, cpu in places.items():
                lanes.send(index, Turn(cpu, _take(waiting), bool(waiting), patience.is_spent))
            while places:
                index, progress = lanes.receive()
                patience.note(progress.toil.clean_jobs, progress.toil.waited_seconds / len(places))
                if progress.is_idle and not waiting:
                    spare.append(places.pop(index))
                else:
                    if progress.toil.waited_seconds > _STUCK_SECONDS:
                        spare.append(places[index])
                        places[index] = spare.popleft()
                    batch = _take(waiting) if progress.has_room else []
                    lanes.send(index, Turn(places[index], batch, bool(waiting), patience.is_spent))
                yield from progress.outcomes


def _take(waiting: deque[str]) -> list[str]:
    return [waiting.popleft() for _ in range(min(_BATCH, len(waiting)))]


def _was_lax(outcome: Outcome, limit: float) -> bool:
    """Whether a better baseline has been found since."""
    return outcome.canary_limit > limit * 1.01


def _merge(earlier: Outcome | None, later: Outcome, limit: float) -> Outcome:
    """Keeps an earlier stable figure over a later unstable one, unless the baseline has moved since."""
    if not earlier or _was_lax(earlier, limit) or not later.was_disturbed:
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
