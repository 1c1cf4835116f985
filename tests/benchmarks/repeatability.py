"""How much of each sweep is stable, and how well sweeps of one host agree.

    opbench sweep --json > a.json; opbench sweep --json > b.json
    python tests/benchmarks/repeatability.py a.json b.json [--misses]

Exits with status 1 if a target is missed.
"""

import argparse
import json
import subprocess
import sys
from itertools import combinations

from opbench.bench import api
from opbench.results.records.run import LatencyKind

LEAST_STABLE, MOST_FRACTIONS, MOST_DIFFERENCES = 0.99, 0.002, 5
FRACTION = 0.1
"""Cycles from the nearest whole number."""


def look_at(name, shows_misses):
    run = api.load(name)
    stable = [x.stable for form in run.forms for x in (*form.latency, *form.throughput)]
    exact = [
        (form.form, x)
        for form in run.forms
        for x in form.latency
        if x.stable and x.kind is LatencyKind.EXACT and "mem" not in form.form and "[" not in x.source
    ]
    fractions = [(form, x) for form, x in exact if abs(x.cycles - round(x.cycles)) > FRACTION]
    for form, x in fractions if shows_misses else ():
        print(f"    {form}: {x.source} -> {x.destination}: {x.cycles}")
    print(
        f"{name}: quiet {run.quiet_share or 0:.1%}; {sum(stable) / len(stable):.2%} of {len(stable):,} "
        f"figures are stable; {len(fractions)} of {len(exact):,} exact register latencies are fractions"
    )
    return sum(stable) >= LEAST_STABLE * len(stable) and len(fractions) < MOST_FRACTIONS * len(exact)


def compare(before, after, shows_misses):
    command = [sys.executable, "-m", "opbench.bench", "compare", before, after, "--json"]
    differences = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)["differences"]
    for x in differences if shows_misses else ():
        print(f"    {x['form']}: {x['figure']}: {x['before']}, then {x['after']}")
    print(f"{before} and {after}: {len(differences)} differences")
    return len(differences) <= MOST_DIFFERENCES


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sweeps", nargs="+", metavar="RUN")
    parser.add_argument("--misses", action="store_true", help="list the fractions and the differences")
    args = parser.parse_args()
    passed = [look_at(name, args.misses) for name in args.sweeps]
    passed += [compare(*pair, args.misses) for pair in combinations(args.sweeps, 2)]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
