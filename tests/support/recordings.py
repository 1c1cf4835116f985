"""Timings that a real CPU gave, in place of the engine."""

import gzip
import json
from pathlib import Path

from opbench.bench.engine.program import Doubt, FaultError, Timing
from opbench.results.records.readings import figures_of
from support.simulated_core import results_on

OWN = Path(__file__).parents[1] / "bench/figures/recordings"


def key_of(request):
    return f"{request.form}: {request.experiment.name}"


def row_of(timing):
    if isinstance(timing, FaultError):
        return str(timing)
    numbers = round(timing.cycles, 4), round(timing.spread, 4), timing.samples
    return (
        *numbers,
        timing.doubt and timing.doubt.name,
        [round(x, 4) for x in timing.also],
        timing.result.hex(),
    )


class Recording:
    def __init__(self, data):
        self.data = data

    @classmethod
    def load(cls, path):
        return cls(json.loads(gzip.decompress(path.read_bytes())))

    def start(self, requests):
        return [self._timing(self.data["timings"].get(key_of(x), "it was not recorded")) for x in requests]

    def timings(self, series):
        return series

    first_timings = timings

    def _timing(self, row):
        if isinstance(row, str):
            return FaultError(row)
        *numbers, doubt, also, result = row
        return Timing(*numbers, doubt and Doubt[doubt], tuple(also), bytes.fromhex(result))

    def figures(self):
        """By form: its traits, and what each of its figures comes to."""
        data, found = self.data, {}
        for result in results_on(self, data["forms"], data["features"], data["longest_burst"]):
            figures = figures_of(result).items()
            found[result.form] = {name: [x.cycles, getattr(x, "kind", None), x.stable] for name, x in figures}
            found[result.form]["traits"] = list(result.traits)
        return found
