"""`measure` and a whole sweep beside a simulated neighbour, which slows real rounds as a recorded one did.

    python tests/benchmarks/busy_host.py [TRACE] [--piece SECONDS] [--no-sweep] [--keep run.json]

The host's real neighbours come on top. Exits with status 1 if a target is missed. Uses a store of its own.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import traces

LEAST_STABLE, MOST_SECONDS, TRIES = 0.9, 3, 9


def timed(environment, *arguments):
    started = time.monotonic()
    command = [sys.executable, "-m", "opbench.bench", *arguments, "--json"]
    printed = subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    return json.loads(printed), time.monotonic() - started


def stable_share(forms):
    return statistics.fmean(x["stable"] for form in forms for x in form["latency"] + form["throughput"])


def measure(environment):
    runs, seconds = zip(*(timed(environment, "measure", "imul") for _ in range(TRIES)), strict=True)
    shares = [stable_share([x for x in run["forms"] if "mem" not in x["form"]]) for run in runs]
    quiet = statistics.fmean(run["quiet_share"] for run in runs)
    print(
        f"measure imul: quiet {quiet:.1%}, {statistics.median(seconds):.2f} s; of registers' figures, "
        f"{min(shares):.0%} to {max(shares):.0%} are stable, and all in {shares.count(1)} of {TRIES} tries"
    )
    return statistics.median(seconds) < MOST_SECONDS and min(shares) == 1


def sweep(environment, keep):
    run, seconds = timed(environment, "sweep")
    if keep:
        keep.write_text(json.dumps(run))
    print(f"sweep: quiet {run['quiet_share']:.1%}, {seconds:.0f} s, {stable_share(run['forms']):.1%} stable")
    return stable_share(run["forms"]) >= LEAST_STABLE


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trace", nargs="?", type=Path, default=traces.OWN / "zen3-busy.npz")
    parser.add_argument("--piece", type=float, default=0, help="shuffle the trace in pieces of this length")
    parser.add_argument("--sweep", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--keep", type=Path, help="where to leave the sweep's JSON")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        traces.load(args.trace).save(Path(folder, "trace.npz"))  # Every process loads it, and this is faster.
        environment = os.environ | {
            "OPBENCH_STORE": f"{folder}/store.sqlite",
            "PYTHONPATH": str(Path(traces.__file__).with_name("neighbour")),
            "NEIGHBOUR": f"{folder}/trace.npz",
            "NEIGHBOUR_PIECE": str(args.piece),
        }
        passed = [measure(environment), not args.sweep or sweep(environment, args.keep)]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
