"""Times `opbench predict` on different basic blocks of programs, start-up included, turn about with another.

Each gets a store of its own with the same run.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from blocks_speed import OURS, basic_blocks

LEAST_RATIO = 5


def seconds(command, store):
    started = time.monotonic()
    subprocess.run(command, stdout=subprocess.DEVNULL, env={**os.environ, "OPBENCH_STORE": store}, check=True)
    return time.monotonic() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="the JSON of a sweep")
    parser.add_argument("programs", nargs="+", type=Path)
    parser.add_argument("--old", metavar="PROGRAM", help="another opbench")
    parser.add_argument("--blocks", type=int, default=10_000, metavar="N")
    parser.add_argument("--turns", type=int, default=3, metavar="N")
    args = parser.parse_args()
    programs = {"this": OURS} | ({"old": [args.old]} if args.old else {})
    blocks = random.Random(0).sample(
        sorted({x for path in args.programs for x in basic_blocks(path)}), args.blocks
    )
    passed = []
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "blocks.txt")).write_text("".join(f"{block.hex()}\n" for block in blocks))
        for name, program in programs.items():
            seconds([*program, "import", args.run], f"{folder}/{name}")
        for title, more in ("JSON", ["--json"]), ("table", []):
            words = ["predict", "--blocks", path, "--on", "latest", *more]
            turns = [
                [seconds([*x, *words], f"{folder}/{name}") for name, x in programs.items()]
                for _ in range(args.turns)
            ]
            ours, *old = map(statistics.median, zip(*turns, strict=True))
            against = "".join(
                f"; old {x:.2f} s, {x / ours:.1f} times as long (wanted: {LEAST_RATIO})" for x in old
            )
            print(f"{title:6}{len(blocks):,} blocks in {ours:.2f} s{against}")
            passed += [x / ours >= LEAST_RATIO for x in old]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
