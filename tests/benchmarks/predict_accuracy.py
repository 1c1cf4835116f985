"""Holds `opbench predict`, and llvm-mca beside it, against `opbench run` on files of hex blocks.

With --cut, each file is a program, and its basic blocks are cut from it first.
"""

import argparse
import json
import random
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from blocks_speed import basic_blocks

from opbench.bench.llvm.tools import newest_tool
from opbench.targets import registry
from opbench.targets.llvm_cpus import llvm_cpu_of

MOST_MEDIAN, MOST_MEAN, LEAST_RATE = 0.02, 0.10, 1000
MCA_PASSES = 200


def opbench(*arguments):
    command = [sys.executable, "-m", "opbench.bench", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    return json.loads(done.stdout) if done.stdout else sys.exit(done.stderr)


def by_llvm_mca(program, core, snippet):
    """It gets the instructions that `run` timed, as LLVM's own disassembler writes them."""
    triple = f"-mtriple={registry.host().dialect.triple}"
    code = bytes.fromhex("".join(x["bytes"] for x in snippet["instructions"] if not x["skipped"]))
    command = [program.replace("llvm-mca", "llvm-mc"), triple.replace("-m", "-"), "--disassemble"]
    text = subprocess.run(command, input=" ".join(map(hex, code)), capture_output=True, text=True).stdout
    command = [program, triple, f"-mcpu={llvm_cpu_of(core)}", f"-iterations={MCA_PASSES}", "-all-views=0"]
    said = subprocess.run([*command, "-summary-view"], input=text, capture_output=True, text=True).stdout
    found = re.search(r"Total Cycles: +(\d+)", said)
    return int(found[1]) / MCA_PASSES if found else None


def errors_of(title, pairs):
    errors = [abs(guess - cycles) / cycles for guess, cycles in pairs if guess is not None]
    median, mean = statistics.median(errors), statistics.mean(errors)
    within = sum(error <= 0.1 for error in errors) / len(errors)
    print(f"  {title:12}{len(errors):5} blocks: median {median:6.1%}, mean {mean:6.1%}, {within:.0%} in 10%")
    return median < MOST_MEDIAN and mean < MOST_MEAN


def judge(name, path, args):
    kept = args.keep and args.keep / f"{name}.json"
    measured = json.loads(kept.read_text()) if kept and kept.exists() else opbench("run", "--blocks", path)
    if kept:
        kept.write_text(json.dumps(measured))
    started, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    predicted = opbench("predict", "--blocks", path, "--on", args.on)["snippets"]
    seconds, after = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    used = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    rate = len(predicted) / seconds
    print(f"{name}: {len(predicted)} blocks, {rate:.0f} a second with start-up ({used:.2f} s of CPU time)")
    pairs = zip(measured["snippets"], (x["predictions"][0] for x in predicted), strict=True)
    stable = [(snippet, guess) for snippet, guess in pairs if snippet["stable"]]
    is_close = errors_of("predict", [(guess["cycles"], x["cycles"]) for x, guess in stable])
    if args.mca and (program := newest_tool("llvm-mca")):
        some = random.Random(0).sample(stable, min(args.mca, len(stable)))
        errors_of("predict", [(guess["cycles"], x["cycles"]) for x, guess in some])
        core = measured["host"]["core"]
        errors_of(program, [(by_llvm_mca(program, core, x), x["cycles"]) for x, _ in some])
    stable.sort(key=lambda pair: -abs((pair[1]["cycles"] or 0) / pair[0]["cycles"] - 1))
    for snippet, guess in stable[: args.worst]:
        text = snippet["disassembly"].replace("\n", "; ")[:200]
        print(f"  {snippet['cycles']:7.2f} {guess['cycles'] or 0:7.2f} {guess['by']}: {text}")
    return is_close and rate >= LEAST_RATE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--on", default="latest", metavar="RUN", help="a sweep of this host, best with ports")
    parser.add_argument("--cut", type=int, metavar="N", help="take N blocks at random from each program")
    parser.add_argument(
        "--mca", type=int, default=500, metavar="N", help="ask llvm-mca about N of the blocks"
    )
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep the timings there, and use them again"
    )
    parser.add_argument("--worst", type=int, default=0, metavar="N", help="list the N worst predictions")
    args = parser.parse_args()
    passed = []
    for path in args.files:
        with tempfile.NamedTemporaryFile("w") as cut:
            if args.cut:
                blocks = basic_blocks(path)
                chosen = random.Random(0).sample(blocks, min(args.cut, len(blocks)))
                print(*(block.hex() for block in chosen), sep="\n", file=cut, flush=True)
            passed.append(judge(path.name, cut.name if args.cut else path, args))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
