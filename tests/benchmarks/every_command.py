"""Times every command, and its function in the Python API, on a small input and on a large one.

A large input is about ten times the usual one, or all that there is. With --old, another installation runs
turn about with this one. A command's time includes its start-up, and a function's leaves out the imports.

    python tests/benchmarks/every_command.py sweep.json --old ../old/.venv predict 'export-*'
"""

import argparse
import json
import os
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from blocks_speed import basic_blocks
from msgspec.structs import replace

from opbench.bench import api
from opbench.bench.commands import NAMES
from opbench.results.records.run import without_snippets

PROGRAM = "/usr/bin/git"
STOPWATCH = """
import time
from opbench.bench import api
start = time.perf_counter()
api.{}
print(time.perf_counter() - start)
"""
PEAK = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:]).returncode
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10
print([time.perf_counter() - start, peak], file=sys.stderr)
sys.exit(status)
"""
FILL = """
import sys
from opbench.results.records import run_json
from opbench.results.store.store import Store
from msgspec.structs import replace
run = run_json.loads(open(sys.argv[1]).read(), "the sweep")
with Store() as store:
    for night in range(int(sys.argv[2])):
        store.save(replace(run, id=None, label=None, created=f"{2000 + night}-01-01"))
"""


class Case(NamedTuple):
    about: str
    command: str
    function: str | None = None
    store: tuple[str, int] | None = None
    """The file of a run that the store starts with, and how many times."""


def on_runs(command, function=None):
    """`{run}` is a file of a few forms, and then of ten times a sweep's."""
    sizes = ("few", "20 forms"), ("tenfold", "10 sweeps' forms")
    return [
        Case(about, *(x and x.replace("{run", "{" + name) for x in (command, function)))
        for name, about in sizes
    ]


def on_history(command, function=None):
    return [
        Case("5 runs of 20 forms", command, function, ("few", 5)),
        Case("100 sweeps", command, function, ("sweep", 100)),
    ]


def on_names(command, function, large, about):
    return [Case(x, f"{command} '{y}'", f"{function}('{y}')") for x, y in (("imul", "imul"), (about, large))]


def on_blocks(command, function, more="", store=None):
    return [
        Case(about, f"{command} --blocks {{{name}}} --json", f"{function}(blocks='{{{name}}}'{more})", store)
        for name, about in (("block", "1 block"), ("blocks", "10,000 blocks"))
    ]


ROWS = {
    "measure": on_names("measure", "measure", "vfm*", "vfm*"),
    "sweep": [
        Case("bmi2", "sweep --extension bmi2", "sweep(extensions='bmi2')"),
        Case("every form", "sweep", "sweep()"),
    ],
    "ports": [Case("imul", "ports imul", "ports('imul')"), Case("every form", "ports", "ports()")],
    "probe": [Case("one", "probe issue-width", "probe('issue-width')"), Case("all", "probe", "probe()")],
    "fleet": [Case("imul", "fleet --local 2 --only imul"), Case("avx", "fleet --local 2 --extension avx")],
    "doctor": [Case("", "doctor", "doctor()")],
    "describe": on_names("describe", "describe", "v*", "v*"),
    "generate": on_names("generate", "generate", "vfm*", "vfm*"),
    "targets": [Case("", "targets")],
    "completion": [Case("", "completion bash")],
    "run": on_blocks("run", "run"),
    "predict": on_blocks("predict --on latest", "predict", ", on='latest'", ("sweep", 1)),
    "decode": [Case("1 block", "decode --blocks {block}"), Case("10,000 blocks", "decode --blocks {blocks}")],
    "check": [
        Case(y, f"check {{{x}}}", f"check('{{{x}}}')") for x, y in (("few", "20 forms"), ("sweep", "a sweep"))
    ],
    "compare": on_runs("compare {run} {run_later}", "compare('{run}', '{run_later}')"),
    "show": on_runs("show {run}", "load('{run}')"),
    "import": on_runs("import {run}", "import_run('{run}')"),
    "import-csv": on_runs("import {run_csv}", "import_run('{run_csv}')"),
    "export": on_runs("export {run}", "to_json(api.load('{run}'))"),
    **{
        f"export-{name}": on_runs(f"export {{run}} --format {name}")
        for name in ("csv", "markdown", "pyperf", "bencher")
    },
    **{
        f"export-{name}": [
            Case(y, f"export {{{x}}} --format {name}") for x, y in (("few", "20 forms"), ("sweep", "a sweep"))
        ]
        for name in ("osaca", "exegesis")  # These look each form up, so its name must be real.
    },
    "runs": on_history("runs", "runs()"),
    "delete": on_history("delete --keep 2"),
    "regressions": on_history("regressions", "regressions()"),
    "dashboard": on_history("dashboard -o site"),
}


class Inputs:
    """Makes each file when a row first names it."""

    def __init__(self, sweep, folder):
        self._sweep, self._folder = sweep, folder

    @cached_property
    def _run(self):
        return without_snippets(api.load(self._sweep))

    def __getitem__(self, name):
        if name == "sweep":
            return self._sweep
        if not (path := self._folder / name).exists():
            path.write_text(self._text(*name.split("_")))
        return path

    def _text(self, name, kind=""):
        if name.startswith("block"):
            blocks = random.Random(1).sample(basic_blocks(PROGRAM), 10_000 if name == "blocks" else 1)
            return "".join(f"{block.hex()}\n" for block in blocks)
        if kind == "csv":
            command = [sys.executable, "-m", "opbench.bench", "export", self[name], "--format", "csv"]
            return subprocess.run(command, check=True, capture_output=True, text=True).stdout
        forms = [form for form in self._run.forms if form.latency][:20]
        if name == "tenfold":
            forms = [replace(x, form=f"{x.form} {copy}") for copy in range(10) for x in self._run.forms]
        created = "2001-01-01" if kind == "later" else "2000-01-01"
        return api.to_json(replace(self._run, id=None, created=created, forms=tuple(forms)))


