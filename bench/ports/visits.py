"""Counts each form's µops, and comes back to those whose finding may be an accident."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from opbench.bench.ports.counting import HOLDS_THE_FRONT_END, TOO_SLOW, Finding
from opbench.bench.ports.gauge import NoisyError

UNSTEADY = "its timings gave no mapping twice"

_MOST_VISITS = 4
_COMMON = 25
"""A mapping that so many forms have is no accident."""

Count = Callable[[Sequence[str]], Iterable[tuple[str, Finding | NoisyError]]]
"""Counts these forms' µops once, in any order."""


def settled_findings(count: Count, forms: Sequence[str]) -> Iterator[tuple[str, Finding]]:
    """Each form's finding once it is settled. Any but a common one must come twice."""
    seen: dict[str, list[Hashable]] = {form: [] for form in forms}
    reasons = dict.fromkeys(forms, UNSTEADY)
    for _ in range(_MOST_VISITS):
        alike: dict[Hashable, list[tuple[str, Finding]]] = {}
        tally = Counter[Hashable]()
        for form, finding in count(list(reasons)) if reasons else ():
            if isinstance(finding, NoisyError):
                reasons[form] = str(finding)
                continue
            tally[essence := _essence(finding)] += 1
            alike.setdefault(essence, []).append((form, finding))
            settled = []
            if essence is not None and tally[essence] >= _COMMON:
                settled = alike.pop(essence)
            elif finding.reason in (TOO_SLOW, HOLDS_THE_FRONT_END) or essence in seen[form]:
                settled = [alike[essence].pop()]
            seen[form].append(essence)
            for name, found in settled:
                del reasons[name]
                yield name, found
    yield from ((form, Finding(None, None, reason)) for form, reason in reasons.items())


def _essence(finding: Finding) -> Hashable:
    return (
        None if finding.uops is None else (finding.slots, finding.accesses, frozenset(finding.uops.items()))
    )
