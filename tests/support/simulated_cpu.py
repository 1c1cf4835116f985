"""A made-up CPU that times mixes of forms, with noise."""

import random
from collections import Counter
from functools import cache
from itertools import combinations

from opbench.bench.ports.gauge import UntimedError

NOISE = 0.02


class SimulatedCpu:
    """A perfect scheduler. A form is a list of µops, each a string of the ports that it may use.

    Beside a zmm form, vector forms cannot use the ports in `shut`.
    """

    nop, plain = "nop", "plain"

    def __init__(self, width, forms, seed=0, slots=None, least_cycles=None, noise=NOISE, shut=""):
        self.width, self.forms = width, {"nop": [], **forms}
        self.slots, self.least_cycles = slots or {}, least_cycles or {}
        self.chance, self.noise = random.Random(seed), noise
        self.shut = set(shut)
        self.exact = cache(self.exact)

    def accesses(self, form):
        return int(self.has_address(form))

    def loads(self, form):
        return self.has_address(form) and not form.startswith("store")

    def computes(self, form):
        return not form.startswith(("load", "store"))

    def has_address(self, form):
        return "mem" in form or form.startswith(("load", "store"))

    def mode(self, form):
        return "mmx" if form.endswith(" mm") else "wide" if self.is_widest(form) else None

    def is_widest(self, form):
        return form.endswith(" zmm")

    def is_eliminated(self, form):
        return not self.forms[form]

    def each(self, work, items):
        return list(map(work, items))

    def times(self, mixes, careful):
        known = ({form for form, _ in mix.parts} <= self.forms.keys() for mix in mixes)
        return [
            self.time(x, careful) if y else UntimedError("SIGILL") for x, y in zip(mixes, known, strict=True)
        ]

    def time(self, mix, careful):
        return self.exact(mix.parts) * self.chance.gauss(1, self.noise)

    def exact(self, parts):
        shut = self.shut if any(self.is_widest(form) for form, _ in parts) else set()
        uops = Counter(
            frozenset(uop) - (shut if form.endswith("mm") else set())
            for form, copies in parts
            for uop in self.forms[form] * copies
        )
        slots = sum(self.slots.get(form, len(self.forms[form]) or 1) * copies for form, copies in parts)
        # By Hall's theorem, the time is that of the group of µops with the fewest ports for each.
        groups = (group for size in range(len(uops)) for group in combinations(uops, size + 1))
        loads = (sum(uops[uop] for uop in group) / len(frozenset().union(*group)) for group in groups)
        own = (self.least_cycles.get(form, 0) * copies for form, copies in parts)
        return max(slots / self.width, *loads, *own)
