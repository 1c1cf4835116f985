"""Counts each form's µops, and comes back to those whose finding may be an accident."""

from collections import Counter
from collections.abc import Hashable, Mapping

from opbench.bench.ports.batches import batches
from opbench.bench.ports.counting import HOLDS_THE_FRONT_END, TOO_SLOW, Finding, Pace, UopCounter
from opbench.bench.ports.gauge import STOPPED, Machine, Mix, NoisyError

UNSTEADY = "its timings gave no mapping twice"

_MOST_VISITS = 4
_COMMON = 25
"""A mapping that so many forms have is no accident."""


def settled_findings(
    machine: Machine, counter: UopCounter, paces: Mapping[str, Pace | None]
) -> dict[str, Finding]:
    """Any but a common finding must come twice. After Ctrl-C, those that are not settled are STOPPED."""
    visits: dict[str, list[Finding]] = {form: [] for form in paces}
    settled: dict[str, Finding] = {}
    disturbed: dict[str, str] = {}

    def visit(form: str) -> None:
        try:
            visits[form].append(counter.find(form, paces[form]))
        except NoisyError as error:
            disturbed[form] = str(error)

    for _ in range(_MOST_VISITS):
        machine.renew_patience()
        waiting = [form for form in paces if form not in settled]
        try:
            for batch in batches(waiting, "ports"):
                machine.prepare([Mix(((form, 1),)) for form in batch])
                machine.each(visit, batch)
        except KeyboardInterrupt:
            return dict.fromkeys(paces, Finding(None, None, STOPPED)) | settled | _settled(visits)
        settled |= _settled(visits)
    return {form: settled.get(form) or Finding(None, None, disturbed.get(form, UNSTEADY)) for form in paces}


def _settled(visits: Mapping[str, list[Finding]]) -> dict[str, Finding]:
    tally = Counter(_essence(found[-1]) for found in visits.values() if found)
    settled = {}
    for form in filter(visits.get, visits):
        *earlier, last = visits[form]
        is_common = last.uops is not None and tally[_essence(last)] >= _COMMON
        is_beyond_reach = last.reason in (TOO_SLOW, HOLDS_THE_FRONT_END)
        if is_common or is_beyond_reach or _essence(last) in map(_essence, earlier):
            settled[form] = last
    return settled


def _essence(finding: Finding) -> Hashable:
    return None if finding.uops is None else (finding.slots, frozenset(finding.uops.items()))
