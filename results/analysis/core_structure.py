"""What a run's probes say of the core, in the terms of a prediction. Only stable values count."""

from bisect import bisect_left
from collections.abc import Sequence

from opbench.results.records import structure
from opbench.results.records.dataflow import Handover
from opbench.results.records.run import Probed

_GENERAL_BYTES, _VECTOR_BYTES = 8, 16
_NEAR_LENGTH, _WHOLE = 0.9, 0.02

Curve = Sequence[tuple[float, float]]


def read_off(curve: Curve, x: float) -> float:
    """Between its points, and level beyond its ends."""
    at = bisect_left(curve, (x,))
    if not 0 < at < len(curve):
        return curve[min(at, len(curve) - 1)][1]
    (left, low), (right, high) = curve[at - 1 : at + 1]
    return low + (high - low) * (x - left) / (right - left)


class CoreStructure:
    def __init__(self, values: Sequence[Probed]) -> None:
        self._values = known = {x.name: x for x in values if x.stable and x.value is not None}
        curves = {
            name: sorted(dict(x.curve).items()) for name, x in known.items() if x.curve and not x.outcomes
        }
        self.delivery, self.scheduling, self.decoding = (
            curves.get(name, []) for name in (structure.DELIVERY, structure.SCHEDULING, structure.OP_CACHE)
        )
        self._loops = {x: own for x in structure.LOOP_LENGTHS if (own := curves.get(structure.loops_name(x)))}
        self.fused = {
            pair: x.value == 1 for x in known.values() if (pair := structure.pair_of(x, structure.FUSION))
        }
        """Of the pairs that were tried."""
        trips = {
            pair: x.value or 0 for x in known.values() if (pair := structure.pair_of(x, structure.BYPASS))
        }
        self.bypasses = {
            way: cycles / 2 for pair, cycles in trips.items() for way in (pair, pair[::-1]) if cycles
        }
        """From one kind of vector unit to another. Only the way there and back can be timed."""
        self._forwarding = {widths: x for x in values if (widths := structure.widths_of(x))}
        forwarded = (
            cycles
            for widths, x in self._forwarding.items()
            for (_, cycles), outcome in zip(x.curve, x.outcomes, strict=False)
            if max(widths) <= _GENERAL_BYTES and outcome == structure.FORWARDED
        )
        self._unrenamed = min(forwarded, default=None)
        self.renames = any(structure.RENAMED in x.outcomes for x in self._forwarding.values())

    def value(self, name: str) -> float | None:
        return self._values[name].value if name in self._values else None

    def loop(self, slots: float, length: float) -> float | None:
        """The cycles that the front end needs for a pass of so many instructions of this mean length.

        Its place in the cache lines counts too, so this is the best of the loops that are like it or longer.
        """
        nearest = min((abs(x - length) for x in self._loops), default=0)
        curves = (curve for x, curve in self._loops.items() if abs(x - length) <= max(nearest, _NEAR_LENGTH))
        best = min((cycles for curve in curves for x, cycles in curve if x >= slots), default=None)
        return best and (round(best) if abs(best - round(best)) < _WHOLE * best else best)

    def forwarding(self, handover: Handover) -> float | None:
        """The cycles from the store's data to the result of a plain load.

        None where the probe has no such case: it stores only whole vectors, so a load's own figure is better.
        """
        stored, loaded, offset, from_vector, to_vector, is_alike = handover
        if from_vector or to_vector:
            if handover.is_covered:
                return None
            # Any load that reaches past its store waits as long.
            stored, loaded, offset = (_VECTOR_BYTES, _VECTOR_BYTES, 1) if to_vector else (1, 2, 0)
        elif offset < 0:
            stored, loaded, offset = 1, 2, 0
        found = self._forwarding.get((stored, loaded))
        if not found or offset >= min(len(found.curve), len(found.outcomes)):
            return None
        cycles, outcome = found.curve[offset][1], found.outcomes[offset]
        if outcome == structure.RENAMED:
            # Below a cycle, the probe saw only the rate of its stores.
            return cycles * (cycles > 0.9) if is_alike else self._unrenamed
        return None if outcome == structure.UNKNOWN else cycles
