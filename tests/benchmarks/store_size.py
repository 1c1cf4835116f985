"""The space that ten sweeps take in the store, and the time to store and to compare them.

    opbench sweep --json > sweep.json
    python tests/benchmarks/store_size.py sweep.json --old /path/to/an/older/bin/opbench

The ten are copies of the sweep in which every figure has moved a little, and some snippets are new.
With --old, both programs take turns, and the status is 1 if a target is missed.
"""

import argparse
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from opbench.results.records import run_json
from opbench.results.store.lookup import resolve
from opbench.results.store.store import Store

SWEEPS = 10
FORMS_AN_ADD = 400
MOST_SPACE, MOST_TIME = 50 / 172, 2 / 3.4


def next_night(run, night, new_snippets):
    chance = random.Random(night)

    def moved(figure):
        is_new = figure.snippet and chance.random() < new_snippets
        return replace(
            figure,
            cycles=figure.cycles and round(figure.cycles * chance.gauss(1, 0.004), 3),
            spread=round(figure.spread * chance.uniform(0.3, 2), 3),
            samples=chance.randint(3, 30),
            snippet=f"{figure.snippet}# {chance.random()}\n" if is_new else figure.snippet,
        )

    forms = (
        replace(form, latency=tuple(map(moved, form.latency)), throughput=tuple(map(moved, form.throughput)))
        for form in run.forms
    )
    return replace(run, forms=tuple(forms), label=f"night{night}", created=f"2026-01-{night + 1:02}")


def seconds(command, store, *args):
    """On the clock, and of CPU time."""
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([*command, *args], env=os.environ | {"OPBENCH_STORE": store}, capture_output=True)
    if done.returncode == 2 or not done.stdout:
        sys.exit(done.stderr.decode())
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, sum(after[:2]) - sum(before[:2])


def report(name, work):
    start, used = time.perf_counter(), time.process_time()
    work()
    print(f"{name}: {time.perf_counter() - start:.3f} s ({time.process_time() - used:.3f} s of CPU)")


def time_the_store(run, path):
    def as_a_sweep():
        run_id = store.begin(replace(run, forms=()))
        for at in range(0, len(run.forms), FORMS_AN_ADD):
            store.add(run_id, run.forms[at : at + FORMS_AN_ADD] + run.forms[: at : at // 50 + 1])
        store.finish(run_id)

    with Store(path) as store:
        report("adding a first sweep as it is measured", as_a_sweep)
        report("adding a second", as_a_sweep)
        stored = store.load(store.runs()[0].id)
        few = [replace(stored, forms=stored.forms[at : at + 4]) for at in range(0, 400, 4)]
        report("100 amendments of 4 forms", lambda: list(map(store.amend, few)))
        report("loading it", lambda: store.load(stored.id))
        report("loading it without snippets", lambda: store.load(stored.id, snippets=False))
        report("its numbers", lambda: sum(map(len, store.figures(stored.id))))
        report("its JSON", lambda: run_json.dumps(stored))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sweep", help="the JSON of a whole sweep")
    parser.add_argument("--old", metavar="PROGRAM", help="the opbench to hold this one against")
    parser.add_argument("--new-snippets", type=float, default=0.05, help="their share each night (0.05)")
    args = parser.parse_args()
    run = resolve(args.sweep)
    programs = {"new": [sys.executable, "-m", "opbench.bench"]} | ({"old": [args.old]} if args.old else {})
    with tempfile.TemporaryDirectory() as folder:
        time_the_store(run, f"{folder}/timed")
        night_file = Path(folder, "night.json")
        for night in range(SWEEPS):
            night_file.write_text(run_json.dumps(next_night(run, night, args.new_snippets)))
            for name, command in programs.items():
                seconds(command, f"{folder}/{name}", "import", night_file)
        sizes = {name: Path(folder, name).stat().st_size / 1e6 for name in programs}
        times = {name: [] for name in programs}
        for _ in range(3):
            for name, command in programs.items():
                times[name].append(seconds(command, f"{folder}/{name}", "compare", "night0", "night9"))
    for name in programs:
        clock, used = min(times[name])
        print(
            f"{name}: {SWEEPS} sweeps in {sizes[name]:.1f} MB, compare in {clock:.2f} s ({used:.2f} s of CPU)"
        )
    if not args.old:
        return 0
    space, duration = sizes["new"] / sizes["old"], min(times["new"])[0] / min(times["old"])[0]
    print(f"new / old: space {space:.2f} (at most {MOST_SPACE:.2f}), time {duration:.2f} ({MOST_TIME:.2f})")
    return int(space > MOST_SPACE or duration > MOST_TIME)


if __name__ == "__main__":
    sys.exit(main())
