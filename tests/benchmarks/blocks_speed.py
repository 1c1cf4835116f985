"""Times `opbench run --blocks` on files of hex blocks, and on ten times as many. Only stable figures count.

With --old, another opbench runs turn about with this one. With --cut, each file is a program, and its basic
blocks are cut from it first.
"""

import argparse
import ctypes
import json
import os
import random
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import cycle, islice, pairwise
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from opbench.targets import registry
from opbench.targets.user_code import Flow, user_code

LEAST_SHARE, LEAST_RATIO, MOST_GROWTH = 0.95, 2, 11
TOLERANCE = 0.05
OURS = [sys.executable, "-m", "opbench.bench"]
PR_SET_CHILD_SUBREAPER = 36


class Timed(NamedTuple):
    snippets: list
    seconds: float
    cpu_seconds: float

    @property
    def stable(self):
        return sum(x["stable"] for x in self.snippets)


def basic_blocks(path):
    """The distinct runs of instructions between branches, less padding and system instructions."""
    target = registry.host()
    rules = user_code(target).code
    with open(path, "rb") as file:
        code = ELFFile(file).get_section_by_name(".text").data()
    blocks, block, offset = set(), b"", 0
    while offset < len(code):
        decoded = target.decode(code[offset : offset + 16])
        piece = code[offset : offset + (decoded.size if decoded else len(rules.nop(1)))]
        offset += len(piece)
        if not decoded or decoded.instruction.form.unrunnable or rules.reach(piece, 0).flow is not Flow.NEXT:
            blocks.add(block)
            block = b""
        elif block or decoded.instruction.form.mnemonic != "nop":
            block += piece
    return sorted(blocks - {b""})


def blocks_of(path, count, is_program):
    """So many at random, each a line of hex."""
    if is_program:
        blocks = [block.hex() for block in basic_blocks(path)]
    else:
        blocks = re.findall(r"^[\da-fA-F]+\b", path.read_text(), re.M)
    return random.Random(0).sample(blocks, min(count, len(blocks)))


def cpu_seconds():
    """Of all the processes that have ended, even those that outlived their parents."""
    with suppress(ChildProcessError):
        while True:
            os.wait()
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def timed(title, program, blocks, env=None):
    before, started = cpu_seconds(), time.monotonic()
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
        print(*blocks, sep="\n", file=file, flush=True)
        done = subprocess.run(
            [*program, "run", "--json", "--blocks", file.name], capture_output=True, env=env
        )
    seconds = time.monotonic() - started
    if not done.stdout:
        sys.exit(done.stderr.decode())
    found = Timed(json.loads(done.stdout)["snippets"], seconds, cpu_seconds() - before)
    print(
        f"  {title:10}{found.stable:6} of {len(blocks)} stable in {seconds:5.2f} s: "
        f"{found.stable / seconds:4.0f} a second, {found.cpu_seconds / len(blocks) * 1000:4.1f} CPU ms each"
    )
    return found


def disagreement(runs):
    """Between each run and the next, the share of the stable figures that differ."""
    pairs = [x for a, b in pairwise(runs) for x in zip(a.snippets, b.snippets, strict=True)]
    ratios = [a["cycles"] / b["cycles"] for a, b in pairs if a["stable"] and b["stable"]]
    return sum(abs(ratio - 1) > TOLERANCE for ratio in ratios) / max(len(ratios), 1)


def measure(blocks, args):
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        # An older opbench may not read this one's store, so both get an empty one.
        new, old = ({**os.environ, "OPBENCH_STORE": f"{folder}/{name}.sqlite"} for name in ("new", "old"))
        for _ in range(args.turns):
            theirs += [timed("old", [args.old], blocks, old)] if args.old else []
            ours.append(timed("this", OURS, blocks, new))
        many = args.tenfold and timed("tenfold", OURS, list(islice(cycle(blocks), 10 * len(blocks))), new)
    troubles = (
        x["note"] or re.sub(r" at .*: |^.*:\d+: ", ": ", x["reason"] or "") for x in ours[-1].snippets
    )
    for trouble, count in Counter(filter(None, troubles)).most_common(8):
        print(f"{count:8}  {trouble.lstrip(': ')}")
    for title, runs in ("this", ours), ("old", theirs):
        if len(runs) > 1:
            print(
                f"  {title}: {disagreement(runs):.1%} of figures differ by over {TOLERANCE:.0%} between turns"
            )
    passed = [sum(x["status"] == "measured" for x in ours[-1].snippets) >= LEAST_SHARE * len(blocks)]
    if theirs:
        pairs = list(zip(ours, theirs, strict=True))
        ratio = statistics.median(a.stable / a.seconds / (max(b.stable, 1) / b.seconds) for a, b in pairs)
        plain = statistics.median(b.seconds / a.seconds for a, b in pairs)
        print(f"  {ratio:.2f} times as fast (wanted: {LEAST_RATIO}); {plain:.2f} by the time alone")
        passed.append(ratio >= LEAST_RATIO)
    if many:
        growth = many.seconds / statistics.median(x.seconds for x in ours)
        print(f"  ten times the blocks take {growth:.1f} times as long")
        passed.append(growth <= MOST_GROWTH)
    return all(passed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--old", metavar="PROGRAM", help="another opbench")
    parser.add_argument("--cut", action="store_true", help="the files are programs")
    parser.add_argument("--blocks", type=int, default=1000, metavar="N", help="from each file, at random")
    parser.add_argument("--turns", type=int, default=3, metavar="N")
    parser.add_argument("--tenfold", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_long(1))
    passed = []
    for path in args.files:
        print(path.name)
        passed.append(measure(blocks_of(path, args.blocks, args.cut), args))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
