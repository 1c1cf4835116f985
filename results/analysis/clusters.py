"""Groups forms that measure alike, and finds the scheduling classes whose members do not."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from opbench.results.analysis.levels import levels
from opbench.results.analysis.predictions import Prediction, matching_latency, matching_throughput
from opbench.results.records.readings import reading_of
from opbench.results.records.run import Figure, FormResult, LatencyKind, Run

# llvm-exegesis's default distance between clusters.
_APART_CYCLES = 0.1

_Point = tuple[float | None, float | None]


@dataclass(frozen=True, slots=True)
class Cluster:
    latency: float | None
    """None if its forms have no exact, stable figure of this kind."""
    throughput: float | None
    forms: tuple[FormResult, ...]


@dataclass(frozen=True, slots=True)
class SplitClass:
    """Forms that the model cannot tell apart, and the hardware can."""

    prediction: Prediction
    clusters: tuple[Cluster, ...]


def analyse(
    run: Run, predictions: Mapping[str, Prediction | str], threshold: float
) -> tuple[list[Cluster], list[SplitClass]]:
    """All the clusters, largest first; and the split classes, those with most forms out of line first."""
    points: dict[str, _Point] = {}
    classes: dict[Prediction, list[FormResult]] = defaultdict(list)
    for form in run.forms:
        prediction = predictions.get(form.form)
        if isinstance(prediction, Prediction):
            point = _exact(matching_latency(form, prediction)), _exact(matching_throughput(form, prediction))
            if point != (None, None):
                points[form.form] = point
                classes[prediction].append(form)
    latencies, throughputs = (
        levels(value for point in points.values() if (value := point[axis]) is not None) for axis in (0, 1)
    )
    for name, (latency, throughput) in points.items():
        points[name] = (
            None if latency is None else latencies[latency],
            None if throughput is None else throughputs[throughput],
        )
    candidates = (SplitClass(prediction, _clusters(forms, points)) for prediction, forms in classes.items())
    split = [candidate for candidate in candidates if _is_split(candidate.clusters, threshold)]
    split.sort(key=_rank)
    return list(_clusters((form for form in run.forms if form.form in points), points)), split


def _exact(figure: Figure | None) -> float | None:
    return (
        figure.cycles if figure and figure.stable and reading_of(figure).kind == LatencyKind.EXACT else None
    )


def _clusters(forms: Iterable[FormResult], points: Mapping[str, _Point]) -> tuple[Cluster, ...]:
    alike: dict[_Point, list[FormResult]] = defaultdict(list)
    for form in forms:
        alike[points[form.form]].append(form)
    clusters = (Cluster(*point, tuple(members)) for point, members in alike.items())
    return tuple(sorted(clusters, key=lambda cluster: -len(cluster.forms)))


def _is_split(clusters: tuple[Cluster, ...], threshold: float) -> bool:
    for axis in ([one.latency for one in clusters], [one.throughput for one in clusters]):
        known = [value for value in axis if value is not None]
        if known and max(known) - min(known) > max(_APART_CYCLES, threshold * min(known)):
            return True
    return False


def _rank(split: SplitClass) -> tuple[bool, int]:
    return split.prediction.is_placeholder, -sum(len(cluster.forms) for cluster in split.clusters[1:])
