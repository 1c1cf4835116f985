"""Patches LLVM's model from a run, and holds the result against the targets. Exits with 1 if one is missed.

It starts from an empty cache, and works on a copy of the source, such as `.ci/llvm-source` unpacks.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from opbench.results.analysis.faults import error_size
from opbench.results.records.run import Status
from opbench.results.store.store import Store

MOST_SECONDS, MOST_CACHED_SECONDS = 180, 15
LEAST_EQUAL, LEAST_AGREEMENT = 0.99, 0.9


def timed(*arguments):
    """The JSON that a command prints, its seconds, and its CPU seconds."""
    began, used = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "opbench.bench", *map(str, arguments), "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if not done.stdout:
        sys.exit(done.returncode)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
    return json.loads(done.stdout), time.monotonic() - began, cpu


def predictions(report):
    with Store() as store:
        forms = store.load(report["runs"][0]["id"]).forms
    return {
        form.form: ([one.cycles for one in (*form.latency, *form.throughput)], form.uops, form.gaps)
        for form in forms
        if form.status is Status.MEASURED
    }


def errors(report):
    return {
        (one["form"], one["figure"].partition(" ")[0]): error_size(one["before"] or 0, one["after"] or 0)
        for one in report["differences"]
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the folder that holds llvm/")
    parser.add_argument("run", type=Path, help="a file that `opbench import` takes")
    parser.add_argument("second", type=Path, nargs="?", help="another sweep of the same CPU")
    parser.add_argument("--llvm-cpu")
    parser.add_argument("--keep-cache", action="store_true", help="use your own cache, and judge no time")
    args = parser.parse_args()
    cpu = ["--llvm-cpu", args.llvm_cpu] if args.llvm_cpu else []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OPBENCH_STORE"] = f"{folder}/store.sqlite"
        if not args.keep_cache:
            os.environ["XDG_CACHE_HOME"] = folder
        run = timed("import", args.run)[0]["runs"][0]["id"]
        source, diff = ["--llvm-source", args.source, *cpu], Path(folder, "model.patch")
        report, seconds, used = timed("check", run, *source, "--patch", diff)
        _, cached, cached_used = timed("check", run, *source)
        print(
            f"{seconds:.0f} s with --patch ({used:.0f} s of CPU); {cached:.1f} s again ({cached_used:.1f} s)"
        )
        met = [args.keep_cache or (seconds < MOST_SECONDS and cached < MOST_CACHED_SECONDS)]

        major = report["runs"][0]["host"]["details"]["llvm"].partition(".")[0]
        ours = predictions(report)
        theirs = predictions(timed("check", run, "--llvm-mca", f"llvm-mca-{major}", *cpu)[0])
        equal = sum(ours.get(form) == answer for form, answer in theirs.items())
        print(
            f"llvm-tblgen equals llvm-mca for {equal:,} of {len(theirs):,} forms ({equal / len(theirs):.2%})"
        )
        patch = report["patch"]
        before, after = (patch[side]["agreement"] or 0 for side in ("before", "after"))
        lines = len(diff.read_text().splitlines())
        print(f"agreement {before:.1%} -> {after:.1%}; {len(patch['worse'])} forms worse; {lines:,} lines")
        met += [equal >= LEAST_EQUAL * len(theirs), after >= LEAST_AGREEMENT, not patch["worse"]]

        if args.second:
            copy = Path(folder, "patched")
            only_td = shutil.ignore_patterns(".git", "build*", "test", "*.cpp", "*.h")
            for part in ("llvm", "cmake"):
                shutil.copytree(args.source / part, copy / part, ignore=only_td)
            subprocess.run(["git", "apply", diff], cwd=copy, check=True)
            old, new = (
                timed("check", args.second, "--llvm-source", one, *cpu)[0] for one in (args.source, copy)
            )
            known = errors(old)
            worse = sorted({key[0] for key, size in errors(new).items() if size > known.get(key, 0)})
            before, after = old["agreement"] or 0, new["agreement"] or 0
            print(f"second sweep: {before:.1%} -> {after:.1%}; {len(worse)} forms worse", *worse, sep="\n  ")
            met += [after >= LEAST_AGREEMENT, not worse]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
