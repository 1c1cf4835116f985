"""How fast `regressions` and `dashboard` get through 100 whole sweeps, and in how much memory.

    python tests/benchmarks/history_speed.py a.json b.json --against OLD/.venv/bin/python

Each night takes each form from one of the sweeps named, at random, so a figure that differs between them
flips from night to night. One form in a hundred is twice as slow from night 60 on. The Python named by
--against has opbench 0.2.0, and the two run turn about, each on a store that it made itself. That takes
minutes, so --keep FOLDER keeps the stores for the next time. Exits with status 1 if a target is missed.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from opbench.results.records.run import form_without_snippets
from opbench.results.store.lookup import resolve
from opbench.results.store.store import Store

NIGHTS, SLOWER_FROM = 100, 60
LEAST_SPEED_UP, MOST_MB = 3, 600


def slowed(form):
    rates = (replace(x, cycles=x.cycles * 2, also=tuple(y * 2 for y in x.also)) for x in form.throughput)
    return replace(form, throughput=tuple(rates))


def fill(path, sweeps):
    with Store(path) as store:
        if len(store.runs()) == NIGHTS:
            return
        runs = [resolve(sweep) for sweep in sweeps]
        whole = [{form.form: form for form in run.forms} for run in runs]
        # Only the newest snippets are ever read, and they take most of the time to store.
        bare = [{name: form_without_snippets(form) for name, form in forms.items()} for forms in whole]
        for night in range(len(store.runs()), NIGHTS):
            luck, choices = random.Random(night), whole if night == NIGHTS - 1 else bare
            forms = [luck.choice(choices).get(name, form) for name, form in choices[0].items()]
            if night >= SLOWER_FROM:
                forms[::100] = map(slowed, forms[::100])
            created = (datetime(2025, 3, 1, tzinfo=UTC) + timedelta(days=night)).isoformat()
            store.save(replace(runs[0], id=None, created=created, forms=tuple(forms)))


def timed(python, store, *args):
    """Seconds, and the peak of its memory in MB."""
    start = time.perf_counter()
    environment = os.environ | {"OPBENCH_STORE": str(store)}
    process = subprocess.Popen(
        [python, "-m", "opbench.bench", *args], env=environment, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != (args[0] == "regressions"):
        sys.exit(f"{python}: {args[0]} failed, or missed the forms that were made slower")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sweeps", nargs="+", metavar="SWEEP", help="the JSON of a whole sweep of one host")
    parser.add_argument("--against", metavar="PYTHON")
    parser.add_argument("--keep", metavar="FOLDER")
    parser.add_argument("--only", choices=("regressions", "dashboard"))
    parser.add_argument("--fill", metavar="STORE", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.fill:
        return fill(args.fill, args.sweeps)
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        pythons = [sys.executable, *filter(None, [args.against])]
        stores = [Path(args.keep or scratch, f"{name}.sqlite") for name in ("new", "old")]
        for python, store in zip(pythons, stores, strict=False):
            subprocess.run([python, __file__, *args.sweeps, "--fill", store], check=True)
        for command in (["regressions"], ["dashboard", "-o", f"{scratch}/site"]):
            if args.only not in (None, command[0]):
                continue
            (seconds, memory), *old = (timed(*one, *command) for one in zip(pythons, stores, strict=False))
            is_miss = memory > MOST_MB or any(theirs / seconds < LEAST_SPEED_UP for theirs, _ in old)
            against = "".join(f"; 0.2.0 {s:.1f} s, {mb:,.0f} MB: {s / seconds:.1f}× as fast" for s, mb in old)
            print(
                f"{command[0]:12}{seconds:5.1f} s, {memory:,.0f} MB{against}{'   MISSED' * is_miss}",
                flush=True,
            )
            missed |= is_miss
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
