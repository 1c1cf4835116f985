"""The functions behind `run` and `predict`, which the Python API calls too."""

import pytest
from msgspec.structs import replace

from opbench.bench.sweep.options import Options
from opbench.bench.usercode.inputs import Input, InputKind, Reading
from opbench.bench.usercode.predicting import predict_code
from opbench.bench.usercode.running import run_code
from opbench.targets.errors import InputError
from support.runs import form, latency, run

pytest.importorskip("support.x86")

INPUTS = [Input(InputKind.HEX, "480fafc3"), Input(InputKind.HEX, "zz")]


def test_a_damaged_store_costs_only_the_bound_and_nothing_is_printed(tmp_path, capfd):
    (tmp_path / "store.sqlite").write_text("not a database" * 100)
    timed = run_code(INPUTS, Reading(), Options(precision="quick"))
    assert [(x.status, x.bound) for x in timed.snippets] == [("measured", None), ("failed", None)]
    assert timed.warnings[0].startswith("no bounds are shown")
    assert (timed.verdict.exit_status, capfd.readouterr()) == (2, ("", ""))


def test_runs_with_one_label_each_get_a_prediction(capfd):
    runs = [replace(run(form("imul reg64, reg64", latency(x, "op1", "op1"))), label="cpu") for x in (3, 4)]
    snippet, _ = predict_code(INPUTS, Reading(), runs).snippets
    assert [(name, bound.cycles) for name, bound in snippet.predictions] == [("cpu", 3), ("cpu (2)", 4)]
    assert capfd.readouterr() == ("", "")


def test_it_is_an_error_if_nothing_can_be_read():
    with pytest.raises(InputError, match="--hex"):
        run_code(INPUTS[1:], Reading(), Options())
