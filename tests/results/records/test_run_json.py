import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import fields, replace

from opbench.results.records import run_json
from opbench.results.records.run import (
    FormResult,
    Latency,
    PortUse,
    Probed,
    Run,
    Throughput,
    without_snippets,
)
from opbench.targets.errors import InputError
from support.runs import form, full_run, latency, run

DATA = Path(__file__).parents[1] / "data"


def test_every_field_survives_the_round_trip():
    original = full_run(id="bcdfghjk", partial=True, quiet_share=0.25)
    assert run_json.loads(run_json.dumps(original), "f") == original


def test_every_field_of_the_records_has_a_key():
    data = run_json.to_json(full_run(quiet_share=0.5, structure=(Probed(name="store queue", value=64),)))
    first = data["forms"][0]
    trapped = run_json.form_to_json(FormResult(form="sldt", throughput=(Throughput(trapped=True),)))
    renamed = {"source": "from", "destination": "to"}
    for record, keys in [
        (Run, data),
        (FormResult, first | data["forms"][2]),
        (Latency, first["latency"][0]),
        (Throughput, first["throughput"][0] | trapped["throughput"][0]),
    ]:
        assert {renamed.get(field.name, field.name) for field in fields(record)} <= set(keys)


def test_a_file_of_format_1_still_reads():
    assert run_json.loads((DATA / "run-1.json").read_text(), "f") == full_run(id="bcdfghjk")


def test_the_text_of_format_1_is_written_as_it_always_was():
    def keys_in_order(text):
        return text.replace(', "issue_slots": 1', "").splitlines()

    written = run_json.dumps(full_run(id="bcdfghjk"))
    assert keys_in_order(written) == keys_in_order((DATA / "run-1.json").read_text())


def test_records_can_be_pickled_and_replaced():
    assert pickle.loads(pickle.dumps(full_run())) == full_run()
    assert replace(latency(1.0), source="op3") == latency(1.0, "op3")


def test_the_json_is_ascii_and_takes_the_numbers_of_numpy():
    figure = latency(np.float64(2.5), samples=np.int64(3), stable=np.False_, note="2 µops")
    text = run_json.dumps(run(form("nop", figure), quiet_share=np.float32(0.5)))
    assert text.isascii()
    expected = run(form("nop", latency(2.5, samples=3, stable=False, note="2 µops")), quiet_share=0.5)
    assert run_json.loads(text, "f") == expected


def test_null_counts_as_absent_and_a_whole_number_may_have_a_point():
    data = run_json.to_json(run(form("nop", latency(1.0, samples=3))))
    data["forms"][0]["latency"][0] |= {"spread": None, "kind": None, "samples": 3.0}
    assert run_json.loads(json.dumps(data), "f") == run(form("nop", latency(1.0, samples=3)))


def test_only_the_snippets_go_when_they_are_left_out():
    before = run(form("nop", latency(1.0, snippet="a"), Throughput(cycles=2.0, snippet="b"), uops=1.0))
    assert without_snippets(before) == run(form("nop", latency(1.0), Throughput(cycles=2.0), uops=1.0))


def test_a_port_held_for_one_cycle_does_not_say_so():
    held = form("vaddps", ports=(PortUse(1, ("a",), 2), PortUse(1, ("b",))))
    assert run_json.form_to_json(held)["ports"] == [
        {"count": 1, "ports": ["a"], "cycles": 2},
        {"count": 1, "ports": ["b"]},
    ]


def test_a_file_with_only_the_essential_keys_reads():
    data = {
        "format": 1,
        "host": {"target": "x86-64", "cpu": "Test CPU", "core": "zen3", "clock": "calibrated"},
        "forms": [{"form": "mul reg64", "latency": [{"from": "rax", "to": "rdx", "cycles": 4}], "later": 1}],
    }
    assert run_json.from_json(data, "f") == run(form("mul reg64", latency(4.0, "rax", "rdx")))


def test_ports_are_left_out_until_they_are_measured():
    assert "ports" not in run_json.form_to_json(form("nop"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "has format 2.*upgrade"),
        ('"format": 1,', "", "not an opbench run"),
        ('"forms"', '"snippets"', 'no "forms" key'),
        ('"cycles": 3.01', '"cycles": "3.01"', r"forms\[0\].latency\[1\].cycles: expected a number"),
        ('"cycles": 3.01', '"cycles": NaN', "expected a number, got nan"),
        ('"cycles": 3.01', '"cycles": true', "expected a number, got true or false"),
        ('"cycles": 3.01', '"cycles": -3', "is negative"),
        ('"cycles": 3.01', '"cycles": 3,01', r"line \d+, column \d+: not valid JSON"),
        ('"samples": 9', '"samples": -9', r"latency\[0\].samples: expected a whole number >= 0"),
        ('"from": "op1", ', "", r"latency\[0\]: .*missing .*`from`"),
        ('"skipped"', '"lost"', r"forms\[4\].status: invalid .* 'lost'"),
        ('"hlt"', '"ud2"', "'ud2' is there twice"),
        ('"from": "op3.base"', '"from": "op2"', "has 'latency op2 -> op1' twice"),
        ('"nightly"', '"\\ud800"', "label: expected text"),
        ("2026-03-01T04:05:06+00:00", "yesterday", "created: expected a time"),
        ("2026-03-01T04:05:06+00:00", "0001-01-01T00:00:00+05:00", "created: expected a time"),
    ],
)
def test_damage_is_reported_with_its_place(old, new, message):
    text = run_json.dumps(full_run())
    assert old in text
    with pytest.raises(InputError, match=f"^a.json: .*{message}"):
        run_json.loads(text.replace(old, new), "a.json")


def test_a_cut_off_file_is_called_so():
    text = run_json.dumps(run(form("nop")))
    with pytest.raises(InputError, match=r"line \d+, column \d+: the JSON is cut off"):
        run_json.loads(text[: text.index("nop")], "f")


def test_deep_nesting_is_refused():
    with pytest.raises(InputError, match="nested too deeply"):
        run_json.loads('{"forms": ' + "[" * 1_000_000, "f")


def _holders(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(value, dict | list):
            yield from _holders(value)


_ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=200, deadline=None, database=None, derandomize=True)
@given(st.integers(min_value=0), _ANY_JSON)
def test_any_wrong_value_is_refused_or_reads_back_unchanged(position, value):
    data = run_json.to_json(replace(full_run(), forms=full_run().forms[:2]))
    places = list(_holders(data))
    holder, key = places[position % len(places)]
    holder[key] = value
    try:
        accepted = run_json.from_json(data, "f")
    except InputError as error:
        assert str(error).startswith("f: ")
    else:
        assert run_json.from_json(json.loads(run_json.dumps(accepted)), "f") == accepted


def test_a_run_that_says_trapped_only_in_a_note_is_marked():
    note = "slow enough to have been trapped by a hypervisor or the kernel"
    rates = [{"cycles": 2900, "note": f"it never settled; {note}"}, {"cycles": 1, "variant": "leaf 0"}]
    read = run_json.form_from_json({"form": "cpuid", "throughput": rates})
    assert [rate.get("trapped") for rate in run_json.form_to_json(read)["throughput"]] == [True, None]
