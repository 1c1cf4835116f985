"""The names and words of a run's `structure`."""

import re

from opbench.results.records.run import Probed

GROUPS = WINDOW, FRONT_END, MEMORY, FORWARDING, PAIRS = "window", "front end", "memory", "forwarding", "pairs"
FUSION, BYPASS = "fusion", "bypass"
REORDER_BUFFER, ISSUE_WIDTH, OP_CACHE = "reorder buffer", "issue width", "op cache"
INTEGER_SCHEDULERS, VECTOR_SCHEDULERS = "integer schedulers", "vector schedulers"
TAKEN_BRANCHES, MISPREDICT_PENALTY = "taken branches", "mispredict penalty"
DELIVERY, LOOPS, OWN_ADDRESS = "delivery", "loops", "own address"
SCATTERED_STORES, BLOCKED_LOADS, SCHEDULING = "scattered stores", "blocked loads", "scheduling"
RENAMED, FORWARDED, FAILED, UNKNOWN = "renamed", "forwarded", "failed", "unknown"
"""What became of a store on its way to a load."""
LOOP_LENGTHS = 3, 4, 5, 6, 7, 8
"""Of the instructions in the loops that are timed."""
_COSTS = "cycles", "slots"


def forwarding_name(stored: int, loaded: int) -> str:
    return f"{FORWARDING} {stored} to {loaded}"


def widths_of(value: Probed) -> tuple[int, int] | None:
    """Those of a store and a load, if it is a value of forwarding."""
    found = re.fullmatch(rf"{FORWARDING} (\d{{1,4}}) to (\d{{1,4}})", value.name)
    return (int(found[1]), int(found[2])) if found else None


def loops_name(length: int) -> str:
    return f"{LOOPS} of {length}-byte instructions"


def fusion_name(first: str, second: str) -> str:
    return f"{FUSION} {first} + {second}"


def bypass_name(one: str, other: str) -> str:
    return f"{BYPASS} {one} + {other}"


def pair_of(value: Probed, family: str) -> tuple[str, str] | None:
    """The two halves of the name of a value of `FUSION` or `BYPASS`."""
    found = re.fullmatch(rf"{family} (.+) \+ (.+)", value.name)
    return (found[1], found[2]) if found else None


def is_cost(value: Probed) -> bool:
    """Whether less of it is better."""
    return value.unit in _COSTS


def amount_text(amount: float | None, unit: str) -> str:
    """`48.2 KiB`, `104 entries`; or a dash."""
    if amount is None:
        return "–"
    if unit == "bytes" and amount >= 1024:
        size, unit = (amount / 2**20, "MiB") if amount >= 1000 * 1024 else (amount / 1024, "KiB")
        return f"{size:.3g} {unit}"
    unit = unit.removesuffix("s") if amount == 1 and unit in _COSTS else unit
    return f"{amount:,.2f}".rstrip("0").rstrip(".") + f" {unit}".rstrip()
