"""Measures a list of forms on this host, and returns to the figures in doubt while that still gains some."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, cached_property, partial
from typing import Self

from msgspec import structs

from opbench.bench.engine.pool import PROGRAMS_OF_AN_ITEM, Pool, usable_cpus
from opbench.bench.engine.program import Doubt
from opbench.bench.engine.stopwatch import Phase, Stopwatch
from opbench.bench.engine.watch import Patience
from opbench.bench.figures.form_meter import Outcome, open_figures
from opbench.bench.host.identity import describe_host
from opbench.bench.sweep.core import Core, Order
from opbench.bench.sweep.options import Options
from opbench.bench.sweep.siblings import suspects
from opbench.results.records.run import FormResult, Host, Run

_FORMS_FOR_A_CORE = 50
"""Fewer are done before another core's processes would have started."""
_FIRST_WAIT, _FIRST_WAIT_FOR_A_FORM = 0.7, 0.001
"""Seconds with nothing settled, after which the first pass goes on: much can be had beside a neighbour."""
_LEAST_WAIT, _WAIT_FOR_A_FORM, _MOST_WAIT = 3.0, 0.02, 30.0
"""Likewise, after which a later pass gives up."""
_PROGRAMS_OF_A_SEARCH = 8
"""A second look at a figure begins with one chain, and then tries all its shapes at once."""
_GRACE = 0.05
"""Of its time. So much more goes to the chains that are left at the end, which need no quiet."""


class Session:
    def __init__(self, options: Options) -> None:
        self.options, self.deadline = options, time.monotonic() + options.max_seconds
        self.stopwatch, self.was_interrupted = Stopwatch(), False
        self._latest: dict[str, Outcome] = {}
        with self.stopwatch.timing(Phase.STARTING):
            self.cpus = usable_cpus(options.cpu)
            self.core = Core(options, self.cpus[0])
        self.target, self.features = self.core.target, self.core.sampler.harness.features
        self._family = cache(self.target.family)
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

    @property
    def disturbed(self) -> int:
        """How many forms of the last `measure` have a figure that only a neighbour kept from settling."""
        return sum(Doubt.NEIGHBOUR in x.doubts and open_figures(x.result) > 0 for x in self._latest.values())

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

        Of a form that has an `earlier` result, only what is in doubt is measured.
        """
        latest = self._latest = {result.form: Outcome(result) for result in earlier}
        orders = [Order(form) for form in forms if form not in latest]
        orders += [Order(result.form, result) for result in earlier if open_figures(result)]
        factor, deadline = self.core.engine.precision.patience, self.deadline
        later_wait = min(_LEAST_WAIT + _WAIT_FOR_A_FORM * len(forms), _MOST_WAIT)
        first_wait = _FIRST_WAIT + _FIRST_WAIT_FOR_A_FORM * len(forms)
        patience, left = Patience(first_wait * factor, deadline, _GRACE * self.options.max_seconds), math.inf
        retaken = Counter[str]()
        while True:
            programs_each = _PROGRAMS_OF_A_SEARCH if any(x.suspects for x in orders) else PROGRAMS_OF_AN_ITEM
            for results in self.pool.map(orders, patience, len(orders) // _FORMS_FOR_A_CORE, programs_each):
                for _, outcome in results:
                    known, latest[outcome.result.form] = latest.get(outcome.result.form), outcome
                    if not known or known.result != outcome.result:
                        yield outcome.result
            orders, patience = self._retakes(latest, retaken), patience._replace(seconds=later_wait * factor)
            before, left = left, sum(open_figures(latest[x.form].result) + len(x.suspects) for x in orders)
            if not 0 < left < before or time.monotonic() > deadline or self.core.sampler.harness.emulated:
                break
            retaken.update(order.form for order in orders if Doubt.NEIGHBOUR not in latest[order.form].doubts)

    def _retakes(self, latest: Mapping[str, Outcome], retaken: Counter[str]) -> list[Order]:
        """Code that has several speeds gets a third try, whose batch is mostly small enough to be run in."""
        apart = suspects((outcome.result for outcome in latest.values()), self._family)
        return [
            Order(form, result, tuple(apart.get(form, ())))
            for form, (result, doubts) in latest.items()
            if Doubt.NEIGHBOUR in doubts
            or (form in apart and not retaken[form])
            or (Doubt.SPEEDS in doubts and retaken[form] < 2)
        ]
