"""The time and memory of a whole sweep, cold and with the cache, and the time of one `measure`.

    python tests/benchmarks/sweep_speed.py [--old /path/to/an/older/bin/opbench] [--keep FOLDER]

With --old, both programs take turns, and the status is 1 if this one is not enough faster. Only stable
figures count. Run nothing else meanwhile. Each program gets an empty store and cache.
"""

import argparse
import json
import os
import re
import select
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.processes import descendants

OURS = [sys.executable, "-m", "opbench.bench"]
LEAST_RATIOS = {"cold": 2.5, "warm": 2.5, "measure": 1}
MOST_MB, MOST_GROWTH, MOST_SERIAL = 500, 11, 1


class Swept(NamedTuple):
    seconds: float
    serial: float
    megabytes: float
    forms: int
    stable: int

    @property
    def rate(self):
        return max(self.stable, 1) / self.seconds


def resident_bytes(pid):
    """With a page that processes share divided among them, and counted whole."""
    with suppress(OSError, TypeError):  # It has just ended.
        text = Path(f"/proc/{pid}/smaps_rollup").read_text()
        return np.array(
            [int(re.search(rf"^{kind}:\s*(\d+)", text, re.M)[1]) * 1024 for kind in ("Pss", "Rss")]
        )
    return np.zeros(2)


def own_seconds(pid):
    """The CPU time of the one process that is not a core's, which more cores would not shorten."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def homed(folder):
    return {**os.environ, "OPBENCH_STORE": f"{folder}/store.sqlite", "XDG_CACHE_HOME": str(folder)}


def stabilities(run):
    return [x["stable"] for form in run["forms"] for x in form["latency"] + form["throughput"]]


def sweep(path, program, home, *options):
    start, peak = time.perf_counter(), np.zeros(2)
    command = [*program, "sweep", *options]
    with (
        path.with_suffix(".log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=homed(home)) as process,
    ):
        ended = os.pidfd_open(process.pid)
        while not select.select([ended], [], [], 1)[0]:
            peak = np.maximum(peak, sum(map(resident_bytes, {process.pid, *descendants(process.pid)})))
        seconds, serial = time.perf_counter() - start, own_seconds(process.pid)
        os.close(ended)
    if process.returncode:
        sys.exit(path.with_suffix(".log").read_text())
    subprocess.run(
        [*program, "export", "latest", "-o", path], check=True, capture_output=True, env=homed(home)
    )
    run = json.loads(path.read_text())
    figures = stabilities(run)
    swept = Swept(seconds, serial, peak[0] / 1e6, len(run["forms"]), sum(figures))
    quiet = f", quiet {run['quiet_share']:.0%}" if run.get("quiet_share") else ""
    print(
        f"{path.stem:9}{seconds:6.1f} s ({serial:.2f} serial), "
        f"{swept.megabytes:.0f} MB ({peak[1] / 1e6:.0f} by adding up RSS), "
        f"{swept.forms:,} forms, {swept.stable:,} of {len(figures):,} figures stable{quiet}",
        flush=True,
    )
    return swept


def measure(program, home, what):
    """The seconds, and the stable figures a second."""
    start = time.perf_counter()
    command = [*program, "measure", what, "--json"]
    printed = subprocess.run(command, check=True, capture_output=True, env=homed(home)).stdout
    seconds = time.perf_counter() - start
    return seconds, max(sum(stabilities(json.loads(printed))), 1) / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--old", metavar="PROGRAM", help="another opbench")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for each sweep's JSON and timings")
    parser.add_argument("--what", default="imul", help="what to time `measure` on")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        kept = args.keep or folder
        kept.mkdir(exist_ok=True)
        cold = sweep(kept / "cold.json", OURS, folder / "this", "--timings")
        old = args.old and sweep(kept / "old.json", [args.old], folder / "old")
        warm = sweep(kept / "warm.json", OURS, folder / "this", "--timings")
        old_warm = args.old and sweep(kept / "old-warm.json", [args.old], folder / "old")
        names = [form["form"] for form in json.loads((kept / "warm.json").read_text())["forms"]]
        tenth = sweep(kept / "tenth.json", OURS, folder / "tenth", *(f"--only={x}" for x in names[::10]))
        programs = {"this": OURS, **({"old": [args.old]} if old else {})}
        turns = [[measure(x, folder / f"m{n}", args.what) for n, x in programs.items()] for _ in range(15)]
    medians, rates = np.median(turns, axis=0).T
    print(
        f"measure {args.what}:", ", ".join(f"{x} {y:.2f} s" for x, y in zip(programs, medians, strict=True))
    )
    growth = 10 * (cold.seconds / cold.forms) / (tenth.seconds / tenth.forms)
    print(f"ten times the forms take {growth:.1f} times as long")
    passed = [cold.megabytes <= MOST_MB, growth <= MOST_GROWTH, warm.serial < MOST_SERIAL]
    if old:
        ratios = cold.rate / old.rate, warm.rate / old_warm.rate, rates[0] / rates[1]
        plain = old.seconds / cold.seconds, old_warm.seconds / warm.seconds, medians[1] / medians[0]
        for (work, least), ratio, alone in zip(LEAST_RATIOS.items(), ratios, plain, strict=True):
            print(f"{work}: {ratio:.2f} times as fast (wanted: {least:.1f}); {alone:.2f} by the time alone")
            passed.append(ratio >= least)
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
