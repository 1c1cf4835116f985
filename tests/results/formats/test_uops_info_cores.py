"""uops.info's names for cores and ports, and what `check` makes of its tables."""

import subprocess

import pytest

from opbench.results.formats.detect import read_any
from opbench.targets.llvm_cpus import llvm_cpu_of
from opbench.targets.x86_64.uops_info import core_of
from support.commands import called
from support.runs import needs_x86_model

pytestmark = needs_x86_model

CORES = """CON WOL NHM WSM SNB IVB HSW BDW SKL SKX KBL CFL CNL CLX ICL TGL RKL ADL-P EMR MTL-P ARL-P
BNL AMT GLM GLP TRM ADL-E MTL-E ARL-E ZEN+ ZEN2 ZEN3 ZEN4 ZEN5"""


def xml(tmp_path, *instructions):
    body = "".join(
        f'<instruction string="{title}">'
        + "".join(
            f'<architecture name="{core}"><measurement TP_loop="{rate}" ports="{ports}"/></architecture>'
            for core, (rate, ports) in cores.items()
        )
        + "</instruction>"
        for title, cores in instructions
    )
    (path := tmp_path / "instructions.xml").write_text(f"<root>{body}</root>")
    return str(path)


def test_each_core_leads_to_a_cpu_of_llvms(program):
    command = [program("llvm-mca-19"), "-mtriple=x86_64", "-mcpu=help"]
    known = subprocess.run(command, capture_output=True, text=True, input="").stderr.split()
    assert [name for name in CORES.split() if llvm_cpu_of(core_of(name)) not in known] == []
    assert [llvm_cpu_of(core_of(x)) for x in ("EMR", "CFL", "ZEN+")] == [
        "sapphirerapids",
        "skylake",
        "znver1",
    ]


def test_twins_keep_their_own_figures(tmp_path):
    path = xml(tmp_path, ("NOT (R64)", {"SKL": (0.25, "1*p0156"), "CFL": (0.3, "1*p0156")}))
    runs = [read_any(path, name).run for name in ("skylake", "CFL")]
    assert [(x.host.core, x.label, x.forms[0].throughput[0].cycles) for x in runs] == [
        ("skylake", "uops.info skylake", 0.25),
        ("skylake", "uops.info cfl", 0.3),
    ]


def test_a_kind_of_port_has_as_many_as_its_fastest_use_needs(tmp_path, capsys):
    path = xml(
        tmp_path,
        ("NOT (R64)", {"ARL-P": (0.17, "1*ALU")}),
        ("ADD (R64, M64)", {"ARL-P": (0.33, "1*ALU+1*LD")}),
        ("VADDPS (XMM, XMM, XMM)", {"ARL-P": (0.5, "1*V23")}),
    )
    forms = read_any(path, "ARL-P").run.forms
    assert [[len(use.ports) for use in form.ports] for form in forms] == [[6], [6, 3], [2]]
    assert forms[2].ports[0].ports == ("V2", "V3")
    called(capsys, "import", path)
    code = "not rax; not rbx; not rcx; not rdx; not rsi; not rdi"
    (snippet,) = called(capsys, "predict", "--on", "latest", "--asm", code, "--json").json["snippets"]
    assert snippet["predictions"][0]["cycles"] == pytest.approx(1, abs=0.03)


def test_the_uops_of_a_form_without_ports_are_checked(tmp_path, capsys, program):
    (path := tmp_path / "zen4.csv").write_text(
        'instruction,latency,throughput,uops,ports\n"BSR (R32, R32)",1,1.00,1,\n'
        '"VPOR (YMM, YMM, YMM)",1,0.25,2,1*FP0123\n'
    )
    called(capsys, "import", path)
    found = called(capsys, "check", "latest", "--llvm-mca", program("llvm-mca-19"), "--json").json
    assert [(x["form"], x["figure"], x["after"]) for x in found["differences"]] == [
        ("bsr reg32, reg32", "uops", 1)
    ]
