import pytest

from opbench.results.formats import exegesis_import, uops_info
from opbench.results.records.readings import Reading, readings_of
from opbench.results.records.run import PortUse
from opbench.targets import llvm_conditions, registry
from opbench.targets.errors import InputError
from opbench.targets.x86_64.uops_info import match
from support.runs import needs_x86_model

pytestmark = needs_x86_model

# The figures are made up.
TABLE = """instruction,family,latency,throughput,uops,ports
"ADD_01 (R64, R64)",BASE,1,0.25 / 0.27,1 / 1,1*p0156
"ADD_03 (R64, R64)",BASE,1,0.25 / 0.27,1 / 1,1*p0156
"VADDPS (YMM, YMM, M256)",AVX,[4;≤13],0.50 / 0.55,1 / 2,1*p01+1*p23A
"ADD (R8l, 0)",BASE,1,0.25,1,
PAUSE,PAUSE,,70.00,6,
"""


def benchmark(instructions, snippet, value, mode="latency", error="''"):
    listed = "".join(f"\n    - '{line}'" for line in instructions)
    return f"""---
mode:            {mode}
key:
  instructions:{listed}
  config:          ''
  register_initial_values:
    - 'RAX=0x0'
cpu_name:        znver3
llvm_triple:     x86_64-pc-linux-gnu
min_instructions: 10000
measurements:
  - {{ key: {mode}, value: {value}, per_snippet_value: {value * len(instructions)} }}
error:           {error}
info:            ''
assembled_snippet: 48B80000000000000000{snippet * 4}C3
...
"""


IMUL = benchmark(["IMUL64rr RAX RAX RBX"], "480FAFC3", 3.01)


@pytest.mark.parametrize(
    ("title", "name"),
    [
        ("ADD_LOCK (M32, R32)", "lock add mem32, reg32"),
        ("ADD_00 (R8h, R8l)", "add reg8h, reg8"),
        ("CMOVNBE (R64, R64)", "cmova reg64, reg64"),
        ("SHL (R64, CL)", "shl reg64, cl"),
        ("SHL\N{NO-BREAK SPACE}(R64,\N{NO-BREAK SPACE}CL)", "shl reg64, cl"),
        ("CMPSB_REPE", "repe cmpsb"),
        ("VADDPS_EVEX (XMM, XMM, XMM)", "{evex} vaddps xmm, xmm, xmm"),
        ("VADDPS_Z (ZMM, K, ZMM, M32_1to16)", "vaddps zmm{k}{z}, zmm, mem32{1to16}"),
        ("VADDPS_ER (ZMM, K, ZMM, ZMM)", "vaddps zmm{k}, zmm, zmm, {er}"),
        ("VGATHERQPS (XMM, VSIB_YMM, XMM)", "vgatherqps xmm, vm64y, xmm"),
        ("KANDW (K, K, K)", "kandw k, k, k"),
        ("LEA_B_D8 (R64)", "lea reg64, mem"),
        ("LEA_B (R64)", None),  # A move, which some cores eliminate.
        ("SHL (R64, 0)", None),
        ("FROB (R64)", None),
    ],
)
def test_a_uops_info_title_names_our_form(title, name):
    found = match(title)
    assert (found and found.form.name) == name


def test_a_uops_info_table_gives_measured_throughput_a_latency_range_and_ports():
    imported, unmatched = uops_info.read(TABLE, "f", "skylake")
    add, vaddps, pause = imported.forms
    assert readings_of([vaddps])["vaddps ymm, ymm, mem256"] == {
        "latency any -> any (lowest)": Reading(4.0, 0.0, True, "exact"),
        "latency any -> any (highest)": Reading(13.0, 0.0, True, "at_most"),
        "throughput": Reading(0.55, 0.0, True, "exact"),
    }
    assert vaddps.ports == (PortUse(1, ("p0", "p1")), PortUse(1, ("p2", "p3", "pA")))
    assert (add.form, pause.latency, pause.uops) == ("add reg64, reg64", (), 6.0)
    assert (imported.origin, imported.host.core, unmatched) == ("reference", "skylake", ("ADD (R8l, 0)",))


