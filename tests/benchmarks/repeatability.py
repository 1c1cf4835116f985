"""How well a sweep repeats an earlier one, on a quiet machine or beside a busy loop on every CPU.

    opbench sweep --json > quiet.json
    python tests/benchmarks/repeatability.py quiet.json [--busy] [--keep again.json] [--misses]

Run nothing else meanwhile. Exits with status 1 if a target is missed. Uses a store of its own.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from opbench.bench import api
from opbench.results.records.readings import readings_of


def sweep(earlier, is_busy):
    with ExitStack() as stack:
        os.environ["OPBENCH_STORE"] = f"{stack.enter_context(tempfile.TemporaryDirectory())}/store.sqlite"
        for cpu in os.sched_getaffinity(0) if is_busy else ():
            loop = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(loop.kill)
            os.sched_setaffinity(loop.pid, {cpu})
        return api.sweep(extensions=sorted({form.extension for form in earlier.forms}))


def figures(run):
    return {(form, name): x for form, named in readings_of(run.forms).items() for name, x in named.items()}


def agree(one, other):
    first, second = one.cycles or 0, other.cycles or 0
    return abs(first - second) <= max(0.03, 0.03 * max(first, second)) + 1e-9


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("earlier", help="a sweep of this machine, whose extensions are swept again")
    parser.add_argument("--busy", action="store_true", help="keep every CPU busy during the new sweep")
    parser.add_argument("--keep", type=Path, help="where to leave the new sweep's JSON")
    parser.add_argument("--misses", action="store_true", help="list the figures that disagree")
    args = parser.parse_args()
    earlier = api.load(args.earlier)
    before, start = figures(earlier), time.perf_counter()
    run = sweep(earlier, args.busy)
    seconds, after = time.perf_counter() - start, figures(run)
    if args.keep:
        args.keep.write_text(api.to_json(run))
    both = [key for key, x in after.items() if x.stable and key in before and before[key].stable]
    misses = [key for key in both if not agree(before[key], after[key])]
    for key in misses if args.misses else ():
        print(f"{': '.join(key)}: {before[key].cycles}, then {after[key].cycles} ({after[key].kind})")
    stable, agreeing = sum(x.stable for x in after.values()) / len(after), 1 - len(misses) / max(len(both), 1)
    print(f"{stable:.2%} of {len(after):,} figures are stable, after {seconds:.0f} s")
    print(f"{agreeing:.2%} of the {len(both):,} that are stable in both agree within 3% or 0.03 cycles")
    return int(agreeing < 0.99 or (stable < 0.97 and not args.busy))


if __name__ == "__main__":
    sys.exit(main())
