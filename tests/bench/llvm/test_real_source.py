"""From a narrow run to a proved patch of LLVM's own model of Zen 3."""

import re
import shutil

import pytest

from opbench.bench.llvm.check import check_run
from opbench.bench.llvm.checkout import find_tblgen, open_checkout
from opbench.bench.llvm.tools import tool_beside
from opbench.results.records.run import Example, Throughput
from support.runs import form, latency, needs_x86_model, run

pytestmark = needs_x86_model


def measured(name, text, code, rate, *pairs):
    """With no opcode, as in an imported table."""
    return form(name, *pairs, Throughput(cycles=rate), example=Example(text, code))


RUN = run(
    measured("imul reg64, reg64", "imul rax, rbx", "480fafc3", 1.0, latency(3.0)),
    measured("xor reg32, reg32", "xor eax, ebx", "31d8", 0.25, latency(1.0)),
    measured("lea reg64, mem", "lea rax, [rbx+rcx*2+8]", "488d444b08", 0.25, latency(2.0)),
    measured("popcnt reg16, reg16", "popcnt ax, bx", "66f30fb8c3", 0.5, latency(1.0)),
    measured(
        "pdep reg64, reg64, mem64",
        "pdep rax, rbx, qword ptr [rdi]",
        "c4e2e3f507",
        2.0,
        latency(3.0),
        latency(7.0, "op3.base"),
    ),
)


@pytest.fixture(scope="module")
def checkout(source, skeleton):
    """All of the X86 back end but the other CPUs' models, which would double llvm-tblgen's time."""
    root = skeleton("X86")
    folder = shutil.copytree(source / "llvm/lib/Target/X86", root / "llvm/lib/Target/X86")
    for path in folder.glob("X86Sched*.td"):
        model = re.search(r"^def (\w+) *: *SchedMachineModel", path.read_text(), re.MULTILINE)
        if model and path.name not in ("X86Schedule.td", "X86ScheduleZnver3.td"):
            path.write_text(f"def {model[1]} : SchedMachineModel {{ let CompleteModel = 0; }}\n")
    return str(root)


def test_the_source_says_what_llvm_mca_says(checkout):
    mca = tool_beside(find_tblgen(open_checkout(checkout, "x86-64"), None), "llvm-mca")
    ours, theirs = (
        {name: (x.latency, x.throughput, x.uops, x.loads) for name, x in check.findings.predictions.items()}
        for check in (check_run(RUN, 0.05, llvm_source=checkout), check_run(RUN, 0.05, llvm_mca=mca))
    )
    assert ours == theirs
    assert (len(ours), ours["lea reg64, mem"]) == (5, (2, 0.25, 2, False))


def test_the_patch_mends_one_definition_and_splits_one_class(checkout):
    patch = check_run(RUN, 0.05, llvm_source=checkout, patch=True).patch
    assert [line for line in patch.diff.decode().splitlines() if line[:1] in "+-" and line[1:]] == [
        "--- a/llvm/lib/Target/X86/X86ScheduleZnver3.td",
        "+++ b/llvm/lib/Target/X86/X86ScheduleZnver3.td",
        "+def Zn3WritePDEP64rm : SchedWriteRes<[Zn3AGU012, Zn3Load, Zn3ALU0123]> {",
        "+  let Latency = !add(Znver3Model.LoadLatency, 3);",
        "+  let ReleaseAtCycles = [1, 1, 8];",
        "+  let NumMicroOps = 1;",
        "+}",
        "+def : InstRW<[Zn3WritePDEP64rm, ReadAfterLd], (instrs PDEP64rm)>;",
        "-  let ReleaseAtCycles = [4];",
        "+  let ReleaseAtCycles = [2];",
    ]
    assert (patch.before.share, patch.after.share, patch.outcome.worse) == (0.7, 1.0, [])
