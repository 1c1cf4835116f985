import gzip
import json

import pytest

from opbench.results.formats import uops_info_xml
from opbench.results.formats.detect import read_any
from opbench.results.records.readings import readings_of
from opbench.results.records.run import PortUse
from opbench.results.store.store import default_path
from opbench.targets.errors import InputError
from support.runs import needs_x86_model

pytestmark = needs_x86_model

# In the shape of uops.info's file. The figures are made up.
XML = """<?xml version="1.0" encoding="UTF-8"?>
<root date="2026-01-01"><extension name="BASE">
<instruction string="ADC (R64, M64)">
  <operand idx="1" type="reg" r="1" w="1">RAX,RCX</operand>
  <operand idx="2" type="mem" r="1"/>
  <operand idx="3" type="flags" r="1" w="1" suppressed="1" flag_CF="r/w" flag_ZF="w"/>
  <architecture name="SKX">
    <IACA version="3.0" TP="9.00"><latency start_op="1" target_op="1" cycles="99"/></IACA>
    <measurement TP_unrolled="0.55" TP_loop="0.52" TP_ports="0.50" uops="2" uops_retire_slots="1"
        ports="1*p06+1*p23">
      <latency start_op="1" target_op="1" cycles="1"/>
      <latency start_op="2" target_op="1" cycles_addr="6" cycles_addr_index="7" cycles_mem="4"
          cycles_mem_is_upper_bound="1"/>
      <latency start_op="3" target_op="3" cycles="2"/>
    </measurement>
  </architecture>
  <architecture name="ZEN4"><measurement TP_loop="0.33" uops="1"/></architecture>
  <architecture name="HSW"><IACA version="3.0" TP="9.00"/></architecture>
</instruction>
<instruction string="DIV (R64)">
  <operand idx="1" type="reg" r="1">RCX,RBX</operand>
  <operand idx="2" type="reg" r="1" w="1" suppressed="1">RAX</operand>
  <operand idx="3" type="reg" r="1" w="1" suppressed="1">RDX</operand>
  <operand idx="4" type="reg" r="1" suppressed="1">MXCSR</operand>
  <architecture name="SKX"><measurement TP_loop="21.00">
    <latency start_op="2" target_op="3" min_cycles="30" max_cycles="90" max_cycles_is_upper_bound="1"/>
    <latency start_op="4" target_op="2" cycles="5"/>
  </measurement></architecture>
</instruction>
<instruction string="VPXORD (ZMM, K, ZMM, ZMM)">
  <operand idx="1" type="reg" r="1" w="1"/><operand idx="2" type="reg" r="1" opmask="1"/>
  <operand idx="3" type="reg" r="1"/><operand idx="4" type="reg" r="1"/>
  <architecture name="SKX"><measurement>
    <latency start_op="2" target_op="1" cycles="2"/>
    <latency start_op="4" target_op="1" cycles="1" cycles_same_reg="0"/>
  </measurement></architecture>
</instruction>
<instruction string="POP (R64)">
  <operand idx="1" type="reg" w="1"/><operand idx="2" type="mem" r="1" base="RSP" suppressed="1"/>
  <architecture name="SKX"><measurement>
    <latency start_op="2" target_op="1" cycles_addr="5" cycles_mem="3"/>
  </measurement></architecture>
</instruction>
<instruction string="FROB (R64)"><architecture name="SKX"><measurement uops="1"/></architecture></instruction>
</extension></root>
"""


@pytest.fixture
def read(tmp_path):
    def from_file(content, core="SKX"):
        (tmp_path / "f").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_any(str(tmp_path / "f"), core)

    return from_file


