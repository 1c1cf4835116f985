"""`opbench probe` several times: how long it takes, and whether its stable values agree and are right.

    python tests/benchmarks/probe_agreement.py [--runs 5] [--busy [TRACE]] [NAME=PUBLISHED ...]

The sizes of the caches are held against the kernel's list, and any other value against the one given, as in
"reorder buffer=448". With --busy, all runs but the first have a simulated neighbour, and may be slow.
Exits with status 1 if a target is missed. Uses a store of its own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import traces

MOST_SECONDS, AGREEMENT = 20, 1.05
TOLERANCES = {"reorder buffer": 0.04, "store queue": 0.06, "L1D latency": 0, "L2 latency": 0.15}
TOLERANCES |= {"L1D size": 0.25, "L2 size": 0.25}


def probed(environment):
    started, command = time.monotonic(), [sys.executable, "-m", "opbench.bench", "probe", "--json"]
    run = json.loads(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)
    seconds, values = time.monotonic() - started, {x["name"]: x for x in run["structure"]}
    stable = sum(x["stable"] for x in values.values())
    print(f"{seconds:.1f} s, quiet {run['quiet_share']:.0%}, {stable} of {len(values)} stable", flush=True)
    return seconds, values


def kernel_sizes():
    for cache in Path(f"/sys/devices/system/cpu/cpu{max(os.sched_getaffinity(0))}/cache").glob("index*"):
        level, kind = ((cache / name).read_text().strip() for name in ("level", "type"))
        if (cache / "size").exists():
            name = f"L{level}{kind[0] * (kind != 'Unified')} size"
            yield name, 1024 * int((cache / "size").read_text().strip().rstrip("K"))


def holds(name, readings, published):
    stable = [x["value"] for x in readings if x["stable"] and x["value"] is not None]
    agrees = not stable or max(stable) <= AGREEMENT * min(stable) + 0.05
    outcomes = zip(*(x["outcomes"] for x in readings), strict=True)
    agrees &= all(len(set(cell) - {"unknown"}) < 2 for cell in outcomes)
    is_right = name not in TOLERANCES or published is None
    is_right = is_right or all(
        abs(x / published - 1) <= TOLERANCES[name] for x in stable or [readings[0]["value"] or 0]
    )
    if not agrees or not name.startswith(("forwarding", "fusion", "bypass")):
        shown = " ".join(f"{x['value'] or 0:.10g}{'?' * (not x['stable'])}" for x in readings)
        faults = " DISAGREES" * (not agrees) + " WRONG" * (not is_right)
        print(f"{name:20} {shown}{f'  published {published:.10g}' if published else ''}{faults}")
    return agrees and is_right


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("published", nargs="*", metavar="NAME=PUBLISHED")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--busy", nargs="?", type=Path, const=traces.OWN / "zen3-busy.npz", metavar="TRACE")
    args = parser.parse_args()
    published = dict(kernel_sizes()) | {x.split("=")[0]: float(x.split("=")[1]) for x in args.published}
    with tempfile.TemporaryDirectory() as folder:
        first = later = os.environ | {"OPBENCH_STORE": f"{folder}/store.sqlite"}
        if args.busy:
            traces.load(args.busy).save(Path(folder, "trace.npz"))
            neighbour = str(Path(traces.__file__).with_name("neighbour"))
            later = first | {"PYTHONPATH": neighbour, "NEIGHBOUR": f"{folder}/trace.npz"}
        seconds, runs = zip(*map(probed, [first, *[later] * (args.runs - 1)]), strict=True)
    passed = [holds(name, [run[name] for run in runs], published.get(name)) for name in runs[0]]
    return int(not all(passed) or (not args.busy and max(seconds) > MOST_SECONDS))


if __name__ == "__main__":
    sys.exit(main())
