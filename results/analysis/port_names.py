"""Works out which of a model's resources a run's ports are, from the forms that use both."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

from opbench.results.analysis.predictions import Answers, Prediction
from opbench.results.records.run import FormResult, PortUse

Units = frozenset[str]

_LEAST_OVERLAP = 0.3
"""Of the forms that use a set of ports, or else of those that use a resource, whichever are fewer."""
_LEAST_FORMS = 3
_FASTER_THAN_PORTS = 0.85


def believed_ports(form: FormResult) -> tuple[PortUse, ...] | None:
    """None if it has none, or ran faster than they allow."""
    rates = [rate.cycles for rate in form.throughput if rate.cycles is not None and rate.variant is None]
    uses = form.ports or ()
    for use in uses:
        cycles = sum(x.count * x.cycles for x in uses if set(x.ports) <= set(use.ports))
        if not use.ports or min(rates, default=math.inf) < _FASTER_THAN_PORTS * cycles / len(use.ports):
            return None
    return form.ports


class PortNames:
    def __init__(self, forms: Iterable[FormResult], predictions: Answers, units: Mapping[str, Units]) -> None:
        """`units` has each resource's pipes. Resources with the same pipes are one."""
        self._units = units
        together: Counter[tuple[Units, Units]] = Counter()
        seen: Counter[Units] = Counter()
        self._users: Counter[str] = Counter()
        for form in forms:
            if form.ports and isinstance(prediction := predictions.get(form.form), Prediction):
                measured = {frozenset(use.ports) for use in form.ports}
                modelled = {units[name] for name, _ in prediction.resources}
                self._users.update(name for name, _ in prediction.resources)
                seen.update([*measured, *modelled])
                together.update(
                    (ports, pipes) for ports in measured for pipes in modelled if len(ports) == len(pipes)
                )

        def likeness(pair: tuple[Units, Units]) -> tuple[float, list[list[str]]]:
            return -together[pair] / (seen[pair[0]] + seen[pair[1]]), list(map(sorted, pair))

        self._pipes: dict[Units, Units] = {}
        for ports, pipes in sorted(together, key=likeness):
            least = max(_LEAST_FORMS, _LEAST_OVERLAP * min(seen[ports], seen[pipes]))
            is_free = ports not in self._pipes and pipes not in self._pipes.values()
            # Two sets must overlap in the model just as they do in the run.
            fits = all(len(ports & theirs) == len(pipes & ours) for theirs, ours in self._pipes.items())
            if is_free and fits and together[ports, pipes] >= least:
                self._pipes[ports] = pipes
        self.seen_units: Units = frozenset().union(*self._pipes.values())

    def units_of(self, form: FormResult) -> Counter[Units] | None:
        """The cycles that a form takes of each resource. None unless all its ports have one."""
        cycles: Counter[Units] = Counter()
        for use in form.ports or ():
            if frozenset(use.ports) not in self._pipes:
                return None
            cycles[self._pipes[frozenset(use.ports)]] += use.count * use.cycles
        return cycles or None

    def lacking(self, form: FormResult, prediction: Prediction) -> list[str] | None:
        """The resources that a form runs on and its class does not name. None if that cannot be told."""
        measured = self.units_of(form)
        if measured is None:
            return None
        named = {self._units[name] for name, _ in prediction.resources}
        others = (pipes for pipes in measured if pipes not in named)
        return [
            max((x for x in self._units if self._units[x] == pipes), key=self._users.__getitem__)
            for pipes in others
        ]
