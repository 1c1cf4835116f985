"""Scores the ports of a run against uops.info's table for the same core.

Takes the measured forms that the table gives one µop, on one set of ports, and no memory operand. Ports go
by other names there, so it compares the size of each set, and how many ports each pair of forms shares.
A form that got no ports counts as wrong, and so does every pair with it. One that got several µops has the
wrong size, and shares whatever ports they have. Exits with 1 if a goal is missed.
"""

import argparse
import re
import sys
from collections import Counter
from itertools import combinations

from opbench.results.formats.detect import read_any
from opbench.results.records.run import Status
from opbench.results.records.text import ports_text
from opbench.results.store.lookup import RUN_HELP, resolve
from opbench.targets import registry
from opbench.targets.errors import OpbenchError
from opbench.targets.model import Kind

GOALS = 0.93, 0.95
"""For the sizes, and for the pairs."""


def only_set(result):
    is_single = result.ports and len(result.ports) == 1 and result.ports[0].count == 1
    return frozenset(result.ports[0].ports) if is_single else None


def all_ports(result):
    return frozenset(port for use in result.ports or () for port in use.ports)


def matched(run, reference):
    """Our result and the table's, for each one-µop register form."""
    target = registry.load(run.host.target)
    ours = {result.form: result for result in run.forms if result.status is Status.MEASURED}
    return [
        (ours[theirs.form], theirs)
        for theirs in reference.forms
        if theirs.form in ours and theirs.uops == 1 and only_set(theirs)
        if all(operand.kind is not Kind.MEMORY for operand in target.form(theirs.form).operands)
    ]


def shares(forms):
    """Of the forms, how many agree on the size; and of the pairs, on the ports shared."""
    sizes = [len(only_set(ours) or ()) == len(only_set(theirs)) for ours, theirs in forms]
    sets = [(all_ports(ours), all_ports(theirs)) for ours, theirs in forms]
    pairs = [bool(a and b) and len(a & b) == len(x & y) for (a, x), (b, y) in combinations(sets, 2)]
    return sum(sizes) / len(sizes), sum(pairs) / len(pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help=RUN_HELP)
    parser.add_argument("reference", help="the CSV file")
    parser.add_argument("--forms", default="", metavar="REGEX", help="only those whose names have this")
    args = parser.parse_args()
    try:
        forms = matched(resolve(args.run, snippets=False), read_any(args.reference).run)
    except OpbenchError as error:
        parser.error(str(error))
    forms = [pair for pair in forms if re.search(args.forms, pair[0].form)]
    answered = [(ours, theirs) for ours, theirs in forms if ours.ports is not None]
    if len(answered) < 2:
        parser.error("the run and the table have no two such forms with ports; run `opbench ports` first")

    groups = {}
    for ours, theirs in forms:
        found = ours.ports_reason or ports_text(ours.ports)
        groups.setdefault((ports_text(theirs.ports), found), []).append(ours.form)
    for (theirs, ours), count in Counter({key: len(names) for key, names in groups.items()}).most_common():
        print(f"{count:4}  {theirs}: {ours}  ({'; '.join(groups[theirs, ours][:3])})")
    for title, chosen in ("with ports", answered), ("in all", forms):
        sizes, pairs = shares(chosen)
        print(f"{len(chosen)} forms {title}: {sizes:.1%} of sizes and {pairs:.1%} of pairs agree")
    return int(any(share < goal for share, goal in zip(shares(forms), GOALS, strict=True)))


if __name__ == "__main__":
    sys.exit(main())
