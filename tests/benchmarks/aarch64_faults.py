"""Runs every snippet of every AArch64 form, on this CPU or under `.ci/other-isa`'s emulator.

Prints, for each extension, how many forms ran without a fault or a drift into denormals.
"""

import argparse
import sys
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.aarch64_cpu import Aarch64Cpu
from support.other_isa import OTHER_ISA, OTHER_PYTHON


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extensions", nargs="*", help="all that the CPU has, if none")
    parser.add_argument("--passes", type=int, default=200, help="times that each snippet is repeated")
    args = parser.parse_args()
    totals, clean, troubles = Counter(), Counter(), defaultdict(list)
    with closing(Aarch64Cpu(str(OTHER_PYTHON) if OTHER_ISA == "aarch64" else sys.executable)) as cpu:
        for form in cpu.target.forms_within(cpu.harness.features):
            if not form.unrunnable and form.extension in (args.extensions or [form.extension]):
                totals[form.extension] += 1
                if trouble := cpu.trouble(form, args.passes):
                    troubles[trouble].append(form.name)
                else:
                    clean[form.extension] += 1
    for extension, total in totals.most_common():
        print(f"{extension:14} {clean[extension]:5} of {total}")
    print(f"{'all':14} {clean.total():5} of {totals.total()}")
    for trouble, names in troubles.items():
        print(f"\n{trouble}: {'; '.join(names)}")


if __name__ == "__main__":
    main()
