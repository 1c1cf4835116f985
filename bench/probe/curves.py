"""Finds the steps and the plateaus of a curve. Pure functions."""

import math
import statistics
from collections.abc import Sequence
from itertools import accumulate, combinations, groupby
from typing import NamedTuple

import numpy as np

_SEVERAL = 3
"""Points that each side of a step needs, and a plateau. Fewer may be outliers."""
_BRACKET = 1.05
"""Stable points that lie no further apart than this, on either side of a knee, fix it."""
_RAGGED = 0.08
"""Of a step's height: the most that its time may fall back on the way up."""
_FLAT = 0.03


class Point(NamedTuple):
    x: float
    cycles: float
    is_stable: bool = True


class Sharpness(NamedTuple):
    """What counts as a step: the time grows by the factor `rise` while x grows by the factor `width`."""

    rise: float
    width: float
    share: float = 0.5
    """How far up the step its knee lies."""


class Step(NamedTuple):
    start: float
    end: float
    """The x between which the time rises."""
    low: float
    high: float
    knee: float
    is_stable: bool
    """Stable points hem the knee in, and enough of those before it are stable to show any earlier step."""


class Plateau(NamedTuple):
    cycles: float
    is_stable: bool


def steps(curve: Sequence[Point], sharpness: Sharpness) -> list[Step]:
    """From left to right. The curve is sorted by x, which is above 0."""
    if len(curve) < 2 * _SEVERAL:
        return []
    xs, ys = np.array([point.x for point in curve]), _rising([point.cycles for point in curve])
    reach = np.maximum(np.searchsorted(xs, xs * sharpness.width, "right") - 1, np.arange(len(xs)) + 1)
    reach = np.minimum(reach, len(xs) - 1)
    is_rising = (ys[reach] >= sharpness.rise * ys) & (ys > 0)
    found = []
    for rises, places in groupby(range(len(xs)), lambda at: bool(is_rising[at])):
        first, *_, last = (span := list(places))[0], reach[span[-1]]
        level = ys[first] + sharpness.share * (ys[last] - ys[first])
        above = int(np.searchsorted(ys, level))
        if rises and _SEVERAL <= above <= len(xs) - _SEVERAL and ys[first] > 0:
            knee = float(np.interp(level, ys[above - 1 : above + 1], xs[above - 1 : above + 1]))
            step = Step(float(xs[first]), float(xs[last]), float(ys[first]), float(ys[last]), knee, False)
            found.append(step._replace(is_stable=_is_fixed(curve, step, level)))
    return found


def _rising(times: Sequence[float]) -> np.ndarray:
    """Without lone outliers, and never falling: what disturbs a time only ever adds to it."""
    middles = map(statistics.median, zip(times, times[1:], times[2:], strict=False))
    smooth = [times[0], *middles, max(times[-2:])]
    return np.array(list(accumulate(reversed(smooth), min))[::-1])


def _is_fixed(curve: Sequence[Point], step: Step, level: float) -> bool:
    near = [point for point in curve if point.is_stable and step.start <= point.x <= step.end]
    below, above = [x for x, y, _ in near if y < level], [x for x, y, _ in near if y >= level]
    before = [point.is_stable for point in curve if point.x <= step.start]
    if not below or not above or 2 * sum(before) < len(before):
        return False
    # A ragged step, as of a cache whose sets fill unevenly, lies elsewhere in the next run.
    fall = _RAGGED * (step.high - step.low)
    if any(
        b.x > _BRACKET * a.x and b.cycles < a.cycles - fall
        for a, b in combinations(near, 2)
        if a.cycles < step.high
    ):
        return False
    # A stable point on the wrong side of the level widens the bracket.
    ends = max(below), min(above), step.knee
    return max(ends) <= max(min(ends) * _BRACKET, min(ends) + 1)


def plateau(curve: Sequence[Point], start: float = 0, end: float = math.inf) -> Plateau | None:
    """The lowest level that several points in that range share, or else their middle, as unstable."""
    points = [point for point in curve if start <= point.x <= end]
    if len(points) < 2:
        return None
    times = sorted(point.cycles for point in points if point.is_stable)
    for lowest in times:
        level = [time for time in times if lowest <= time <= lowest * (1 + _FLAT)]
        if len(level) >= max(_SEVERAL, len(points) / 4):
            return Plateau(statistics.median(level), True)
    return Plateau(statistics.median(point.cycles for point in points), False)


def geometric(first: float, last: float, ratio: float, unit: int = 1) -> list[int]:
    """Multiples of the unit from first to last, each about `ratio` times the one before."""
    count = round(math.log(last / first, ratio)) + 1
    return sorted({max(round(x / unit), 1) * unit for x in np.geomspace(first, last, max(count, 2)).tolist()})
