"""Measures some forms, gives each figure's snippet to `opbench run`, and compares the two."""

import argparse
import json
import re
import subprocess
import sys

FORMS = (
    "add reg64, reg64", "adc reg64, reg64", "imul reg64, reg64", "mul reg64", "div reg64", "shl reg64, cl",
    "popcnt reg64, reg64", "cmove reg64, reg64", "mov reg64, mem64", "mov mem64, reg64", "add mem64, reg64",
    "push reg64", "pop reg64", "xchg reg64, reg64", "mulsd xmm, xmm", "paddd xmm, xmm", "movq reg64, xmm",
    "vfmadd231ps ymm, ymm, ymm", "vaddpd ymm, ymm, mem256", "vdivps ymm, ymm, ymm", "vpmulld ymm, ymm, ymm",
    "vpermps ymm, ymm, ymm", "vpshufb ymm, ymm, ymm", "vsqrtpd ymm, ymm", "aesenc xmm, xmm", "fsqrt",
)  # fmt: skip
TOLERANCE = 0.05


def opbench(*args, text=None):
    command = [sys.executable, "-m", "opbench.bench", *args, "--json"]
    done = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True)
    return json.loads(done.stdout) if done.stdout else sys.exit(done.returncode)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="*", default=FORMS, help="a spread of x86-64 forms, if none")
    forms = opbench("measure", *parser.parse_args().what)["forms"]
    figures = [x for form in forms for x in (*form["latency"], *form["throughput"])]
    figures = [x for x in figures if x["stable"] and x["cycles"] is not None]
    results = opbench("run", "-", text="\n".join(x["snippet"] for x in figures))["snippets"]
    agreeing = unstable = 0
    for figure, result in zip(figures, results, strict=True):
        helpers = re.search(r"helpers take (?:at least )?([\d.]+)", figure["snippet"])
        expected = figure["cycles"] + (float(helpers[1]) if helpers else 0)
        found = result["cycles_per_instance"]
        if found is not None and abs(found - expected) <= TOLERANCE * expected:
            agreeing += 1
        else:
            unstable += result["note"] is not None
            print(f"{result['name']}: {expected:.2f}, but {found}", result["reason"] or result["note"] or "")
    print(f"{agreeing} of {len(figures)} figures within {TOLERANCE:.0%}; {unstable} of the rest are marked")


if __name__ == "__main__":
    main()
