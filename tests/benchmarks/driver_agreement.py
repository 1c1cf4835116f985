"""Holds `opbench run` against a plain C driver that calls the same compiled loops. For x86-64.

The driver knows nothing of opbench: it has its own data, timer and clock. Times are cycles an element.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parent / "driver"
BUILDS = ("gcc -O2", "gcc -O3", "clang -O2")
NEAR, LEAST_NEAR, FAR = 0.1, 0.9, 0.3
TURNS = 7
TIE = 1.1
"""Variants that the driver finds closer than this have no order."""
SHORT_CALL = 0.3
"""Cycles an element. Such a call is too short for the timer alone, and has no branch that could be learnt."""


class Kernel(NamedTuple):
    group: str
    first: str
    second: str
    third: str
    size: str
    count: str
    name: str


class Row(NamedTuple):
    kernel: Kernel
    build: str
    real: float
    ours: float
    is_stable: bool

    @property
    def error(self):
        return self.ours / self.real - 1


def kernels():
    pattern = r"^// (\w+): (\S+) (\S+) (\S+) (\d+) (\d+)\n\w+ (\w+)\("
    return [Kernel(*x) for x in re.findall(pattern, (FOLDER / "kernels.c").read_text(), re.M)]


def output(*command):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def driven(driver, library, chosen):
    """The driver has no defence against a neighbour on the core, so its second best turn counts."""

    def cycles(kernel, calls):
        return float(output(driver, library, kernel.name, *kernel[1:4], kernel.count, kernel.size, calls))

    calls = {kernel: 16 if cycles(kernel, 1) < SHORT_CALL else 1 for kernel in chosen}
    turns = [{kernel: cycles(kernel, calls[kernel]) for kernel in chosen} for _ in range(TURNS)]
    return {kernel: sorted(turn[kernel] for turn in turns)[1] for kernel in chosen}


def rows_of(build, chosen, folder, program):
    library, driver = folder / "kernels.so", folder / "driver"
    output(*build.split(), "-march=native", "-shared", "-fPIC", "-o", library, FOLDER / "kernels.c")
    symbols = (word for kernel in chosen for word in ("--symbol", kernel.name))
    done = subprocess.run([*program, "run", "--json", library, *symbols], stdout=subprocess.PIPE)
    snippets, real = json.loads(done.stdout)["snippets"], driven(driver, library, chosen)
    for kernel in chosen:
        loops = [x for x in snippets if f":{kernel.name}+" in x["name"]]
        # The others are for the remainder.
        main = max(loops, key=lambda x: (x["bytes_per_pass"] or 0, len(x["instructions"])))
        elements = (main["bytes_per_pass"] or 0) / int(kernel.size) if int(kernel.size) else 1
        ours = (main["cycles"] or 0) / (elements or 1)
        yield Row(kernel, build, real[kernel], ours, main["stable"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of kernels (default: all)")
    parser.add_argument(
        "--build", action="append", help=f"a compiler and flags (default: {', '.join(BUILDS)})"
    )
    parser.add_argument("--opbench", metavar="PROGRAM", help="another opbench")
    args = parser.parse_args()
    chosen = [x for x in kernels() if x.name in args.names or not args.names]
    program = [args.opbench] if args.opbench else [sys.executable, "-m", "opbench.bench"]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OPBENCH_STORE"] = f"{folder}/store.sqlite"
        output("cc", "-O2", "-o", f"{folder}/driver", FOLDER / "driver.c", "-ldl")
        print(f"{'loop':20}{'build':12}{'driver':>8}{'run':>8}")
        for build in args.build or BUILDS:
            for row in rows_of(build, chosen, Path(folder), program):
                rows.append(row)
                remarks = " unstable" * (not row.is_stable) + " <" * (abs(row.error) > NEAR)
                print(
                    f"{row.kernel.name:20}{build:12}{row.real:8.3f}{row.ours:8.3f}{row.error:+7.0%}{remarks}"
                )
    near = sum(abs(x.error) <= NEAR for x in rows)
    far = [x for x in rows if abs(x.error) >= FAR and x.is_stable]
    variants = [(a, b) for a, b in combinations(rows, 2) if a.kernel.group == b.kernel.group]
    pairs = [(a, b) for a, b in variants if not 1 / TIE < a.real / b.real < TIE]
    wrong = [(a, b) for a, b in pairs if (a.real < b.real) != (a.ours < b.ours)]
    print(f"{near} of {len(rows)} are within {NEAR:.0%}, and {sum(x.is_stable for x in rows)} are stable")
    print(f"{len(far)} are off by {FAR:.0%} or more and marked stable")
    print(f"{len(pairs) - len(wrong)} of {len(pairs)} pairs of variants are ranked as the driver ranks them")
    for a, b in wrong:
        print(f"  not {a.kernel.name} ({a.build}) and {b.kernel.name} ({b.build})")
    return int(near < LEAST_NEAR * len(rows) or bool(far or wrong))


if __name__ == "__main__":
    sys.exit(main())
