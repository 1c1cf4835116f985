"""Holds a layout against random mixes, which it was not fitted to."""

import random
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from opbench.bench.ports.counting import UopCounter
from opbench.bench.ports.gauge import Gauge, Mix, UntimedError
from opbench.bench.ports.layout import Layout
from opbench.bench.ports.model import Demand, cycles, parts_of, total

_OTHER_FORMS, _MIXES = 96, 48
_FORMS_IN_A_MIX, _MOST_COPIES = 3, 4
_TOO_FAST, _TOO_OFTEN = 0.92, 0.1
"""A part fails if more than this share of its mixes take less than that share of the least time it allows."""
_TOO_SLOW = 1.25
"""Or if half of them take this many times as long."""


class Proof(NamedTuple):
    layout: Layout
    """With its error, and the ports that failed."""
    faults: int
    """Each part that failed is one, and so is it that plain loads, or plain stores, got no ports."""


def prove(gauge: Gauge, layout: Layout, simple_forms: Sequence[str]) -> Proof:
    """Each part of the layout gets mixes of the forms that use it, and then all forms are mixed."""
    chance, machine = random.Random(0), gauge.machine
    usual = [form for form in simple_forms if not machine.mode(form)]
    kinds = [
        [x for x in usual if machine.accesses(x) and machine.loads(x) == loads] for loads in (True, False)
    ]
    blockers = [x for some in layout.blockers.values() for x in some if not machine.is_widest(x)]
    forms = [*blockers, *kinds[0][:1], *kinds[1][:1], *chance.sample(usual, min(_OTHER_FORMS, len(usual)))]
    findings = UopCounter(gauge, replace(layout, unproven=0)).find(paces := dict.fromkeys(forms))
    demands = {
        form: Demand(x.uops, x.slots)
        for form, x in zip(paces, findings, strict=True)
        if x.uops
        and x.slots
        and gauge.alone(form) < _TOO_SLOW * cycles(Demand(x.uops, x.slots), layout.width)
    }
    failed, ratios = [], _ratios(gauge, demands, list(demands), chance)
    for part in parts_of(layout.blockers):
        users = [form for form, demand in demands.items() if any(ports & part for ports in demand.uops)]
        # Any other form may have an oddity of its own, which is no fault of the layout.
        own = _ratios(gauge, demands, [form for form in users if form in blockers], chance)
        ratios += _ratios(gauge, demands, users, chance)
        if own and (
            sum(x < _TOO_FAST for x in own) > _TOO_OFTEN * len(own) or statistics.median(own) > _TOO_SLOW
        ):
            failed.append(part)
    error = statistics.fmean(abs(1 / ratio - 1) for ratio in ratios) if ratios else None
    lacking = sum(kind[0] not in demands for kind in kinds if kind)
    return Proof(replace(layout, error=error, unproven=sum(failed)), len(failed) + lacking)


def _ratios(
    gauge: Gauge, demands: Mapping[str, Demand], forms: Sequence[str], chance: random.Random
) -> list[float]:
    """Of each mix's time to its prediction. Every mapping is as likely, however many forms have it."""
    alike: dict[object, list[str]] = {}
    for form in forms:
        alike.setdefault(frozenset(demands[form].uops.items()), []).append(form)

    def drawn() -> Mix:
        kinds = chance.choices(list(alike.values()), k=_FORMS_IN_A_MIX)
        return Mix(tuple({chance.choice(kind): chance.randint(1, _MOST_COPIES) for kind in kinds}.items()))

    mixes = [drawn() for _ in range(_MIXES if forms else 0)]
    return [
        time / cycles(total((demands[form], copies) for form, copies in mix.parts), gauge.width)
        for mix, time in zip(mixes, gauge.times(mixes), strict=True)
        if not isinstance(time, UntimedError)
    ]
