"""Makes a whole model from a run, and holds it against the targets. Exits with 1 if one is missed.

With --planted, one of LLVM's own models of a Neoverse core stands in for the run, so that needs no Arm CPU.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from llvm_planted import HOST, as_measured, blank_forms
from msgspec.structs import replace

from opbench.bench.llvm import tblgen
from opbench.bench.llvm.check import check_run
from opbench.bench.llvm.checkout import find_tblgen, open_checkout
from opbench.bench.llvm.generated import Tables
from opbench.bench.llvm.source_model import SourceModel
from opbench.results.analysis.defaults import DEFAULT_THRESHOLD
from opbench.results.records.run import PortUse, Probed, Run
from opbench.results.reports.model_structure_report import number
from opbench.results.reports.patch_report import summary
from opbench.results.store.lookup import resolve
from opbench.targets.llvm_cpus import core_of

LEAST_AGREEMENT, MOST_OVERRIDES = 0.95, 1.5
PROBED = {
    "issue width": "IssueWidth",
    "reorder buffer": "MicroOpBufferSize",
    "mispredict penalty": "MispredictPenalty",
}


def planted(source, cpu):
    """What a sweep, `ports` and `probe` would find if the core were just as LLVM's model of it."""
    blank = Run(host=replace(HOST, cpu=cpu, core=core_of(cpu)), forms=tuple(blank_forms(("sve", "sve2"))))
    truth = check_run(blank, DEFAULT_THRESHOLD, llvm_source=source, llvm_cpu=cpu).findings.predictions
    checkout = open_checkout(source, HOST.target)
    schedule = SourceModel(find_tblgen(checkout, None), checkout, cpu).schedule
    units = schedule.resources.units
    ports = {pipe: f"p{at}" for at, pipe in enumerate(sorted(frozenset().union(*units.values())))}

    def measured(form):
        uses = [(sorted(map(ports.get, units[name])), cycles) for name, cycles in truth[form.form].resources]
        found = tuple(PortUse(int(cycles), tuple(names)) for names, cycles in uses)
        return replace(as_measured(form, truth[form.form]), ports=found)

    header = schedule.records[schedule.model]
    structure = tuple(Probed(name=name, value=header[field]) for name, field in PROBED.items())
    return replace(
        blank, structure=structure, forms=tuple(measured(x) for x in blank.forms if x.form in truth)
    )


def patched(source, diff, folder):
    for pattern in (
        "cmake/Modules/*",
        "llvm/CMakeLists.txt",
        "llvm/include/**/*.td",
        "llvm/lib/Target/**/*.td",
    ):
        for path in filter(Path.is_file, source.glob(pattern)):
            (copy := folder / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
    subprocess.run(["git", "apply", "-"], input=diff, cwd=folder, check=True)
    return folder


def changed_models(target, before, after):
    """Those of the first checkout's that give any opcode other figures in the second."""
    checkouts = [open_checkout(str(one), target) for one in (before, after)]
    program = find_tblgen(checkouts[0], None)
    outputs = [tblgen.generate(program, x, (tblgen.INSTRUCTIONS, tblgen.SUBTARGET)) for x in checkouts]
    models = set.intersection(*({*re.findall(r"(\w+)SchedClasses\[\]", x[1])} for x in outputs))
    tables = {model: [Tables(*output, model) for output in outputs] for model in models}
    changed = [
        x for x, (a, b) in tables.items() if any(a.predict(y, ()) != b.predict(y, ()) for y in a.opcodes)
    ]
    return changed, len(models)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the folder that holds llvm/")
    parser.add_argument("name", help="of the new model")
    parser.add_argument(
        "runs", nargs="*", help="a run with ports and a probe, and then other sweeps of its CPU"
    )
    parser.add_argument("--planted", metavar="CPU", help="such as neoverse-v2")
    parser.add_argument("--llvm-cpu", help="whose model to start from")
    parser.add_argument("--patch", type=Path, help="keep the diff there")
    args = parser.parse_args()
    if bool(args.runs) == bool(args.planted):
        parser.error("give runs or --planted")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OPBENCH_STORE"] = f"{folder}/store.sqlite"
        source = str(args.source)
        runs = (
            [planted(source, args.planted)]
            if args.planted
            else [resolve(x, snippets=False) for x in args.runs]
        )
        began = time.monotonic()
        patch = check_run(
            runs[0],
            DEFAULT_THRESHOLD,
            llvm_source=source,
            llvm_cpu=args.llvm_cpu,
            patch=True,
            new_model=args.name,
        ).patch
        print(summary(patch), f"{time.monotonic() - began:.0f} s", sep="\n\n")
        if args.patch:
            args.patch.write_bytes(patch.diff)
        copy, cpu = (
            patched(args.source, patch.diff, Path(folder, "copy")),
            patch.patched.host.details["llvm_cpu"],
        )
        changed, models = changed_models(runs[0].host.target, args.source, copy)
        print(f"Of {models} other models, these changed: {', '.join(changed) or 'none'}")
        met = [not changed, patch.outcome.overrides <= MOST_OVERRIDES * patch.new_model.parent_overrides]
        for at, run in enumerate(runs[1:] or runs):
            old, new = (
                check_run(run, DEFAULT_THRESHOLD, llvm_source=x, llvm_cpu=cpu) for x in (source, str(copy))
            )
            before, after = (check.findings.agreement for check in (old, new))
            wrong = {form for fault in new.faults for form in fault.errors}
            gathers = Counter(x in wrong for x in new.findings.predictions if "gather" in x)
            print(
                f"LLVM's own model of {cpu} agrees with {before.share:.1%} of {before.judged:,} figures, and "
                f"the new one with {after.share:.1%} of {after.judged:,}, "
                f"and {gathers[False]} of {gathers.total()} gathers"
            )
            met.append(after.share >= LEAST_AGREEMENT and (args.planted or after.share > before.share))
            for theirs, ours in zip(old.structure, new.structure, strict=False) if at == 0 else ():
                if theirs.name == ours.name and theirs.model != ours.model:
                    print(f"  {ours.name}: LLVM's own {number(theirs.model)}, new {number(ours.model)}")
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