class Installation:
    def __init__(self, python, folder):
        self._python, self._folder = python, folder
        folder.mkdir(exist_ok=True)
        # An editable installation that may not keep its bytecode would be timed compiling.
        self._environment = {x: y for x, y in os.environ.items() if x != "PYTHONDONTWRITEBYTECODE"}
        self._environment |= {"PYTHONPYCACHEPREFIX": str(folder / "pyc"), "XDG_CACHE_HOME": str(folder)}

    def _store(self, case, inputs):
        """A copy for each turn, since a command may change it."""
        (store := self._folder / "store.sqlite").unlink(missing_ok=True)
        if case.store:
            name, count = case.store
            if not (filled := self._folder / f"{name}-{count}.sqlite").exists():
                environment = self._environment | {"OPBENCH_STORE": str(store)}
                subprocess.run(
                    [self._python, "-c", FILL, inputs[name], str(count)], check=True, env=environment
                )
                store.rename(filled)
            store.write_bytes(filled.read_bytes())
        return store

    def time(self, case, inputs, is_function):
        """The seconds, and the megabytes of its largest process. None if it fails."""
        arguments = ["-m", "opbench.bench", *(x.format_map(inputs) for x in shlex.split(case.command))]
        if is_function:
            arguments = ["-c", STOPWATCH.format(case.function.format_map(inputs))]
        environment = self._environment | {"OPBENCH_STORE": str(self._store(case, inputs))}
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            # A child's peak starts at its parent's size, so a small parent stands between.
            command = [self._python, "-c", PEAK, self._python, *arguments]
            done = subprocess.run(
                command,
                stdout=output,
                stderr=errors,
                stdin=subprocess.DEVNULL,
                env=environment,
                cwd=self._folder,
            )
            errors.seek(0)
            *said, last = errors.read().decode().splitlines()
            if done.returncode:
                print(f"{self._python}: {case.command}: {said[-1:]}", file=sys.stderr)
                return None
            seconds, megabytes = json.loads(last)
            output.seek(0)
            return float(output.read()) if is_function else seconds, megabytes


def cells(installations, case, inputs, is_function, turns):
    """The median of each installation, and how many times as fast this one is."""
    if is_function and not case.function:
        return [""] * len(installations)
    taken = zip(
        *([x.time(case, inputs, is_function) for x in installations] for _ in range(turns)), strict=True
    )
    ours, *old = [
        None if None in some else list(map(statistics.median, zip(*some, strict=True))) for some in taken
    ]
    texts = [f"{ours[0]:.2f} s, {ours[1]:,.0f} MB" if ours else "failed"]
    return texts + [f"{x[0]:.2f} s ({x[0] / ours[0]:.1f}×)" if x and ours else "failed" for x in old]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sweep", type=Path, help="the JSON of a whole sweep of this host")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"a glob (default: all): {' '.join(ROWS)}")
    parser.add_argument("--old", type=Path, metavar="VENV", help="the virtual environment of another opbench")
    parser.add_argument("--size", choices=("small", "large"), help="default: both")
    parser.add_argument("--turns", type=int, default=3, help="how many times to take the median of")
    parser.add_argument("--no-api", action="store_true", help="time only the commands")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep the inputs there, and use them again"
    )
    args = parser.parse_intermixed_args()
    if unknown := [x for x in args.rows if not any(fnmatch(name, x) for name in ROWS)]:
        parser.error(f"no row is called {unknown[0]}")
    if lacking := set(NAMES) - set(ROWS):
        print(f"These commands have no row: {', '.join(sorted(lacking))}", file=sys.stderr)
    has_failed = False
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (args.keep or Path(scratch)).absolute()).mkdir(exist_ok=True)
        inputs = Inputs(args.sweep.absolute(), folder)
        installations = [Installation(sys.executable, folder / "this")]
        installations += (
            [Installation(args.old.absolute() / "bin/python", folder / "old")] if args.old else []
        )
        ways = [False] if args.no_api else [False, True]
        heads = [
            f"{x}{y}"
            for x in ("command", "function")[: len(ways)]
            for y in ("", ", old")[: len(installations)]
        ]
        print(f"| row | input | {' | '.join(heads)} |\n|{' --- |' * (2 + len(heads))}")
        for name, cases in ROWS.items():
            if args.rows and not any(fnmatch(name, x) for x in args.rows):
                continue
            for is_function in ways:  # This compiles the modules that the row needs.
                cells(installations, cases[0], inputs, is_function, 1)
            for case in {"small": cases[:1], "large": cases[1:], None: cases}[args.size]:
                row = [x for way in ways for x in cells(installations, case, inputs, way, args.turns)]
                has_failed |= row[0] == "failed"
                print(f"| {name} | {case.about} | {' | '.join(row)} |", flush=True)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
