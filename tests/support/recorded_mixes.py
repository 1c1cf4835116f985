"""A machine that remembers what a real one answered, and can answer the same without it."""

import gzip
import json
from functools import partial
from pathlib import Path

from opbench.bench.ports.classes import Candidate
from opbench.bench.ports.counting import UopCounter
from opbench.bench.ports.discovery import proven_layout
from opbench.bench.ports.gauge import Gauge, UntimedError
from opbench.bench.ports.layout import port_uses
from opbench.bench.ports.widest import layouts
from opbench.results.records.text import ports_text

OWN = Path(__file__).parents[1] / "bench/ports/recordings"


class RecordedMachine:
    def __init__(self, data, real=None):
        self.data, self._real = data, real
        self.nop, self.plain = data["nop"], data["plain"]

    @classmethod
    def load(cls, path):
        return cls(json.loads(gzip.decompress(path.read_bytes())))

    def __getattr__(self, question):
        return partial(self._answer, question)

    def _answer(self, question, form):
        answers = self.data.setdefault(question, {})
        if form not in answers:
            answers[form] = getattr(self._real, question)(form)
        return answers[form]

    def each(self, work, items):
        return list(map(work, items))

    def times(self, mixes, careful):
        known = self.data.setdefault("times", {})
        keys = {
            mix: "; ".join(f"{n} {form}" for form, n in mix.parts) + " grouped" * mix.grouped for mix in mixes
        }
        if self._real and (new := [mix for mix, key in keys.items() if key not in known]):
            for mix, time in zip(new, self._real.times(new, careful=True), strict=True):
                known[keys[mix]] = str(time) if isinstance(time, UntimedError) else round(time, 4)
        found = (known.get(keys[mix], "it was not recorded") for mix in mixes)
        return [UntimedError(time) if isinstance(time, str) else time for time in found]

    def search(self):
        """The layout, and each form's slots and ports."""
        gauge = Gauge(self)
        layout = proven_layout(gauge, [Candidate(*x) for x in self.data["candidates"]])
        counters, found = [UopCounter(gauge, x) for x in layouts(gauge, layout)], {}
        for form in self.data["forms"]:
            (x,) = counters[self.is_widest(form)].find({form: None})
            found[form] = [x.slots, x.reason or ports_text(port_uses(x.uops, x.held))]
        return layout, found
