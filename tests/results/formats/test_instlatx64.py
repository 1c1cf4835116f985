import pytest

from opbench.results.formats import instlatx64
from opbench.results.formats.detect import read_any
from opbench.results.records.readings import readings_of
from opbench.targets.errors import InputError
from opbench.targets.x86_64.instlatx64 import match
from support.runs import needs_x86_model

pytestmark = needs_x86_model

# In the shape of a dump. The figures are made up, at 4 GHz.
DUMP = """Arch:X64 CPUCount:2
CPU#000 Type: "A Made-Up Processor       "
CPU#000 L1I cache:     32KB,    64 byte cache line

   0 X86                 :       NOP                       L: [no true dep.]     T:   0.03ns=   0.125c
  18 X86                 :{REX}  MOV r32, imm32            L:   0.05ns=   0.20c  T:   0.05ns=   0.200c
  23 AMD64               :{REX}  MOV r64, r64              L:   0.04ns=   0.15c  T:   0.04ns=   0.150c
  39 AMD64               :{REX}  MOVNTI [m64], r64         L: [memory dep.]      T:   0.70ns=   0.700c
 154 X86                 :{REX}  XOR r32, r32              L:   0.04ns=   0.15c  T:   0.04ns=   0.150c
 158 X86                 :{REX}  XOR r1_32, r2_32          L:   0.25ns=   1.00c  T:   0.06ns=   0.250c
 329 AMD64               :{REX}  IMUL r64, r64             L:   0.75ns=   3.00c  T:   0.25ns=   1.000c
 400 X86                 :{REX}  RCL r32, imm8             L:   1.00ns=   4.00c  T:   1.00ns=   4.000c
 401 X86                 :{REX}  DIV r8 1/1 ax upd         L:   3.00ns=  12.00c  T:   3.00ns=  12.000c
2403 AVX512F             :{VEX}  KXORW k, k, k             L:   0.04ns=   0.15c  T:   0.04ns=   0.150c"""


@pytest.mark.parametrize(
    ("feature", "text", "name"),
    [
        ("X86", "LOCK ADD [m8], r8", "lock add mem8, reg8"),
        ("CMOV", "CMOVNZ r16, r16", "cmovne reg16, reg16"),
        ("X86", "SHLD r32, r32, cl", "shld reg32, reg32, cl"),
        ("MMX", "PSHUFW mm, mm, im8", "pshufw mm, mm, imm8"),
        ("AVX", "{VEX}  VADDPS ymm1, ymm1, ymm2", "vaddps ymm, ymm, ymm"),
        ("AVX512VL", "VADDPS ymm, ymm, ymm", "{evex} vaddps ymm, ymm, ymm"),
        ("AVX_VNNI", "{VEX}  VPDPBUSD xmm, xmm, xmm", "{vex} vpdpbusd xmm, xmm, xmm"),
        ("AVX512F", "{EVEX} VPCOMPRESSD zmm {k}, zmm", "vpcompressd zmm{k}, zmm"),
        ("AVX512F", "{EVEX} VCMPPS k1, zmm, zmm, imm8", "vcmpps k, zmm, zmm, imm8"),
        ("GFNI", "{EVEX} VGF2P8AFFINEQB y{k}{z},y,y,i8", "vgf2p8affineqb ymm{k}{z}, ymm, ymm, imm8"),
        ("AVX2", "{VEX}  VGATHERQPS xmm, [ym64], xmm", "vgatherqps xmm, vm64y, xmm"),
        ("AVX512F", "{VEX}  KMOVW k, [mem16]", "kmovw k, mem16"),
        ("SSE", "{REX}  PREFETCHT0 [mem]", "prefetcht0 mem8"),
        ("AVX512VL", "{EVEX} VMOVNTPD [m256], ymm", None),
        ("X86", "ADD [m32 + 8], r32", None),
        ("X86", "IMUL r64 (rdx)", None),
        ("FMA3", "{VEX}  VFMADD231PS+VADDPS xmm, xmm, xmm", None),
        ("APX_F", "{EVEX} ADD r64, r64", None),
    ],
)
def test_a_row_names_our_form(feature, text, name):
    found = match(feature, text)
    assert (found and found.form.name) == name


