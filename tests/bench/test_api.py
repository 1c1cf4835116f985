"""The public Python interface, which every later release must keep."""

import json

import pytest

from opbench.bench import api
from opbench.bench.sweep.session import Session
from support.host import ADD, MULTIPLY


def test_measure_gives_what_load_reads_back(tmp_path):
    run = api.measure(ADD, MULTIPLY, precision="quick", clock="calibrated", alignment=False, cpu=None)
    assert [(form.form, form.status) for form in run.forms] == [(ADD, "measured"), (MULTIPLY, "measured")]
    assert ("op2", "op1") in {(figure.source, figure.destination) for figure in run.forms[0].latency}
    (tmp_path / "run.json").write_text(api.to_json(run))
    assert api.load(str(tmp_path / "run.json")) == run
    assert json.loads(api.to_json(run))["format"] == 1


def test_a_sweep_is_stored_and_one_glob_need_not_be_in_a_list():
    run = api.sweep(only=ADD, extensions="base", label="mine")
    assert [form.form for form in run.forms] == [ADD]
    assert api.load("mine") == run


def test_describe():
    (form,) = api.describe("ADCSXr", target="aarch64")
    flags = [operand for operand in form.operands if not operand.explicit]
    assert [(x.name.startswith("flags"), x.reads, x.writes) for x in flags] == [(True, True, True)]


def test_generate_takes_numbers_for_immediates():
    (form,) = api.generate("add reg64, reg64, imm", target="aarch64", operands={"op3": 77})
    assert all("#77" in snippet.text for snippet in form.snippets)


def test_doctor():
    diagnosis = api.doctor(clock="calibrated")
    assert (diagnosis.clock, diagnosis.forms > 1000) == ("calibrated", True)


@pytest.mark.parametrize(
    ("what", "options", "message"),
    [
        ((), {}, "name one or more"),
        (([ADD],), {}, "an argument of its own"),
        ((ADD,), {"precision": "best"}, "quick, normal, high"),
        ((ADD,), {"clock": "wall"}, "auto, calibrated, counter"),
    ],
)
def test_bad_input_raises_input_error(what, options, message):
    with pytest.raises(api.InputError, match=message):
        api.measure(*what, **options)


def test_ctrl_c_stops_the_calling_program(monkeypatch):
    def interrupted(session, forms, earlier):
        raise KeyboardInterrupt

    monkeypatch.setattr(Session, "measure", interrupted)
    with pytest.raises(KeyboardInterrupt):
        api.measure(ADD)
