"""How a sweep agrees with uops.info's table of the same core, which hardware counters measured.

    opbench sweep --json > run.json
    python tests/benchmarks/accuracy.py run.json zen3.csv [--misses]

The table is a CSV as `opbench import` reads it. Exits with status 1 if a target is missed.
"""

import argparse
import re
import sys
from collections import defaultdict

from opbench.bench import api
from opbench.results.formats import uops_info
from opbench.results.records.run import LatencyKind
from opbench.results.store.files import read_text
from opbench.targets import registry
from opbench.targets.model import Kind

TARGETS = {
    "coverage": 0.98,
    "register latency": 0.94,
    "register throughput": 0.97,
    "memory latency": 0.90,
    "memory throughput": 0.85,
}


def is_near(ours, theirs, cycles):
    return abs(ours - theirs) <= cycles + 0.03 * theirs


def slowest_agrees(pairs, highest):
    """The table gives no pairs, only their range. Its bounds hold a share of other helpers than ours."""
    slowest = max((pair.cycles or 0 for pair in pairs), default=None)
    if slowest is None:
        return False
    if highest.kind is LatencyKind.AT_MOST:
        return highest.cycles / 2 <= slowest <= highest.cycles + 1.1
    return is_near(slowest, highest.cycles, 0.1)


def verdicts(ours, theirs, side):
    """Yields a measure's name, whether the form meets it, and both figures. Unstable ones count as none."""
    rates = [figure.cycles for figure in ours.throughput if figure.stable] if ours else []
    yield "coverage", bool(rates), "no stable throughput"
    if not rates:
        return
    for rate in theirs.throughput:
        yield f"{side} throughput", is_near(min(rates), rate.cycles, 0.03), f"{min(rates)}, not {rate.cycles}"
    for highest in theirs.latency[-1:]:
        # A mask's latency is only ever a bound, which may lie above the table's exact figures.
        pairs = [pair for pair in ours.latency if pair.stable and not pair.source.endswith(".mask")]
        # The table does not say whether it tried our special cases.
        agrees = any(slowest_agrees(some, highest) for some in (pairs, [x for x in pairs if not x.variant]))
        bound = "≤" * (highest.kind is LatencyKind.AT_MOST)
        yield (
            f"{side} latency",
            agrees,
            f"{sorted({x.cycles or 0 for x in pairs})}, not {bound}{highest.cycles}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", help="a whole sweep")
    parser.add_argument("table", help="uops.info's table")
    parser.add_argument("--misses", action="store_true", help="list the forms that disagree")
    parser.add_argument("--forms", default="", metavar="REGEX", help="only those whose names have this")
    args = parser.parse_args()
    run = api.load(args.run)
    table = uops_info.read(read_text(args.table), args.table, run.host.core)
    if table is None:
        parser.error(f"{args.table} lacks the columns instruction, latency and throughput")
    target, ours = registry.load(run.host.target), {form.form: form for form in run.forms}
    found = defaultdict(list)
    for theirs in table.run.forms:
        form = target.form(theirs.form)
        if not form.unrunnable and re.search(args.forms, form.name):
            in_memory = any(x.kind is Kind.MEMORY and (x.reads or x.writes) for x in form.operands)
            for name, *verdict in verdicts(
                ours.get(form.name), theirs, "memory" if in_memory else "register"
            ):
                found[name].append((form.name, *verdict))
    missed = False
    for name, target_share in TARGETS.items():
        share = sum(agrees for _, agrees, _ in found[name]) / max(len(found[name]), 1)
        missed |= share < target_share
        print(f"{name:22}{share:7.1%} of {len(found[name]):5,}  (target {target_share:.0%})")
        for form_name, agrees, figures in found[name] if args.misses else ():
            if not agrees:
                print(f"    {form_name}: {figures}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