def test_a_uops_info_table_with_semicolons_and_decimal_commas_reads_the_same():
    header = "instruction;family;latency;throughput;uops;ports\n"
    row = 'VADDPS (YMM, YMM, M256);AVX;"[4;≤13]";0,50 / 0,55;1 / 2;1*p01+1*p23A\n'
    assert uops_info.read(header + row, "f", "c").run.forms[0] == uops_info.read(TABLE, "f", "c").run.forms[1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("≤", "?", "line 4, column latency: .*UTF-8"),
        ("1 / 2", "02-Jan", "line 4, column uops"),
        (",70.00,6,\n", ",7", "line 6: .*cut off"),
    ],
)
def test_a_damaged_uops_info_table_is_refused(old, new, message):
    with pytest.raises(InputError, match=f"^f: {message}"):
        uops_info.read(TABLE.replace(old, new), "f", "c")


def test_exegesis_benchmarks_become_figures_of_their_forms():
    text = (
        IMUL
        + benchmark(["IMUL64rr RAX RAX RBX"], "480FAFC3", 1.0, mode="inverse_throughput")
        + benchmark(["CMOV64rr RAX RAX RBX i_0x7"], "480F47C3", 1.0)
        + benchmark(["CMP64rr RAX RBX", "SETCCr AL i_0x4"], "4839D80F94C0", 1.0)
        + benchmark(["UD2"], "0F0B", 0, error="snippet crashed")
    )
    imported = exegesis_import.read(text, "f").run
    assert readings_of(imported.forms) == {
        "imul reg64, reg64": {
            "latency any -> any": Reading(3.01, 0.0, True, "exact"),
            "throughput": Reading(1.0, 0.0, True, "exact"),
        },
        "cmova reg64, reg64": {"latency any -> any": Reading(1.0, 0.0, True, "exact")},
        "cmp reg64, reg64": {"latency any -> any": Reading(2.0, 0.0, True, "at_most")},
        "ud2": {},
    }
    assert (imported.host.core, imported.forms[-1].reason) == ("zen3", "snippet crashed")


@pytest.mark.parametrize(
    ("instruction", "name"),
    [
        ("CMOV16rm R15W R15W RDI i_0x1 %noreg i_0x40 %noreg i_0x7", "cmova reg16, mem16"),
        ("CMOV64rr RAX RAX RBX i_0xf", "cmovg reg64, reg64"),
        ("SETCCm RDI i_0x1 %noreg i_0x0 %noreg i_0x4", "sete mem8"),
        ("SETCCr R8B i_0x0", "seto reg8"),
        ("SETCCr AH i_0x3", "setae reg8h"),
        ("CMPCCXADDmr32 EAX EAX RDI i_0x1 %noreg i_0x0 %noreg EBX i_0x5", "cmpnzxadd mem32, reg32, reg32"),
        ("ADD8rr AL AL BL", "add reg8, reg8"),
    ],
)
def test_the_operands_name_the_form_where_the_bytes_do_not(instruction, name):
    imported, unmatched = exegesis_import.read(benchmark([instruction], "", 1.0), "f")
    assert ([one.form for one in imported.forms], unmatched) == ([name], ())


@pytest.mark.parametrize(("opcode", "code"), [("CMOV32rr", "0f4{:x}c3"), ("CMPCCXADDmr32", "c4e261e{:x}07")])
def test_conditions_are_numbered_as_they_are_encoded(opcode, code):
    for condition in range(16):
        decoded = registry.load("x86-64").decode(bytes.fromhex(code.format(condition)))
        assert llvm_conditions.mnemonic_of(opcode, [condition]) == decoded.instruction.form.mnemonic


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (IMUL + IMUL[:-20], "line 18: .*cut off"),
        (IMUL[: IMUL.index("value: 3")], "line 1[34]: the YAML is damaged or cut off"),
        (IMUL[:-20], "line 1: .*cut off"),
        (IMUL.replace("value: 3.01", "value: fast"), r"the benchmark at line 1: measurements\[0\].value"),
        (IMUL + IMUL.replace("znver3", "haswell"), "the benchmark at line 18: cpu_name: .*one CPU"),
        (IMUL.replace("x86_64-", "vax-"), "the benchmark at line 1: llvm_triple: unknown target"),
        ("mode: &a [x]\nkey: [*a, *a]\n", "line 2: llvm-exegesis writes no aliases"),
        ("mode: " + "[" * 100_000, "line 1: .*nesting"),
    ],
    ids=lambda value: value[-12:],
)
def test_damaged_exegesis_yaml_is_refused(text, message):
    with pytest.raises(InputError, match=f"^f: {message}"):
        exegesis_import.read(text, "f")


def test_yaml_tags_run_no_code(tmp_path):
    tagged = f"info: !!python/object/apply:os.mkdir ['{tmp_path}/made']"
    assert exegesis_import.read(IMUL.replace("info:            ''", tagged), "f").run.forms
    assert not (tmp_path / "made").exists()
