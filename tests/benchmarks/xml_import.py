"""The time and memory that importing uops.info's XML takes.

    python tests/benchmarks/xml_import.py --xml instructions.xml --core ZEN4
    python tests/benchmarks/xml_import.py --table zen4.csv

With --table, a file of 150 MB is made up, of the instructions that a CSV of uops.info's names.
Exits with status 1 if a target is missed.
"""

import argparse
import csv
import itertools
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.sax.saxutils import quoteattr

SIZE, MOST_SECONDS, MOST_MB = 150e6, 60, 500
CORES = ["ZEN4", *(f"OTHER{number}" for number in range(19))]


def instruction(title):
    labels = title.partition("(")[2].rstrip(")").split(", ")
    kinds = ["mem" if "VSIB" in one or (one[1:2].isdigit() and one[0] == "M") else "reg" for one in labels]
    operands = "".join(
        f'<operand idx="{n}" type="{kind}">XMM0,XMM1</operand>\n' for n, kind in enumerate(kinds, 1)
    )
    pairs = "".join(f'<latency start_op="{n}" target_op="1" cycles="3"/>\n' for n in range(1, len(kinds) + 1))
    measurement = (
        f'<measurement TP_loop="0.5" TP_unrolled="0.5" uops="1" ports="1*p01">\n{pairs}</measurement>'
    )
    cores = "".join(f'<architecture name="{core}">{measurement}</architecture>\n' for core in CORES)
    return f"<instruction string={quoteattr(title)}>\n{operands}{cores}</instruction>\n"


def make_up(table, path):
    with open(table, encoding="utf-8") as rows, path.open("w") as file:
        file.write("<root>\n")
        for row in itertools.cycle(csv.DictReader(rows)):
            file.write(instruction(row["instruction"]))
            if file.tell() > SIZE:
                break
        file.write("</root>\n")
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--xml", type=Path)
    source.add_argument("--table")
    parser.add_argument("--core", default=CORES[0])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = args.xml or make_up(args.table, Path(folder, "instructions.xml"))
        command = [sys.executable, "-m", "opbench.bench", "import", path, "--core", args.core]
        start = time.perf_counter()
        subprocess.run(command, env=os.environ | {"OPBENCH_STORE": f"{folder}/store"}, check=True)
        seconds, size = time.perf_counter() - start, path.stat().st_size
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = used.ru_maxrss * 1024 / 1e6
    print(f"{size / 1e6:.0f} MB in {seconds:.1f} s (at most {MOST_SECONDS}; {sum(used[:2]):.1f} s of CPU)")
    print(f"{peak:.0f} MB of memory (at most {MOST_MB})")
    return int(seconds > MOST_SECONDS or peak > MOST_MB)


if __name__ == "__main__":
    sys.exit(main())
