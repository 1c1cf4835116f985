"""Holds `opbench predict`, and llvm-mca beside it, against `opbench run` on files of hex blocks.

With --cut, each file is a program, and its basic blocks are cut from it first. Both tools get a block as
`run` timed it, which may end by setting a pointer again. --loops adds the loops of `driver_agreement.py`
whose time does not depend on the data. To name their bounds, `run` needs this host's sweep in the store.
"""

import argparse
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from blocks_speed import basic_blocks
from driver_agreement import BUILDS, FOLDER

from opbench.bench.llvm.tools import newest_tool
from opbench.targets import registry
from opbench.targets.llvm_cpus import llvm_cpu_of

MOST_MEDIAN, MOST_MEAN = 0.02, 0.06
MOST_MEAN_OF_LOOPS, LEAST_NAMED = 0.10, 0.9
MCA_PASSES = 200


def opbench(*arguments):
    command = [sys.executable, "-m", "opbench.bench", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    return json.loads(done.stdout) if done.stdout else sys.exit(done.stderr)


def as_timed(snippet):
    return "".join(x["bytes"] for x in snippet["instructions"] if not x["skipped"])


def by_llvm_mca(program, core, snippet):
    """It gets the instructions that `run` timed, as LLVM's own disassembler writes them."""
    triple = f"-mtriple={registry.host().dialect.triple}"
    code = bytes.fromhex(as_timed(snippet))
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
    print(f"  {title:20}{len(errors):5}: median {median:6.1%}, mean {mean:6.1%}, {within:.0%} within 10%")
    return median, mean


def timed(name, args, *inputs):
    kept = args.keep and args.keep / f"{name}.json"
    measured = json.loads(kept.read_text()) if kept and kept.exists() else opbench("run", *inputs)
    if kept:
        kept.write_text(json.dumps(measured))
    return measured["host"]["core"], measured["snippets"]


def guesses(args, *inputs):
    return [x["predictions"][0] for x in opbench("predict", *inputs, "--on", args.on)["snippets"]]


def scored(core, pairs, args):
    found = errors_of("predict", [(guess["cycles"], x["cycles"]) for x, guess in pairs])
    if args.mca and (program := newest_tool("llvm-mca")):
        errors_of(Path(program).name, [(by_llvm_mca(program, core, x), x["cycles"]) for x, _ in pairs])
    pairs = sorted(pairs, key=lambda pair: -abs((pair[1]["cycles"] or 0) / pair[0]["cycles"] - 1))
    for snippet, guess in pairs[: args.worst]:
        text = snippet["disassembly"].replace("\n", "; ")[:200]
        print(f"  {snippet['cycles']:7.2f} {guess['cycles'] or 0:7.2f} {guess['by']}: {text}")
    return found


def judge_blocks(name, path, args):
    core, snippets = timed(name, args, "--blocks", path)
    print(f"{name}: {sum(x['stable'] for x in snippets)} of {len(snippets)} blocks are stable")
    given = zip(snippets, guesses(args, "--blocks", path), strict=True)
    errors_of("predict, as given", [(guess["cycles"], x["cycles"]) for x, guess in given if x["stable"]])
    stable = [x for x in snippets if x["stable"]]
    with tempfile.NamedTemporaryFile("w") as file:
        print(*map(as_timed, stable), sep="\n", file=file, flush=True)
        pairs = list(zip(stable, guesses(args, "--blocks", file.name), strict=True))
    median, mean = scored(core, pairs, args)
    return median < MOST_MEDIAN and mean < MOST_MEAN


def judge_loops(args):
    with tempfile.TemporaryDirectory() as folder:
        objects = [f"{folder}/{number}.o" for number in range(len(BUILDS))]
        for build, path in zip(BUILDS, objects, strict=True):
            subprocess.run(
                [*build.split(), "-march=native", "-c", "-o", path, FOLDER / "kernels.c"], check=True
            )
        core, snippets = timed("loops", args, *objects)
        pairs = zip(snippets, guesses(args, *objects), strict=True)
    pairs = [(x, guess) for x, guess in pairs if x["stable"] and not x["by_data"]]
    named = sum(bool(x["bound"] and x["bound"]["by"]) for x, _ in pairs)
    print(f"loops: {len(pairs)} are stable and do not depend on the data; `run` names a bound for {named}")
    _, mean = scored(core, pairs, args)
    return mean < MOST_MEAN_OF_LOOPS and named >= LEAST_NAMED * len(pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument(
        "--on", default="latest", metavar="RUN", help="a sweep of this host, with ports and probe"
    )
    parser.add_argument("--cut", type=int, metavar="N", help="take N blocks at random from each program")
    parser.add_argument("--loops", action="store_true", help="score the loops too")
    parser.add_argument("--mca", action=argparse.BooleanOptionalAction, default=True, help="ask llvm-mca")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep the timings there, and use them again"
    )
    parser.add_argument("--worst", type=int, default=0, metavar="N", help="list the N worst predictions")
    args = parser.parse_args()
    passed = [judge_loops(args)] if args.loops else []
    for path in args.files:
        with tempfile.NamedTemporaryFile("w") as cut:
            if args.cut:
                blocks = basic_blocks(path)
                chosen = random.Random(0).sample(blocks, min(args.cut, len(blocks)))
                print(*(block.hex() for block in chosen), sep="\n", file=cut, flush=True)
            passed.append(judge_blocks(path.name, cut.name if args.cut else path, args))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
