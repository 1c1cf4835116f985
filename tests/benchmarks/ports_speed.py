"""Times `opbench ports` for the whole host from an empty store and cache, and holds its ports against the
forms' own throughputs. Exits with 1 if a goal is missed.

    python tests/benchmarks/ports_speed.py --searches 5 --old /path/to/an/older/bin/opbench
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from opbench.bench.ports.layout import uops_of
from opbench.bench.ports.model import Demand, cycles
from opbench.results.records import run_json
from opbench.results.records.run import PORT_BLOCKERS, PORTS_ERROR, Status

LEAST_RATIO, LEAST_SHARE, MOST_CONTRADICTED = 2, 0.9, 0.005


def search(program, folder, *what):
    environment = {**os.environ, "OPBENCH_STORE": f"{folder}/store.sqlite", "XDG_CACHE_HOME": folder}
    started = time.monotonic()
    done = subprocess.run(
        [*program, "ports", *what, "--json"], env=environment, stdout=subprocess.PIPE, check=True
    )
    return time.monotonic() - started, done.stdout.decode()


def fresh_search(program, *what):
    with tempfile.TemporaryDirectory() as folder:
        return search(program, folder, *what)


def sets_of(run):
    """Ports are named by how the sets overlap, so one layout always has the same names."""
    return sorted(json.loads(run.settings[PORT_BLOCKERS]))


def contradicted(run):
    """The forms whose ports are 30% slower than their throughput, and those 30% faster without a helper."""
    slower, faster = [], []
    for form in (x for x in run.forms if x.ports is not None and x.throughput[0].stable):
        figure, least = (
            form.throughput[0],
            cycles(Demand(uops_of(form.ports), form.issue_slots), run.issue_width),
        )
        if least > 1.3 * figure.cycles:
            slower.append(form.form)
        elif least < 0.7 * figure.cycles and not figure.breaker:
            faster.append(form.form)
    return slower, faster


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--save", type=Path, metavar="FILE", help="keep the run, as JSON")
    parser.add_argument("--old", metavar="PROGRAM", help="another opbench")
    parser.add_argument("--searches", type=int, default=1, help="how many layouts to find and compare")
    args, ours = parser.parse_args(), [sys.executable, "-m", "opbench.bench"]
    seconds, text = fresh_search(ours)
    if args.save:
        args.save.write_text(text)
    run = run_json.loads(text, "the output")
    forms = [x for x in run.forms if x.status is Status.MEASURED]
    for reason, count in Counter(x.ports_reason for x in forms if x.ports_reason).most_common(8):
        print(f"{count:5}  {reason}")
    found, (slower, faster) = sum(form.ports is not None for form in forms), contradicted(run)
    print(f"{seconds:.0f} s with the sweep, for the ports of {found} of {len(forms)} forms")
    print(f"random mixes are off by {run.settings.get(PORTS_ERROR)}")
    for title, some in ("slower", slower), ("faster", faster):
        mnemonics = Counter(name.removeprefix("{evex} ").split()[0] for name in some).most_common(8)
        print(
            f"ports {title} than the throughput: {len(some) / found:.2%}", *(f"{x} {n}" for x, n in mnemonics)
        )
    passed = [found >= LEAST_SHARE * len(forms), len(slower + faster) < MOST_CONTRADICTED * found]
    named = next(form.form for form in forms if form.ports)
    others = [run_json.loads(fresh_search(ours, named)[1], "the output") for _ in range(args.searches - 1)]
    alike = 1 + sum(sets_of(other) == sets_of(run) for other in others)
    print(f"{alike} of {args.searches} searches gave this layout: {' '.join(sets_of(run))}")
    passed.append(alike == args.searches)
    if args.old:
        old_seconds = fresh_search([args.old])[0]
        print(
            f"the other program took {old_seconds:.0f} s, which is {old_seconds / seconds:.1f} times as long"
        )
        passed.append(old_seconds >= LEAST_RATIO * seconds)
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
