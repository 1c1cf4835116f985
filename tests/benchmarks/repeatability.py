"""How well sweeps of one host agree, and how many of their register latencies are whole numbers.

    opbench sweep --json > a.json; opbench sweep --json > b.json
    python tests/benchmarks/repeatability.py a.json b.json [--confirm] [--misses]

Exits with status 1 if a target is missed. --confirm measures, so it needs the host that made the sweeps.
"""

import argparse
import sys
from itertools import combinations

from msgspec.structs import replace

from opbench.bench import api
from opbench.results.records.run import LatencyKind, figure_name

LEAST_STABLE, LEAST_WHOLE, MOST_DIFFERENCES = 0.98, 0.98, 5
KINDS = {"latency": (0.001, 0.2), "throughput": (0.002, 0.03)}
"""The share that may differ, and the cycles by which two must differ, besides 5%."""
FRACTION = 0.1
"""Cycles from the nearest whole number."""


def is_mostly_whole(name, run, shows_misses):
    latencies = [
        (form.form, x)
        for form in run.forms
        for x in form.latency
        if x.kind is not LatencyKind.INDEPENDENT and "mem" not in form.form and "[" not in x.source
    ]
    fractions = [(form, x) for form, x in latencies if abs(x.cycles - round(x.cycles)) > FRACTION]
    for form, x in fractions if shows_misses else ():
        print(f"    {form}: {figure_name(x)}: {x.cycles}")
    share = 1 - len(fractions) / len(latencies)
    print(f"{name}: quiet {run.quiet_share or 0:.1%}; {share:.1%} of {len(latencies):,} are whole")
    return share >= LEAST_WHOLE


def repeats(kind, *runs):
    """Other speeds and spreads excuse nothing here, as they do in `compare`. Nor may a variant come or go."""
    most, floor = KINDS[kind]
    first, second = (
        {(form.form, figure_name(x)): x for form in run.forms for x in getattr(form, kind)} for run in runs
    )
    pairs = [[run[key] for run in (first, second) if key in run] for key in first.keys() | second.keys()]
    stable = [[x.cycles or 0 for x in pair] for pair in pairs if all(x.stable for x in pair)]
    share = len(stable) / len(pairs)
    differing = sum(not x[1:] or abs(x[0] - x[1]) > max(floor, 0.05 * min(x)) for x in stable) / len(stable)
    print(f"    {kind}: {share:.2%} stable in both, of which {differing:.3%} differ")
    return share >= LEAST_STABLE and differing <= most


def differences(before, after, shows_misses, confirm=False):
    found = api.compare(before, after, confirm=confirm).records()
    for x in found if shows_misses else ():
        print(f"        {x['form']}: {x['figure']}: {x['before']}, then {x['after']}")
    print(f"    compare{' --confirm' * confirm}: {len(found)} differences")
    return found


def finds_a_planted_cycle(run):
    """In a baseline that is the same sweep, but for one latency that is a cycle lower."""
    form = next(x for x in run.forms if any(y.stable and round(y.cycles or 0) == 3 for y in x.latency))
    latency = tuple(replace(x, cycles=x.cycles and x.cycles - 1) for x in form.latency)
    forms = tuple(replace(x, latency=latency) if x is form else x for x in run.forms)
    print(f"a cycle planted in {form.form}")
    found = differences(replace(run, forms=forms, label="planted"), run, False, confirm=True)
    return {x["form"] for x in found} == {form.form}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sweeps", nargs="+", metavar="RUN")
    parser.add_argument("--confirm", action="store_true", help="also measure again what differs")
    parser.add_argument("--misses", action="store_true", help="list the fractions and the differences")
    args = parser.parse_args()
    runs = {name: api.load(name) for name in args.sweeps}
    passed = [is_mostly_whole(name, run, args.misses) for name, run in runs.items()]
    for names in combinations(runs, 2):
        print(" and ".join(names))
        pair = [runs[name] for name in names]
        passed += [repeats(kind, *pair) for kind in KINDS]
        passed.append(len(differences(*pair, args.misses)) <= MOST_DIFFERENCES)
        passed.append(not (args.confirm and differences(*pair, args.misses, confirm=True)))
    passed.append(not args.confirm or finds_a_planted_cycle(runs[args.sweeps[-1]]))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
