"""Which values of a core's structure differ between two runs, or have got worse over many."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from opbench.results.analysis.gate import Coverage, Unjudged
from opbench.results.analysis.sources import Source, began, is_twin
from opbench.results.records.run import Probed
from opbench.results.records.structure import is_cost

_LEAST_SHARE, _LEAST_AMOUNT = 0.1, 0.5
"""A knee is read to 5% on either side, and half a cycle or an entry is no change."""
_STRUCTURE = "structure"


class StructureChange(NamedTuple):
    name: str
    unit: str
    before: float
    after: float
    is_worse: bool
    run: Source
    """The first that has the later value."""
    is_confirmed: bool = True


def _differs(old: Probed, new: Probed, threshold: float) -> bool:
    before, after = old.value or 0, new.value or 0
    return abs(after - before) > max(_LEAST_AMOUNT, max(threshold, _LEAST_SHARE) * before)


def _merit(value: Probed) -> float:
    return (value.value or 0) * (-1 if is_cost(value) else 1)


def _change(old: Probed, new: Probed, run: Source) -> StructureChange:
    return StructureChange(new.name, new.unit, old.value or 0, new.value or 0, _merit(new) < _merit(old), run)


def compare_structure(
    before: Source, after: Source, threshold: float, coverage: Coverage
) -> tuple[StructureChange, ...]:
    """Of the values that both have, the worse ones first. `coverage` gains them, but for shared ones."""
    earlier, changes = {value.name: value for value in before.header.structure}, []
    for new in after.header.structure:
        old = earlier.get(new.name)
        if not old or old.shared or new.shared or old.value is new.value is None:
            continue
        is_undecided = old.value is None or new.value is None or old.unit != new.unit
        why_not = Unjudged.UNDECIDED if is_undecided else None
        coverage.count(_STRUCTURE, new.name, why_not if old.stable and new.stable else Unjudged.UNSTABLE)
        if old.stable and new.stable and not is_undecided and _differs(old, new, threshold):
            changes.append(_change(old, new, after))
    return tuple(sorted(changes, key=lambda change: not change.is_worse))


def structure_history(
    runs: Sequence[Source], threshold: float, since: datetime | None, coverage: Coverage
) -> Iterator[StructureChange]:
    """The values whose newest stable reading is worse than a level that they held. Two such confirm it."""
    readings: dict[str, list[tuple[Source, Probed]]] = {}
    for at, run in enumerate(runs):
        is_repeat = any(
            x.header.structure == run.header.structure and is_twin(x.header, run.header) for x in runs[:at]
        )
        for value in run.header.structure if not is_repeat else ():
            if value.value is not None and not value.shared:
                readings.setdefault(value.name, []).extend([(run, value)] * value.stable)
    for name, own in readings.items():
        coverage.count(_STRUCTURE, name, None if len(own) > 2 else Unjudged.NO_HISTORY)
        accepted = sum(began(run.header) <= since for run, _ in own) if since else 0
        if change := _lasting(own[max(accepted - 1, 0) :], threshold):
            yield change


def _lasting(readings: Sequence[tuple[Source, Probed]], threshold: float) -> StructureChange | None:
    values = [value for _, value in readings]
    if not values:
        return None
    # One odd reading sets no level. The first has nothing to be odd against.
    pairs = zip(values, [values[0], *values], strict=False)
    best = max((one for one, earlier in pairs if not _differs(earlier, one, threshold)), key=_merit)
    worse = list(
        takewhile(lambda x: _merit(x) < _merit(best) and _differs(best, x, threshold), reversed(values))
    )
    if not worse:
        return None
    return _change(best, values[-1], readings[-len(worse)][0])._replace(is_confirmed=len(worse) > 1)
