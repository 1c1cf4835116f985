"""Groups a model's disagreements with a run, and ranks them by how much they matter."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from opbench.results.analysis.comparison import Comparison, Difference
from opbench.results.analysis.predictions import Prediction, SchedClass
from opbench.results.records.run import FormResult, is_trapped

_LARGEST_ERROR = math.log(4)
"""A compiler that is this wrong decides as badly as one that is more so."""
_WRONG_PORTS_ERROR = 0.1
_MICROCODED_CYCLES = 20


@dataclass(frozen=True, slots=True)
class Fault:
    sched_class: SchedClass | None
    """Without the source, a fault is the forms for which the model and the run give the same two values."""
    differences: tuple[Difference, ...]
    ports: Mapping[str, list[str]]
    """For each form that runs on them, the resources that its class does not name."""
    errors: Mapping[str, float]
    """By form."""
    is_oddity: bool
    """Of system or microcoded instructions, which compilers seldom schedule."""
    uses: int | None
    """How often its forms stand in the program to weigh by."""


def error_size(predicted: float, measured: float) -> float:
    # Half a cycle added to both keeps an error about next to nothing from outranking all the others.
    return abs(math.log((measured + 0.5) / (predicted + 0.5)))


def rank_faults(
    comparison: Comparison,
    forms: Mapping[str, FormResult],
    predictions: Mapping[str, Prediction],
    wrong_ports: Mapping[str, list[str]],
    usage: Mapping[str, int] | None = None,
) -> list[Fault]:
    differences: dict[object, list[Difference]] = defaultdict(list)
    ports: dict[object, dict[str, list[str]]] = defaultdict(dict)
    for number, group in enumerate(comparison.groups):
        for one in group.members:
            differences[predictions[one.form].sched_class or number].append(one)
    for form, resources in wrong_ports.items():
        ports[predictions[form].sched_class][form] = resources
    faults = []
    for key in {**differences, **ports}:
        errors = defaultdict(float, dict.fromkeys(ports[key], _WRONG_PORTS_ERROR))
        for one in differences[key]:
            errors[one.form] += min(error_size(*one.cycles), _LARGEST_ERROR)
        oddities = sum(_is_oddity(forms[form], predictions[form]) for form in errors)
        faults.append(
            Fault(
                key if isinstance(key, SchedClass) else None,
                tuple(sorted(differences[key], key=lambda one: -(usage or {}).get(one.form, 0))),
                ports[key],
                dict(errors),
                2 * oddities > len(errors),
                None if usage is None else sum(usage.get(form, 0) for form in errors),
            )
        )

    def rank(fault: Fault) -> tuple[float, bool, float]:
        weighed = sum(error * (usage or {}).get(form, 0) for form, error in fault.errors.items())
        return -weighed, fault.is_oddity, -sum(fault.errors.values())

    return sorted(faults, key=rank)


def _is_oddity(form: FormResult, prediction: Prediction) -> bool:
    cycles = min((rate.cycles for rate in form.throughput if rate.cycles is not None), default=0)
    return (
        prediction.is_placeholder
        or is_trapped(form)
        or (prediction.side_effects and cycles >= _MICROCODED_CYCLES)
    )
