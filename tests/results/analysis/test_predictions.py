import pytest

from opbench.results.analysis.clusters import analyse
from opbench.results.analysis.predictions import Prediction, matching_latency, model_run, with_bounds_counted
from opbench.results.records.run import LatencyKind, Status, Throughput, figure_name
from support.runs import form, latency, run


def predicted(cycles, throughput=1.0, **fields):
    return Prediction(latency=cycles, throughput=throughput, uops=1, **fields)


LOAD_OP = [latency(1.0, "op1"), latency(5.0, "op2.base"), latency(6.0, "op2.index"), latency(9.0, "op2")]
DIVISION = [latency(10.0), latency(18.0, variant="slow values")]
WITH_BOUND = [latency(3.0), latency(6.0, destination="flags", kind=LatencyKind.AT_MOST)]


@pytest.mark.parametrize(
    ("figures", "prediction", "expected"),
    [
        ([latency(3.0, "rax", "rax"), latency(4.0, "rax", "rdx")], predicted(3), "latency rax -> rdx"),
        (LOAD_OP, predicted(9, loads=True), "latency op2.base -> op1"),
        (LOAD_OP, predicted(6, loads=True, stores=True), None),
        ([latency(9.0, "op1.base", "op1")], predicted(1), None),
        ([latency(1.0, "op1")], predicted(5, loads=True), None),
        ([latency(4.0, "any", "any")], predicted(10, loads=True), None),
        ([latency(9.0, "any", "any")], predicted(10, loads=True), "latency any -> any"),
        (DIVISION, predicted(10), "latency op2 -> op1"),
        (DIVISION, predicted(17), "latency op2 -> op1 (slow values)"),
        ([latency(2.0), latency(0.25, variant="same register")], predicted(0), "latency op2 -> op1"),
        (WITH_BOUND, predicted(2), "latency op2 -> op1"),
        (WITH_BOUND, predicted(5), "latency op2 -> flags"),
    ],
)
def test_the_models_one_latency_meets_the_pair_that_it_is_about(figures, prediction, expected):
    pair = matching_latency(form("f", *figures), prediction)
    assert (pair and figure_name(pair)) == expected


@pytest.mark.parametrize(("modelled", "kind"), [(5, LatencyKind.EXACT), (20, LatencyKind.AT_MOST)])
def test_a_latencys_bound_counts_where_helpers_cannot_account_for_the_gap(modelled, kind):
    measured = run(form("gather", latency(27.0, kind=LatencyKind.AT_MOST)))
    counted = with_bounds_counted(measured, {"gather": predicted(modelled)}, lambda _: False)
    assert counted.forms[0].latency[0].kind is kind


def test_a_model_run_keeps_the_reason_for_each_missing_prediction():
    measured = run(form("store", latency(5.0)), form("odd"), form("hlt", status=Status.SKIPPED))
    model = model_run(measured, {"store": predicted(1, stores=True), "odd": "unknown"}, "19.1.7", "znver3")
    store, odd = model.forms
    assert (model.label, model.origin, model.host.clock) == ("LLVM 19.1.7 znver3", "model", "none")
    assert (store.latency, store.throughput[0].cycles, store.uops) == ((), 1.0, 1.0)
    assert "latency of 1 is of no operand pair" in store.gaps[0].reason
    assert (odd.status, odd.reason) == (Status.SKIPPED, "unknown")


def test_only_a_class_whose_members_measure_differently_is_split():
    cycles = {"add": 1.0, "sub": 1.01, "popcnt": 1.0, "tzcnt": 2.0, "lzcnt": 0.99}
    forms = [form(name, latency(value), Throughput(cycles=0.25)) for name, value in cycles.items()]
    forms.append(form("noisy", latency(9.0, stable=False), Throughput(cycles=0.25)))
    alu, counting = predicted(1, resources=(("ALU", 1.0),)), predicted(1, resources=(("BIT", 1.0),))
    predictions = {one.form: counting if "cnt" in one.form else alu for one in forms}
    clusters, (split,) = analyse(run(*forms), predictions, 0.05)
    assert [one.form for one in clusters[0].forms] == ["add", "sub", "popcnt", "lzcnt"]
    assert split.prediction == counting
    assert [(one.latency, len(one.forms)) for one in split.clusters] == [(1.0, 2), (2.0, 1)]
