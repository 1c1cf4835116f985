"""Runs `opbench run --blocks` on files of hex blocks, and prints how many were measured and how fast.

With --cut, each file is a program, and its basic blocks are cut from it first.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from elftools.elf.elffile import ELFFile

from opbench.targets import registry
from opbench.targets.user_code import Flow, user_code

LEAST_SHARE, LEAST_RATE = 0.95, 100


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


def measure(name, path):
    started = time.monotonic()
    command = [sys.executable, "-m", "opbench.bench", "run", "--json", "--blocks", path]
    done = subprocess.run(command, capture_output=True, text=True)
    seconds = time.monotonic() - started
    if not done.stdout:
        sys.exit(done.stderr)
    snippets = json.loads(done.stdout)["snippets"]
    share = sum(x["status"] == "measured" for x in snippets) / len(snippets)
    stable, rate = sum(x["stable"] for x in snippets) / len(snippets), share * len(snippets) / seconds
    print(f"{name}: {len(snippets)} blocks, {share:.1%} measured, {stable:.1%} stable, {rate:.0f} a second")
    troubles = (x["note"] or re.sub(r" at .*: |^.*:\d+: ", ": ", x["reason"] or "") for x in snippets)
    for trouble, count in Counter(filter(None, troubles)).most_common():
        print(f"{count:8}  {trouble.lstrip(': ')}")
    return share >= LEAST_SHARE and rate >= LEAST_RATE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--cut", type=int, metavar="N", help="take N blocks at random from each program")
    args = parser.parse_args()
    passed = []
    for path in args.files:
        with tempfile.NamedTemporaryFile("w") as cut:
            if args.cut:
                blocks = basic_blocks(path)
                chosen = random.Random(0).sample(blocks, min(args.cut, len(blocks)))
                print(*(block.hex() for block in chosen), sep="\n", file=cut, flush=True)
            passed.append(measure(path.name, cut.name if args.cut else path))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
