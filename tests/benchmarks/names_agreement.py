"""How often the text of an x86-64 instruction selects its form with no assembler, as in a run or on the site.

One instance of every form is disassembled by GNU's and LLVM's tools in both syntaxes. With a program
named, its own instructions are used too. With a CSV of uops.info, its titles are held against the importer.
"""

import argparse
import csv
import re
import subprocess
import tempfile
from pathlib import Path

from opbench.targets import registry
from opbench.targets.naming import ListedNames
from opbench.targets.x86_64 import uops_info

X86 = registry.load("x86-64")
_LINE = re.compile(r"^ *[\da-f]+:\s((?:[\da-f]{2} )+)\s*\t(.*)", re.M)


def listings(program, llvm_objdump):
    for title, command in {
        "objdump, AT&T": ["objdump", "-w"],
        "objdump, Intel": ["objdump", "-w", "-Mintel"],
        "llvm-objdump, AT&T": [llvm_objdump],
        "llvm-objdump, Intel": [llvm_objdump, "-Mintel"],
    }.items():
        text = subprocess.run([*command, "-d", program], check=True, capture_output=True, text=True).stdout
        cases = {}
        for code, line in _LINE.findall(text):
            if (decoded := X86.decode(bytes.fromhex(code))) and "bad" not in line and "unknown" not in line:
                # A large program has the same few instructions with thousands of different numbers.
                shape = re.sub(r"[\da-f]|<.*|%?\b[er]\w\w\b", "", line)
                cases.setdefault((decoded.instruction.form.name, shape), line)
        yield title, [(line, form) for (form, _), line in cases.items()]


def report(title, cases, names, shown):
    found = [(text, form, list(names.find(text[:200]))) for text, form in cases]
    alone = sum(forms == [form] for _, form, forms in found)
    wrong = [case for case in found if case[1] not in case[2]]
    other = sum(bool(forms) for *_, forms in wrong)
    print(
        f"{title}: of {len(found)}, {alone / len(found):.1%} select their form alone, "
        f"{len(found) - alone - len(wrong)} with others, {len(wrong) - other} nothing, and {other} another"
    )
    for text, form, forms in list({form.split(",")[0][:9]: (t, form, f) for t, form, f in wrong}.values())[
        :shown
    ]:
        print(f"  {' '.join(text.split())}  is  {form}  not  {forms[:2]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", help="an executable or a library")
    parser.add_argument("--uops-info", type=Path, metavar="CSV")
    parser.add_argument("--llvm-objdump", default="llvm-objdump-19")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only each Nth vector form")
    parser.add_argument("--show", type=int, default=0, metavar="N", help="list so many misses")
    args = parser.parse_args()
    names = ListedNames(X86.name, dict.fromkeys(form.name for form in X86.forms))
    # No disassembler but LLVM's says which of two encodings it saw.
    forms = [
        form
        for at, form in enumerate(X86.forms)
        if not form.unrunnable
        and not form.name.startswith("{")
        and (form.name[0] != "v" or at % args.every == 0)
    ]
    with tempfile.TemporaryDirectory() as folder:
        codes = filter(None, (X86.encode(X86.sample(form)) for form in forms))
        source = "".join(f"_{at}: .byte {','.join(map(str, code))}\n" for at, code in enumerate(codes))
        subprocess.run(["as", "-o", f"{folder}/all.o"], input=source, text=True, check=True)
        for title, cases in listings(f"{folder}/all.o", args.llvm_objdump):
            report(f"forms, {title}", cases, names, args.show)
    for title, cases in listings(args.program, args.llvm_objdump) if args.program else ():
        report(f"{args.program}, {title}", cases, names, args.show)
    if args.uops_info:
        titles = [
            row[0] for row in csv.reader(args.uops_info.read_text(encoding="utf-8").splitlines()) if row
        ]
        matched = [(title, uops_info.match(title)) for title in titles]
        cases = [(title, found.form.name) for title, found in matched if found]
        report(
            "uops.info",
            [x for at, x in enumerate(cases) if x[0][0] != "V" or at % args.every == 0],
            names,
            args.show,
        )


if __name__ == "__main__":
    main()
