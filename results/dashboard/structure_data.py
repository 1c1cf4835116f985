"""What the page of the cores' structure loads."""

import msgspec

from opbench.results.analysis.history import Timeline
from opbench.results.records import structure
from opbench.results.records.run import Probed
from opbench.results.records.run_json import Json


def newest(timeline: Timeline) -> list[Json]:
    """Each value from the last run that has it stable, or else from the last that has it at all."""
    found: dict[str, tuple[Probed, str]] = {}
    for run in timeline.probed:
        for value in run.header.structure:
            if value.stable or value.name not in found or not found[value.name][0].stable:
                found[value.name] = value, run.name
    return [_to_json(value) | {"run": run} for value, run in found.values()]


def _to_json(value: Probed) -> Json:
    data: Json = msgspec.to_builtins(value)
    return data | {
        "text": structure.amount_text(value.value, value.unit),
        "widths": structure.widths_of(value),
        "fusion": structure.pair_of(value, structure.FUSION),
    }
