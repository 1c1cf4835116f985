"""Builds llvm-mca with a new model, and holds it against `opbench run` on files of hex blocks.

It builds that program alone, for X86 only and unoptimised, which takes some 10 minutes on two cores. The
source must be whole, and is patched in place. Exits with 1 unless the median error falls.
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from opbench.bench.llvm.checkout import find_tblgen, open_checkout
from opbench.bench.llvm.tools import tool_beside
from opbench.targets.llvm_cpus import llvm_cpu_of

PASSES = 100
LEFT_OUT = ("TESTS", "BENCHMARKS", "EXAMPLES", "DOCS")


def output(*command, text=""):
    return subprocess.run([*map(str, command)], input=text, capture_output=True, text=True).stdout


def build(source, folder, patch, tblgen):
    undone = subprocess.run(["git", "apply", "--check", "--reverse", patch], cwd=source, capture_output=True)
    if undone.returncode:
        subprocess.run(["git", "apply", patch], cwd=source, check=True)
    if not (folder / "build.ninja").exists():
        options = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_CXX_FLAGS_RELEASE": "-O0 -DNDEBUG",
            "LLVM_TARGETS_TO_BUILD": "X86",
            **dict.fromkeys(("LLVM_TABLEGEN", "LLVM_HEADERS_TABLEGEN"), shutil.which(tblgen)),
            **{f"LLVM_INCLUDE_{name}": "OFF" for name in LEFT_OUT},
        }
        settings = (f"-D{name}={value}" for name, value in options.items())
        subprocess.run(["cmake", "-G", "Ninja", "-S", source / "llvm", "-B", folder, *settings], check=True)
    subprocess.run(["ninja", "--quiet", "-C", folder, "llvm-mca"], check=True)
    return folder / "bin/llvm-mca"


def timed(path):
    """A file of blocks is timed now. A JSON file is what `opbench run --blocks --json` printed."""
    command = sys.executable, "-m", "opbench.bench", "run", "--blocks", path, "--json"
    return json.loads(path.read_text() if path.suffix == ".json" else output(*command))


def regions(mc, snippets):
    """The instructions that `run` timed, as LLVM's own disassembler writes them."""
    for at, snippet in enumerate(snippets):
        code = bytes.fromhex("".join(x["bytes"] for x in snippet["instructions"] if not x["skipped"]))
        text = output(mc, "-triple=x86_64", "--disassemble", text=" ".join(map(hex, code)))
        yield f"# LLVM-MCA-BEGIN r{at}\n{text}# LLVM-MCA-END\n"


def predicted(mca, cpu, source):
    options = f"-mcpu={cpu}", f"-iterations={PASSES}", "-all-views=0", "-summary-view"
    said = output(mca, "-mtriple=x86_64", *options, "-skip-unsupported-instructions=any", text=source)
    found = re.findall(r"Region - r(\d+)\n.*?Total Cycles: +(\d+).*?Dispatch Width: +(\d+)", said, re.DOTALL)
    return {int(at): int(cycles) / PASSES for at, cycles, _ in found}, found[0][2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the folder that holds llvm/")
    parser.add_argument("patch", type=Path, help="from `opbench check --new-model`")
    parser.add_argument("build", type=Path, help="a folder to build in; cmake takes CC, CXX and LDFLAGS")
    parser.add_argument("blocks", type=Path, nargs="+")
    args = parser.parse_args()
    tblgen = find_tblgen(open_checkout(str(args.source), "x86-64"), None)
    built = build(args.source, args.build.resolve(), args.patch.resolve(), tblgen)
    has_fallen = []
    for path in args.blocks:
        measured = timed(path)
        snippets = [x for x in measured["snippets"] if x["stable"] and x["cycles"]]
        source = "".join(regions(tool_beside(tblgen, "llvm-mc"), snippets))
        cpu = llvm_cpu_of(measured["host"]["core"])
        answers = [predicted(mca, cpu, source) for mca in (tool_beside(tblgen, "llvm-mca"), built)]
        both = answers[0][0].keys() & answers[1][0].keys()
        print(f"{path.name}: {len(both):,} blocks on {cpu}")
        medians = []
        for title, (cycles, width) in zip(("released", "patched"), answers, strict=True):
            errors = [abs(cycles[at] / snippets[at]["cycles"] - 1) for at in both]
            medians.append(statistics.median(errors))
            within = sum(error <= 0.1 for error in errors) / len(errors)
            print(
                f"  {title:9}{width} wide: median {medians[-1]:.1%}, mean {statistics.mean(errors):.1%}, "
                f"{within:.0%} within 10%"
            )
        has_fallen.append(medians[1] < medians[0])
    return int(not all(has_fallen))


if __name__ == "__main__":
    sys.exit(main())
