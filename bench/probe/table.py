"""Every probe, and the names that choose them."""

import difflib
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from opbench.bench.probe import forwarding, front_end, memory, pairs, shortfall, window
from opbench.bench.probe.lab import Lab
from opbench.results.records import structure
from opbench.results.records.run import Probed
from opbench.results.records.structure import BYPASS, FORWARDING, FRONT_END, FUSION, MEMORY, PAIRS, WINDOW
from opbench.targets.errors import InputError


class Probe(NamedTuple):
    group: str
    names: tuple[str, ...]
    """Those of its values, or the word with which they all begin."""
    find: Callable[[Lab], list[Probed]]


def _shared(find: Callable[[Lab], list[Probed]], lab: Lab) -> list[Probed]:
    return lab.once(find)


_CACHES = tuple(f"{level} {what}" for level in memory.LEVELS for what in ("size", "latency"))
_CROSSINGS = tuple(f"{access} across a {edge}" for edge in ("line", "page") for access in ("load", "store"))
PROBES = (
    *(Probe(WINDOW, (name,), partial(window.size, name)) for name in window.RESOURCES),
    Probe(WINDOW, (structure.SCHEDULING,), shortfall.scheduling),
    Probe(FRONT_END, ("issue width",), partial(_shared, front_end.issue_width)),
    Probe(FRONT_END, ("op cache",), front_end.op_cache),
    Probe(FRONT_END, ("L1I size",), partial(_shared, front_end.instruction_cache)),
    Probe(FRONT_END, ("taken branches",), front_end.taken_branches),
    Probe(FRONT_END, ("branch targets",), front_end.branch_targets),
    Probe(FRONT_END, ("return stack",), front_end.return_stack),
    Probe(FRONT_END, ("mispredict penalty",), front_end.mispredict_penalty),
    Probe(FRONT_END, (structure.DELIVERY,), shortfall.delivery),
    Probe(FRONT_END, (structure.LOOPS,), shortfall.loops),
    Probe(FRONT_END, (structure.OWN_ADDRESS,), shortfall.own_address),
    Probe(MEMORY, (*_CACHES, "memory latency"), memory.caches),
    Probe(MEMORY, tuple(f"{x} bandwidth" for x in (*memory.LEVELS, memory.MAIN)), memory.bandwidths),
    Probe(MEMORY, ("L1 TLB", "L2 TLB"), memory.tlbs),
    Probe(MEMORY, ("misses in flight",), memory.misses_in_flight),
    Probe(MEMORY, _CROSSINGS, memory.crossings),
    Probe(MEMORY, (structure.SCATTERED_STORES,), shortfall.scattered_stores),
    Probe(MEMORY, (structure.BLOCKED_LOADS,), shortfall.blocked_loads),
    Probe(FORWARDING, (FORWARDING,), forwarding.forwarding),
    Probe(PAIRS, (FUSION,), pairs.fusion),
    Probe(PAIRS, (BYPASS,), pairs.bypasses),
)
NAMES = tuple(dict.fromkeys(name for probe in PROBES for name in (probe.group, *probe.names)))
_SHORT_NAMES = {
    "rob": "reorder buffer",
    "btb": "branch targets",
    "uop cache": "op cache",
    "mlp": "misses in flight",
}


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().lower()


def named(given: Sequence[str]) -> list[str]:
    """The groups and probes that these mean: each a whole name, or some of its words, as `L2` is."""
    chosen: list[str] = []
    for text in given:
        if not isinstance(text, str):
            raise InputError("name each probe as an argument of its own")
        wanted = _SHORT_NAMES.get(_plain(text), _plain(text))
        found = [name for name in NAMES if _plain(name) == wanted]
        found = found or [name for name in NAMES if f" {wanted} " in f" {_plain(name)} "]
        if not found:
            spellings = {_plain(name): name for name in NAMES}
            near = [spellings[x] for x in difflib.get_close_matches(wanted, spellings, 3, 0.5)]
            hint = (
                f"the nearest are {', '.join(map(repr, near))}"
                if near
                else "`opbench probe --list` names them"
            )
            raise InputError(f"there is no probe {text!r}; {hint}")
        chosen += found
    return list(dict.fromkeys(chosen))


def probes_for(names: Sequence[str]) -> list[Probe]:
    """All of them, if none is named."""
    return [probe for probe in PROBES if not names or {probe.group, *probe.names} & set(names)]


def is_named(value: Probed, names: Sequence[str]) -> bool:
    return not names or bool({value.group, value.name, value.name.partition(" ")[0]} & set(names))
