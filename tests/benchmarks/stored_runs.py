"""How well and how fast runs are compared, checked and listed.

    opbench sweep --json > a.json; opbench sweep --json > b.json
    python tests/benchmarks/stored_runs.py a.json b.json

Exits with status 1 if a target is missed. Uses a store of its own.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from opbench.results.records import run_json
from opbench.results.records.readings import figures_of
from opbench.results.store.lookup import resolve
from opbench.results.store.store import Store

SWEEPS = 100
PLANTED = 10


def opbench(*args):
    """What the command prints, and the seconds that it takes."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "opbench.bench", *args], capture_output=True, text=True)
    if not done.stdout:
        sys.exit(done.stderr)
    return done.stdout, time.perf_counter() - start


def differences(before, after):
    report = json.loads(opbench("compare", before, after, "--json")[0])
    return {(one["form"], one["figure"]) for one in report["differences"]}


def slowed(run, seed):
    """A copy with some stable figures of 1 to 5 cycles made one cycle slower, and their names."""
    candidates = [
        (form.form, name)
        for form in run.forms
        for name, figure in figures_of(form).items()
        if figure.stable and 1 <= (figure.cycles or 0) <= 5
    ]
    chosen = set(random.Random(seed).sample(candidates, PLANTED))
    data = run_json.to_json(run)
    for form, entry in zip(run.forms, data["forms"], strict=True):
        for name, figure in zip(figures_of(form), entry["latency"] + entry["throughput"], strict=True):
            if (form.form, name) in chosen:
                figure["cycles"] += 1
    return data, chosen


def measure(first, second, folder):
    """Yields what was measured, its value, and the most that it may be."""
    run = resolve(first)
    data, chosen = slowed(run, seed=1)
    (folder / "slowed.json").write_text(json.dumps(data))
    found = differences(first, str(folder / "slowed.json"))
    yield f"missed or extra, with {PLANTED} figures made slower", len(found ^ chosen), 0

    for program in filter(shutil.which, ("llvm-mca", "llvm-mca-14", "llvm-mca-19")):
        yield f"seconds for check with {program}", opbench("check", first, "--llvm-mca", program)[1], 15

    both = run, resolve(second)
    with Store() as store:
        ids = [store.save(replace(both[n % 2], id=None)) for n in range(SWEEPS)]
        yield f"MB for {SWEEPS} sweeps of {len(run.forms):,} forms", store.path.stat().st_size / 1e6, None
    yield "seconds for runs", opbench("runs")[1], 1
    yield "seconds for compare", opbench("compare", ids[0], ids[-1])[1], 2


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sweeps", nargs=2, metavar="SWEEP", help="the JSON of a whole sweep of one host")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OPBENCH_STORE"] = f"{folder}/store.sqlite"
        for name, value, limit in measure(*parser.parse_args().sweeps, Path(folder)):
            is_miss = limit is not None and value > limit
            target = "" if limit is None else f"  (at most {limit}{': MISSED' * is_miss})"
            print(f"{name:55}{round(value, 2):>8}{target}", flush=True)
            missed |= is_miss
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
