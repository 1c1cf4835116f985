"""What the search loads: the ways to name the instructions of each ISA that the site has."""

import re
from collections.abc import Iterable

from opbench.results.records.run_json import Json
from opbench.targets.form_names import PREFIXES
from opbench.targets.notation import Rules, intrinsics_of, notation_of


def notations(targets: Iterable[str], forms: Iterable[Json]) -> Json:
    names: dict[str, set[str]] = {target: set() for target in targets}
    for form in forms:
        names[form["target"]].add(form["name"].lower())
    return {target: _notation(target, its) for target, its in names.items()}


def _notation(target: str, names: set[str]) -> Json:
    notation = notation_of(target)
    return {
        "prefixes": PREFIXES,
        "rewrites": _for_javascript(notation.rewrites),
        "readings": _for_javascript(notation.readings),
        "operand": notation.operand,
        "operands": _for_javascript(notation.operands),
        # JavaScript's numbers do not hold 64 bits.
        "numbers": [(str(low), str(high), kinds) for low, high, kinds in notation.numbers],
        "kinds": notation.kinds,
        "intrinsics": {name: x for name, x in intrinsics_of(target).items() if not names.isdisjoint(x)},
    }


def _for_javascript(rules: Rules) -> Rules:
    """The two languages write a replacement differently."""

    def respell(found: re.Match[str]) -> str:
        group = found[1] or found[2]
        return f"$0{group}" if group else "$$" if found[0] == "$" else "\\"

    return tuple((pattern, re.sub(r"\\\\|\\(\d)|\\g<(\d)>|\$", respell, text)) for pattern, text in rules)
