"""Times the loops of a C file from each kind of input, against the same loops marked in its assembly.

The marking knows nothing of control flow: it takes each label, and the last branch back to it.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

TOLERANCE = 0.05
# perf annotates only the functions in which it has samples, so this one calls each on some zeros.
DRIVER = (
    "static char zeros[1 << 16]; int main(void) {{ for (int i = 0; i < 30000; i++) {{ {calls} }} return 0; }}"
)


def output(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True).stdout


def timed(*arguments):
    text = output(sys.executable, "-m", "opbench.bench", "run", "--json", *arguments)
    return json.loads(text)["snippets"] if text else []


def marked(assembly):
    lines = assembly.splitlines()
    labels = {found[1]: at for at, line in enumerate(lines) if (found := re.match(r"(\.L\w+):", line))}
    jumps = ((at, re.fullmatch(r"\s+j\w+\s+(\.L\w+)\s*", line)) for at, line in enumerate(lines))
    loops = {labels[found[1]]: at for at, found in jumps if found and labels[found[1]] < at}
    for start, end in loops.items():
        if not any(re.match(r"\s+ret", line) for line in lines[start:end]):
            lines[start], lines[end] = f"# LLVM-MCA-BEGIN\n{lines[start]}", f"{lines[end]}\n# LLVM-MCA-END"
    return "\n".join(lines) + "\n"


def inputs(source, compiler, flags, folder):
    """By kind, the arguments for `run`. The first is the marked assembly."""
    assembly = output(compiler, *flags, "-S", "-o", "-", source)
    names = re.findall(r"\.type\s+(\w+), ?@function", assembly)
    calls = " ".join(
        f"extern long {x}(); {x}(zeros, {'zeros' if x == 'dot' else 8192}, 8192 + 1);" for x in names
    )
    (folder / "main.c").write_text(DRIVER.format(calls=calls))
    output(compiler, *flags, "-c", source, "-o", folder / "a.o")
    output(compiler, "-w", folder / "main.c", folder / "a.o", "-o", folder / "a.out")
    output("perf", "record", "-e", "cpu-clock", "-o", folder / "perf.data", folder / "a.out")
    annotate = ["perf", "annotate", "-i", folder / "perf.data"]
    texts = {
        "marked": marked(assembly),
        "assembly": assembly,
        "objdump": output("objdump", "-dr", folder / "a.o"),
        "objdump, no bytes": output("objdump", "-d", "-Mintel", "--no-show-raw-insn", folder / "a.o"),
        "gdb": output("gdb", "-batch", *(f"-ex=disassemble {x}" for x in names), folder / "a.out"),
        "perf --stdio": "".join(output(*annotate, "--stdio", "-s", x) for x in names),
        "perf --stdio2": "".join(output(*annotate, "--stdio2", "-s", x) for x in names),
    }
    for number, (kind, text) in enumerate(texts.items()):
        (folder / f"{number}.s").write_text(text)
        yield kind, [folder / f"{number}.s"]
    yield "source", [source, "--cc", compiler, "--cflags", shlex.join(flags)]
    yield "object", [folder / "a.o"]
    yield "program", [folder / "a.out", *(f"--symbol={x}" for x in names)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="functions of a pointer and a length, or `dot` of two and a length")
    parser.add_argument("--cflags", default="-O2 -march=native", type=shlex.split)
    args = parser.parse_args()
    passed = []
    for compiler in "gcc", "clang":
        with tempfile.TemporaryDirectory() as folder:
            found = {kind: timed(*x) for kind, x in inputs(args.source, compiler, args.cflags, Path(folder))}
        # A loop that this CPU cannot run has no time, in any input.
        found = {kind: [x for x in snippets if x["cycles"]] for kind, snippets in found.items()}
        for kind, snippets in found.items():
            pairs = list(zip(snippets, found["marked"], strict=False))
            worst = max((abs(a["cycles"] / b["cycles"] - 1) for a, b in pairs), default=1)
            cycles = " ".join(f"{x['cycles']:6.2f}{' ' if x['stable'] else '?'}" for x in snippets)
            print(f"{compiler:6}{kind:18}{cycles}  at most {worst:.1%} off")
            passed.append(len(snippets) == len(found["marked"]) and worst <= TOLERANCE)
        best = min(found["source"], key=lambda x: x["cycles"] / x["bytes_per_pass"])
        print(f"{compiler:6}fastest for a byte: {best['name']}")
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
