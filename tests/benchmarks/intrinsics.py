"""How many of clang's SSE to AVX-512 intrinsics that compile to one instruction select it.

Each is compiled afresh and alone, without the neighbours with which the table is made. That shares the
reading of the headers with the table, so the headers' comments, which name the instruction of many an
intrinsic, are a second check.
"""

import argparse
import re
import subprocess
from pathlib import Path

from opbench.snippets.selection import select
from opbench.targets import registry
from opbench.targets.errors import InputError
from opbench.targets.llvm.maintain.intrinsics import one_instruction
from opbench.targets.notation import intrinsics_of

X86 = registry.load("x86-64")
_VECTOR_HEADER = re.compile(r"[xepstnw]mmintrin|__wmm|avx|fmaintrin|f16c|gfni|vaes|vpclmul|shaintrin")
_COMMENT = re.compile(
    r"corresponds to the[ /\n]*(?:<c>(.*?)</c>|\\c (\w+))[ /\n]*instruction\."
    r"(?:[^\n]*\n///)*[^\n]*\n(?:static[^;{]*?|#define )\b(_m\w+) ?\("
)


def selected(name):
    return select(X86, name) if name.lower() in intrinsics_of(X86.name) else []


def named(mnemonic):
    try:
        return select(X86, mnemonic)
    except InputError:
        return []  # Some comments misspell it.


def report(title, cases, shown):
    missed = [(name, wanted) for name, wanted, is_right in cases if not is_right]
    print(f"{title}: {len(cases) - len(missed)} of {len(cases)} ({1 - len(missed) / len(cases):.1%})")
    for name, wanted in missed[:: max(1, len(missed) // shown)] if shown else ():
        print(f"  {name}: {wanted}, not {[form.name for form in selected(name)]}")
    return 1 - len(missed) / len(cases)


def documented(clang):
    folder = subprocess.run([clang, "-print-resource-dir"], check=True, capture_output=True, text=True).stdout
    for header in sorted(Path(folder.strip(), "include").glob("*intrin*.h")):
        for marked, bare, name in (
            _COMMENT.findall(header.read_text()) if _VECTOR_HEADER.match(header.name) else ()
        ):
            if "+" not in marked:
                yield name, re.findall(r"\w+", (marked or bare).lower())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang", default="clang-19")
    parser.add_argument("--only-comments", action="store_true", help="compile nothing")
    parser.add_argument("--show", type=int, default=0, metavar="N", help="list about so many misses")
    args = parser.parse_args()
    cases = [
        (
            name,
            mnemonics,
            not set(selected(name)).isdisjoint(form for one in mnemonics for form in named(one)),
        )
        for name, mnemonics in documented(args.clang)
        if selected(name)
    ]
    report("Of those in the table, select the instruction that their comment names", cases, args.show)
    if args.only_comments:
        return 0
    cases = [
        (one.name, forms, set(forms) <= {form.name for form in selected(one.name)})
        for one, forms in one_instruction(args.clang, with_neighbours=False).items()
        if _VECTOR_HEADER.match(one.header)
    ]
    return int(report("Select every form that they compile to", cases, args.show) < 0.9)


if __name__ == "__main__":
    raise SystemExit(main())
