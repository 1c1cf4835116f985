"""Whether `regressions` passes real sweeps of one host, and finds exactly the form that is made slower.

    python tests/benchmarks/gate_accuracy.py                  # makes ten whole sweeps
    python tests/benchmarks/gate_accuracy.py --only 'p*'      # ten narrowed ones
    python tests/benchmarks/gate_accuracy.py RUN...           # stored runs or JSON files, oldest first

Each trial makes one form, chosen at random, 20% slower in the last three sweeps. Exits with status 1 if
a target is missed. It adds nothing to your store.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from msgspec.structs import replace

from opbench.results.analysis.comparison import floor_of
from opbench.results.records import run_json
from opbench.results.records.readings import figures_of
from opbench.results.store.lookup import resolve
from opbench.results.store.store import Store

SWEEPS, SLOWED_SWEEPS, FACTOR = 10, 3, 1.2


def opbench(*args):
    done = subprocess.run([sys.executable, "-m", "opbench.bench", *args], capture_output=True, text=True)
    if not done.stdout:
        sys.exit(done.stderr)
    return done.stdout


def gate(ids):
    """The verdict with its coverage, and the regressed forms."""
    report = json.loads(opbench("regressions", "--json", *ids))
    events, coverage = report["regressions"], report["coverage"]
    forms = {one["form"] for event in events for one in event["differences"] + event["failures"]}
    return report["verdict"], f"{coverage['judged']:,} of {coverage['total']:,} figures judged", forms


def slowed(run, name):
    def scaled(figures):
        return tuple(
            replace(one, cycles=one.cycles and one.cycles * FACTOR, also=tuple(x * FACTOR for x in one.also))
            for one in figures
        )

    forms = (
        replace(x, latency=scaled(x.latency), throughput=scaled(x.throughput)) if x.form == name else x
        for x in run.forms
    )
    return replace(run, id=None, forms=tuple(forms))


def candidates(run):
    """The forms in which 20% is more than the least difference that counts."""
    return [
        form.form
        for form in run.forms
        if any(
            x.stable and (x.cycles or 0) * (FACTOR - 1) > floor_of(name)
            for name, x in figures_of(form).items()
        )
    ]


def trials(runs, count):
    """Yields what was tried, what came of it, and whether that is right."""
    with Store() as store:
        ids = [store.save(run) for run in runs]
        verdict, coverage, forms = gate(ids)
        yield f"{len(ids)} sweeps as they are", f"{verdict}, {coverage} {sorted(forms)}", verdict == "pass"
        names = candidates(runs[-1])
        if not names:
            sys.exit("the last sweep has no stable figure to make slower")
        for name in random.Random(1).sample(names, min(count, len(names))):
            last = [store.save(slowed(run, name)) for run in runs[-SLOWED_SWEEPS:]]
            verdict, _, forms = gate([*ids[:-SLOWED_SWEEPS], *last])
            yield f"{name} slower", f"{verdict} {sorted(forms)}", forms == {name}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="*", metavar="RUN")
    parser.add_argument("--only", metavar="GLOB", help="narrows the sweeps that it makes")
    parser.add_argument("--trials", type=int, default=5)
    args = parser.parse_args()
    runs = [resolve(reference, snippets=False) for reference in args.runs]
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OPBENCH_STORE"] = str(Path(folder, "sweeps.sqlite"))
        only = ["--only", args.only] if args.only else []
        runs = runs or [run_json.loads(opbench("sweep", "--json", *only), "a sweep") for _ in range(SWEEPS)]
        os.environ["OPBENCH_STORE"] = str(Path(folder, "trials.sqlite"))
        for what, outcome, is_right in trials(runs, args.trials):
            print(f"{what:50} {outcome}{'' if is_right else '   MISSED'}", flush=True)
            missed |= not is_right
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
