"""Plants errors in a copy of the Neoverse N1's model, and patches them out. Exits with 1 if any stays.

llvm-mca's answers for the released model stand in for a sweep, so this needs no Arm CPU.
"""

import argparse
import re
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from opbench.bench.llvm.check import check_run
from opbench.bench.llvm.checkout import find_tblgen, open_checkout
from opbench.bench.llvm.tools import tool_beside
from opbench.results.analysis.defaults import DEFAULT_THRESHOLD
from opbench.results.records.run import Example, FormResult, Host, Latency, Run, Throughput
from opbench.results.reports.patch_report import summary
from opbench.snippets.parallel import example
from opbench.snippets.plan import all_subjects
from opbench.snippets.snippet import NoSnippetError
from opbench.targets import registry

HOST = Host(target="aarch64", cpu="Neoverse N1", core="neoverse_n1", clock="none")
MODEL = "llvm/lib/Target/AArch64/AArch64SchedNeoverseN1.td"
EXTENSIONS = {"base", "fp-armv8", "neon", "fullfp16", "crc", "aes", "sha2", "lse", "rdm", "dotprod", "rcpc"}
ERRORS = {
    "an alias's latency": (r"(SchedAlias<WriteFCmp, +)N1Write_2c_1V0", r"\1N1Write_4c_1V0"),
    "an alias's unit": (r"(SchedAlias<WriteImm, +)N1Write_1c_1I", r"\1N1Write_2c_1M"),
    "a whole InstRW": (r'N1Write_4c_1V(\], \(instregex "\^FML\[AS\]v")', r"N1Write_2c_1V\1"),
    "a multiplier's occupancy": (r"N1Write_5c3_1M(, ReadIM)", r"N1Write_3c_1M\1"),
    "a load's latency": (r'N1Write_5c_1I_1L(\], \(instregex "\^LDR\[BHSDQ\]ui)', r"N1Write_7c_1I_1L\1"),
    "a missing InstRW": (r'def : InstRW<\[N1Write_4c_1V1\], \(instregex "\^\[SU\]ABAL\?v"\)>;', ""),
    "a variant's branch": (r"(SchedVar<NoSchedPred, \[)N1Write_2c_1M", r"\1N1Write_3c_1M"),
}
LEAST_EQUAL = 0.99


def blank_forms(more=()):
    target = registry.load(HOST.target)
    for form in target.forms:
        if form.extension in {*EXTENSIONS, *more} and not form.unrunnable:
            with suppress(NoSnippetError):
                instance = example(all_subjects(target.idioms, form, None, False)[0])
                code = Example(target.spell(instance), target.encode(instance).hex())
                yield FormResult(form=form.name, extension=form.extension, example=code)


def as_measured(form, prediction):
    latency = Latency(
        source="op2.base" if prediction.loads else "op2", destination="op1", cycles=prediction.latency
    )
    rate = Throughput(cycles=prediction.throughput)
    return replace(form, latency=(latency,), throughput=(rate,), uops=prediction.uops)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the folder that holds llvm/")
    source = parser.parse_args().source
    mca = tool_beside(find_tblgen(open_checkout(source, HOST.target), None), "llvm-mca")
    blank = Run(host=HOST, forms=tuple(blank_forms()))
    truth = check_run(blank, DEFAULT_THRESHOLD, llvm_mca=mca).findings.predictions
    run = replace(blank, forms=tuple(as_measured(x, truth[x.form]) for x in blank.forms if x.form in truth))

    unplanted = check_run(run, DEFAULT_THRESHOLD, llvm_source=source)
    apart = {form for fault in unplanted.faults for form in fault.errors} | {*unplanted.findings.unpredicted}
    equal = 1 - len(apart) / len(truth)
    print(f"llvm-tblgen equals llvm-mca for {equal:.2%} of {len(truth):,} forms", *sorted(apart), sep="\n  ")

    with tempfile.TemporaryDirectory() as folder:
        only_td = shutil.ignore_patterns("*.cpp", "*.h")
        for part in ("cmake", "llvm/include", Path(MODEL).parent):
            shutil.copytree(source / part, Path(folder, part), ignore=only_td)
        text = Path(folder, MODEL).read_text()
        for name, (right, wrong) in ERRORS.items():
            text, count = re.subn(right, wrong, text, count=1)
            print("planted:" if count else "not in this release:", name)
        Path(folder, MODEL).write_text(text)
        patch = check_run(run, DEFAULT_THRESHOLD, llvm_source=folder, patch=True).patch
    print(patch.diff.decode(), summary(patch), sep="\n")
    is_restored = patch.outcome.mended and not patch.outcome.worse and patch.outcome.left.keys() <= apart
    return 0 if equal >= LEAST_EQUAL and is_restored else 1


if __name__ == "__main__":
    sys.exit(main())
