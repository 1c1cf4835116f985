"""The time and memory of a whole sweep, and the time of one `measure`, start-up included.

    python tests/benchmarks/sweep_speed.py [--keep run.json] [--what imul] [--extension NAME,NAME]

Run nothing else meanwhile. Exits with status 1 if a target is missed. Uses a store of its own.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

OPBENCH = [sys.executable, "-m", "opbench.bench"]


def resident_bytes(pid):
    """Of a process and all below it. Pages that they share count for each."""
    with suppress(OSError, TypeError):  # It has just ended.
        own = int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024
        return own + sum(map(resident_bytes, children_of(pid)))
    return 0


def children_of(pid):
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if path.read_text().rpartition(")")[2].split()[1] == str(pid):
                yield path.parent.name


def sweep(path, options):
    """Its seconds, and the most memory that its processes held together."""
    start, peak = time.perf_counter(), 0
    command = [*OPBENCH, "sweep", "--json", *options]
    with path.open("w") as output, subprocess.Popen(command, stdout=output) as process:
        while process.returncode is None:
            peak = max(peak, resident_bytes(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
    if process.returncode:
        sys.exit("the sweep failed")
    return time.perf_counter() - start, peak


def seconds_of(*arguments):
    start = time.perf_counter()
    subprocess.run([*OPBENCH, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keep", type=Path, help="where to leave the sweep's JSON")
    parser.add_argument("--what", default="imul", help="what to time `measure` on")
    parser.add_argument("--extension", help="sweep only these, such as those of an AVX2 machine")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OPBENCH_STORE"] = f"{folder}/store.sqlite"
        path = args.keep or Path(folder, "run.json")
        seconds, peak = sweep(path, ["--extension", args.extension] if args.extension else [])
        forms = json.loads(path.read_text())["forms"]
        once = statistics.median(seconds_of("measure", args.what) for _ in range(7))
    plain = sum(not x["variant"] for form in forms for x in form["latency"] + form["throughput"])
    print(f"{plain:,} figures without variants, {plain / seconds:.0f} a second")
    results = [
        ("seconds for a sweep", seconds, 60),
        ("MB for a sweep", peak / 1e6, 500),
        (f"seconds for measure {args.what}", once, 1),
    ]
    for name, value, limit in results:
        print(f"{name:32}{value:8.2f}  (at most {limit}{': MISSED' * (value > limit)})")
    return int(any(value > limit for _, value, limit in results))


if __name__ == "__main__":
    sys.exit(main())