def test_a_dump_gives_only_the_figures_that_mean_what_ours_do(tmp_path):
    (tmp_path / "dump.txt").write_text(DUMP)
    imported, unmatched = read_any(str(tmp_path / "dump.txt"), "zen5")
    readings = readings_of(imported.forms)
    assert {form: [(one.cycles, one.kind) for one in readings[form].values()] for form in readings} == {
        "nop": [(0.125, "exact")],
        "mov reg32, imm32": [(0.2, "exact")],
        "mov reg64, reg64": [(0.15, "at_most"), (0.15, "exact")],
        "xor reg32, reg32": [(1, "exact"), (0.25, "exact")],
        "imul reg64, reg64": [(3, "exact"), (1, "exact")],
        "rcl reg32, imm8": [(4, "at_most"), (4, "at_most")],
    }
    assert [name.split()[1] for name in unmatched] == ["MOVNTI", "DIV", "KXORW"]
    assert (imported.host.cpu, imported.label) == ("A Made-Up Processor", "InstLatx64 zen5")


def test_an_older_dump_with_decimal_commas_reads():
    text = "CPUID CPU Name : Old CPU\nInst  328 X86 : IMUL r32, r32  L: 1,00ns=  3,0c  T: 0,50ns=  1,50c\n"
    imported = instlatx64.read(text, "f", None, "c").run
    (form,) = imported.forms
    assert (imported.host.cpu, form.latency[0].cycles, form.throughput[0].cycles) == ("Old CPU", 3, 1.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DUMP[:-2], "line 14: .*cut off"),
        (DUMP[: DUMP.index("512F")], "line 14: .*cut off"),
        (DUMP.replace("3.00c", "fast"), "line 11: .*damaged"),
        (f"{DUMP}\n{DUMP}", "line 19: a second dump"),
        (f"{DUMP}\n2500 X86 :REP MOVSB    BW in L1D: 0.66 B/c   25", "line 15: .*cut off"),
        (f"{DUMP} (1.3GHz L:  1.0 1.3G", "line 14: .*cut off"),
    ],
    ids=range(6),
)
def test_a_damaged_dump_is_refused(text, message):
    with pytest.raises(InputError, match=f"^f: {message}"):
        instlatx64.read(text, "f", None, "c")


def test_rows_of_bandwidth_are_left_out_and_counted():
    rows = """
 509 X86 :REPE CMPSB   BW in L1D: 0.50 B/c   2000MiB/s
 510 X86 :REP STOSB    BW in L1D:32.00 B/c     99MiB/s  """
    plain, more = (instlatx64.read(text, "f", None, "c") for text in (DUMP, DUMP + rows))
    assert (more.run, more.unmatched) == (plain.run, (*plain.unmatched, "REPE CMPSB", "REP STOSB"))


def test_where_the_clock_was_slowed_the_cycles_at_that_clock_count():
    rows = """
3000 AVX512F : VPERMD zmm, zmm, zmm  L: 1.50ns= 6.0c  T: 0.50ns= 2.00c (2.0GHz L:  3.0 2.0GHz T:  1.00)
3001 AVX512F : VMOVAPS zmm, [m512]   L: [memory dep.] T: 0.25ns= 1.00c (               2.0GHz T:  0.50)"""
    readings = readings_of(instlatx64.read(DUMP + rows, "f", None, "c").run.forms)
    assert [x.cycles for x in readings["vpermd zmm, zmm, zmm"].values()] == [3, 1]
    assert [x.cycles for x in readings["vmovaps zmm, mem512"].values()] == [0.5]


HYBRID = """PCoreMask:   0x000f
ECoreMask:   0x00f0
CPU#000 Vendor: GenuineIntel Family: 6 Model: 97 Stepping: 2 CoreType:0x40090672
Instruction Latency: Used CPUs:  1 ProcMask: """


@pytest.mark.parametrize(
    ("header", "core"),
    [
        ("CPUID Manufacturer: AuthenticAMD\nCPUID Revision    : 00A60F12h", "zen4"),
        (HYBRID + "0x0002", "alderlake"),
        (HYBRID + "0x0020", "gracemont"),
        (HYBRID + "0x0100", "name"),
        ("", "name"),
    ],
)
def test_the_header_tells_the_core(header, core):
    imported = instlatx64.read(f"{header}\n{DUMP}", "f", None, "name").run
    assert (imported.host.core, imported.label) == (core, "InstLatx64 name")
