"""Measures a list of forms on this host, and returns to those that a neighbour disturbed."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Self

from msgspec import structs

from opbench.bench.engine.budget import TimeBudget
from opbench.bench.engine.pool import Pool, Portion, usable_cpus
from opbench.bench.engine.stopwatch import Phase, Stopwatch
from opbench.bench.host.identity import describe_host
from opbench.bench.sweep.core import Core
from opbench.bench.sweep.options import Options
from opbench.bench.sweep.retakes import merged, open_figures
from opbench.results.records.run import FormResult, Host, Run

_FORMS_FOR_A_CORE = 150
"""Fewer are done before another core's processes would have started."""
_FORMS_IN_A_BATCH, _PORTION = 128, Portion(in_a_turn=1, at_once=17, planning=5)
_LEAST_BATCHES = 8
"""Each stage of a batch waits for its slowest program, and meanwhile the other batches go on."""
_LEAST_WAIT, _WAIT_FOR_A_FORM, _MOST_WAIT = 1.0, 0.005, 20.0
"""Seconds with no quiet, after which the forms under way are given up for now."""
_APART_FOR_A_FORM, MOST_APART = 0.002, 1.5
"""Seconds that a stable figure's takes must span. A core can keep a state for about as long."""


class Session:
    def __init__(self, options: Options) -> None:
        self.options, self.deadline = options, time.monotonic() + options.max_seconds
        self.stopwatch, self.was_interrupted = Stopwatch(), False
        self.disturbed: set[str] = set()
        """The forms of the last `measure` with a figure that only a neighbour kept from being stable."""
        with self.stopwatch.timing(Phase.STARTING):
            self.cpus = usable_cpus(options.cpu)
            self.core = Core(options, self.cpus[0])
        self.target, self.features = self.core.target, self.core.sampler.harness.features
        self.core_options = replace(options, clock=self.core.clock.name)
        """For the other cores, which must not choose another clock."""
        self.pool = Pool(self.core, partial(Core, self.core_options), self.cpus)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.pool.close()
        self.core.close()

    @cached_property
    def host(self) -> Host:
        host = describe_host(self.target.name, self.core.sampler.runner, self.cpus[0])
        return structs.replace(host, clock=self.core.clock.name)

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

    def measure(self, forms: Sequence[str], earlier: Sequence[FormResult] = ()) -> Iterator[FormResult]:
        """A result for each form as it is ready, and later a better one for some.

        A form that has an `earlier` result is measured only if some of that is in doubt.
        """
        latest, self.disturbed = {result.form: result for result in earlier}, set()
        names = [form for form in forms if form not in latest] + [x.form for x in earlier if open_figures(x)]
        wait = min(_LEAST_WAIT + _WAIT_FOR_A_FORM * len(names), _MOST_WAIT)
        apart = self.options.apart or min(_APART_FOR_A_FORM * len(names), MOST_APART)
        budget = TimeBudget(wait * self.core.engine.precision.patience, self.deadline, apart)
        if self.pool.start(cores := len(names) // _FORMS_FOR_A_CORE):
            for runner in self.core.sampler.exchange.runners:
                runner.close()  # They would only take memory, and they start again when asked.
        while names:
            for results in self.pool.map(batches(names), budget, cores, _PORTION):
                for result, is_disturbed in (found for _, batch in results for found in batch):
                    known = latest.pop(result.form, None)
                    result = merged(known, result) if known else result
                    if is_disturbed and open_figures(result):
                        latest[result.form] = result
                        self.disturbed.add(result.form)
                    else:
                        self.disturbed.discard(result.form)
                    if result != known:
                        yield result
            has_gained = len(self.disturbed) < len(names) and time.monotonic() < self.deadline
            names = sorted(self.disturbed) if has_gained else []


def batches(names: Sequence[str]) -> list[Sequence[str]]:
    """Forms with the same operands come together, so that one core plans them all.

    The first have the most programs, and take turns with lighter ones so that few are under way at once.
    The last have the plainest operands: they seldom need more takes, for which the whole job would wait.
    """
    ordered = sorted(names, key=_place)
    size = min(math.ceil(len(ordered) / _LEAST_BATCHES), _FORMS_IN_A_BATCH) or 1
    found = [ordered[at : at + size] for at in range(0, len(ordered), size)]
    heavy = len(found) // 3
    return [
        found[at] for at in sorted(range(len(found)), key=lambda at: 2 * at if at < heavy else at - heavy)
    ]


def _place(name: str) -> tuple[bool, list[str]]:
    first, *others = name.split(", ")
    operands = [first.split()[-1], *others]
    return bool(others) and len(set(operands)) == 1, operands
