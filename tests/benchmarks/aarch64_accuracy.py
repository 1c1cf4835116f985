"""Scores an AArch64 run against a table of insn_bench_aarch64's results for the same core.

The table is a CSV file with the columns section, instruction, latency and instructions_per_cycle. Its rows
are matched to forms by their names alone. Those that time memory, branches or several instructions at once,
or whose time depends on values, are left out. Exits with 1 if the run misses a goal.
"""

import argparse
import csv
import random
import re
import sys

from opbench.results.records.run import LatencyKind, Status
from opbench.results.store.lookup import resolve
from opbench.targets.errors import OpbenchError

LEAST_FORMS, LEAST_AGREEMENT = 2000, 0.9
COLUMNS = {"instruction", "latency", "instructions_per_cycle"}
ROW = re.compile(r"(?!.?div|fsqrt|nop|mov|dup)(\w+)(?:\.([bhsd]))?(?: \((.*)\))?")
SHIFTED = r"(ls[lr]|asr|ror) imm|lsl #|xt[bhwx]"
# What a remark in a row's name asks of a form's operands. A row with any other remark is left out.
REMARKS = {
    r"reg": rf"^(?!.*({SHIFTED}|#0))\S+, [^i]",
    r"reg<<2": r"reg\d+, lsl imm$",
    r"reg>>17": r"lsr imm$",
    r"imm|(<<|>>)2": r", imm(, imm, cond)?$",
    r"imm<<12": r"lsl #12$",
    r"scl": r"^[bhsd], ",
    r"vec": r"^v\.",
    r"elem": r"^v\..*\[imm\]",
    r"zero": r"#0",
    r"eq|acc\. fwd\.|deg = 90|(v\.\w)?\[[137]\]": r"",
}
# And what a form must not have, unless a remark asks for it.
EXTRAS = {"elem": r"\[imm\]", "zero": r"#0", "<<|>>": SHIFTED}


def form_for(row, operands_by_mnemonic):
    """The name of the one form that a row is about, if there is one."""
    if not (parsed := ROW.fullmatch(row)):
        return None
    mnemonic, element, remarks = parsed[1], parsed[2], parsed[3] or ""
    found = [x for x in operands_by_mnemonic.get(mnemonic, ()) if not re.search(r"\b[zp]\b|\[reg", x)]
    for remark in filter(None, remarks.split("; ")):
        wanted = next((shape for pattern, shape in REMARKS.items() if re.fullmatch(pattern, remark)), "(?!)")
        found = [x for x in found if re.search(wanted, x)]
    for remark, extra in EXTRAS.items():
        found = found if re.search(remark, remarks) else [x for x in found if not re.search(extra, x)]
    if element:  # That of the first source.
        found = [x for x in found if re.match(rf"[^r,]+, (v\.\d+)?{element}\b", x)]
    elif any("reg" in x for x in found):
        found = [x for x in found if not re.search(r"\b[vbhsdq]\b", x)]
    widest = max(map(width, found), default=0)
    found = [x for x in found if width(x) == widest]
    return f"{mnemonic} {found[0]}" if len(found) == 1 else None


def width(operands):
    return sum(map(int, re.findall(r"(?:v\.|reg)(\d+)", operands)))


def latency_of(result, row):
    figures = [x for x in result.latency if x.kind is LatencyKind.EXACT and not x.variant]
    if "acc. fwd." in row:
        figures = [x for x in figures if x.source in ("op1", "op4")]
    return max(figures, key=lambda figure: figure.cycles, default=None)


def comparisons(run, rows):
    """For each form with a row: what is compared, our figure and the table's cycles."""
    results = {result.form: result for result in run.forms if result.status is Status.MEASURED}
    operands_by_mnemonic = {}
    for name in results:
        mnemonic, _, operands = name.partition(" ")
        operands_by_mnemonic.setdefault(mnemonic, []).append(operands)
    found = {}
    for row in rows:
        if name := form_for(row["instruction"], operands_by_mnemonic):
            throughput = next((x for x in results[name].throughput if not x.variant), None)
            for title, figure, text, power in (
                ("latency", latency_of(results[name], row["instruction"]), row["latency"], 1),
                ("throughput", throughput, row["instructions_per_cycle"], -1),
            ):
                if figure and re.fullmatch(r"\d+(\.\d+)?", text or "") and float(text):
                    what = f"{title} of {row['instruction']}"
                    found.setdefault(name, []).append((what, figure, float(text) ** power))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a stored run's id, `latest` or a JSON file")
    parser.add_argument("reference", help="the CSV file")
    parser.add_argument("--sample", type=int, default=100, help="how many forms to draw; 0 for all")
    args = parser.parse_args()
    try:
        run = resolve(args.run, snippets=False)
        with open(args.reference, encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
    except (OpbenchError, OSError, ValueError, csv.Error) as error:
        parser.error(str(error))
    if run.host.target != "aarch64" or run.host.emulated:
        parser.error("the run must be from AArch64 hardware")
    if not rows or not rows[0].keys() >= COLUMNS:
        parser.error(f"{args.reference} needs the columns {', '.join(sorted(COLUMNS))}")
    if not (matched := comparisons(run, rows)):
        parser.error("no row is about a form of the run")

    names = random.Random(0).sample(sorted(matched), min(args.sample or len(matched), len(matched)))
    verdicts = []
    for name in sorted(names):
        for what, figure, theirs in matched[name]:
            verdicts.append(figure.stable and abs(figure.cycles - theirs) <= 0.1 * theirs)
            if not verdicts[-1]:
                print(f"{name}: {what}: {figure.cycles:.2f}{'?' * (not figure.stable)}, against {theirs:.2f}")
    measured, share = sum(x.status is Status.MEASURED for x in run.forms), sum(verdicts) / len(verdicts)
    print(f"{measured} forms measured, {len(matched)} with a row in the table, {len(names)} drawn")
    print(f"{share:.1%} of their {len(verdicts)} figures are stable and within 10% of the table's")
    return 0 if measured >= LEAST_FORMS and share >= LEAST_AGREEMENT else 1


if __name__ == "__main__":
    sys.exit(main())