def test_each_pair_of_the_chosen_core_gets_our_names_for_its_operands(read):
    imported, unmatched = read(XML)
    assert {
        form: {name.removeprefix("latency "): (one.cycles, one.kind) for name, one in figures.items()}
        for form, figures in readings_of(imported.forms).items()
    } == {
        "adc reg64, mem64": {
            "op1 -> op1": (1, "exact"),
            "op2.base -> op1": (6, "exact"),
            "op2.index -> op1": (7, "exact"),
            "op2 -> op1": (4, "at_most"),
            "flags.cf -> flags.cf": (2, "exact"),
            "flags.cf -> flags.other": (2, "exact"),
            "throughput": (0.52, "exact"),
        },
        "div reg64": {
            "rax -> rdx (fast values)": (30, "exact"),
            "rax -> rdx (slow values)": (90, "at_most"),
            "operand 4 -> rax": (5, "exact"),
            "throughput": (21, "exact"),
        },
        "vpxord zmm{k}, zmm, zmm": {
            "op1.mask -> op1": (2, "exact"),
            "op3 -> op1": (1, "exact"),
            "op3 -> op1 (same register)": (0, "exact"),
        },
        "pop reg64": {"rsp -> op1": (5, "exact"), "[rsp] -> op1": (3, "exact")},
    }
    adc = imported.forms[0]
    assert (adc.uops, adc.ports) == (1, (PortUse(1, ("p0", "p6")), PortUse(1, ("p2", "p3"))))
    assert (imported.host.core, imported.origin, unmatched) == (
        "skylake_avx512",
        "reference",
        ("FROB (R64)",),
    )


def test_a_core_goes_by_either_name_and_needs_none_if_it_is_alone(read):
    alone = XML.replace('<measurement TP_loop="0.33" uops="1"/>', "")
    assert read(XML, "skx") == read(XML, "skylake_avx512") == read(alone, None)
    assert [one.throughput[0].cycles for one in read(XML, "zen4").run.forms] == [0.33]


@pytest.mark.parametrize(("core", "message"), [(None, "has several cores"), ("HSW", "has no core 'HSW'")])
def test_the_cores_are_listed_if_none_of_them_is_chosen(read, core, message):
    with pytest.raises(InputError, match=f"{message}; choose one with --core: SKX, ZEN4$"):
        read(XML, core)


def test_it_reads_the_same_packed_in_utf_16_or_in_small_pieces(read, monkeypatch):
    expected = read(XML)
    monkeypatch.setattr(uops_info_xml, "_CHUNK", 7)
    for content in (gzip.compress(XML.encode()), XML.replace("UTF-8", "UTF-16").encode("utf-16"), XML):
        assert read(content) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (XML.replace('cycles="2"', 'cycles="NaN"'), "line 3: cycles: expected a number"),
        (XML.replace("1*p06", "many"), "line 3: ports: expected"),
        (XML.replace('start_op="3"', ""), "line 3: a latency lacks"),
        (
            XML.replace("<root", '<!DOCTYPE root SYSTEM "other.dtd"><root'),
            "line 2: declares entities or a DTD",
        ),
        (XML.replace("UTF-8", "nonesuch"), "line 1: unknown encoding"),
        ("<html><body>Not found</body></html>", "not uops.info's XML"),
        ("<a>" * 100, "line 1: .*nested too deeply"),
        (gzip.compress(b'<a b="' + b"c" * 3_000_000), "line 1: .*no whole instruction"),
    ],
    ids=range(8),
)
def test_damaged_or_foreign_xml_is_refused(read, text, message):
    with pytest.raises(InputError, match=f"/f: {message}"):
        read(text)


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(uops_info_xml, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="larger than the limit"):
        read(XML)


def test_a_cut_off_file_or_one_with_entities_changes_nothing(opbench):
    stored = opbench("import", "-", "--core", "zen4", "--json", input=XML)
    assert json.loads(stored.stdout)["runs"][0]["forms"] == 1
    before = default_path().read_bytes()
    for text, message in [
        (XML.removesuffix("</root>\n"), "cut off"),
        (XML.replace("<root", '<!DOCTYPE root [<!ENTITY a "b">]><root'), "declares entities"),
    ]:
        done = opbench("import", "-", "--core", "SKX", input=text)
        assert (done.returncode, message in done.stderr) == (2, True)
    assert default_path().read_bytes() == before
