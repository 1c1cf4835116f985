from opbench.results.records.run import Gap, LatencyKind, Status, Throughput
from opbench.results.reports.table import render
from support.runs import form, latency, run


def lines(*forms):
    return [" ".join(line.split()) for line in render(run(*forms)).splitlines()]


def test_pairs_that_read_alike_share_a_row():
    pairs = [latency(3, "op1", "rax"), latency(3, "rax", "rax"), latency(4, "op1", "rdx")]
    assert lines(form("mul reg64", Throughput(cycles=1), *pairs))[2:4] == [
        "mul reg64 1.00 ±0.00 3.00 ±0.00 op1, rax -> rax",
        "4.00 ±0.00 op1 -> rdx",
    ]


def test_a_shared_row_implies_no_pair_that_was_not_measured():
    printed = lines(form("f", latency(1, "a", "x"), latency(1, "b", "y")))
    assert printed[2:4] == ["f 1.00 ±0.00 a -> x", "1.00 ±0.00 b -> y"]


def test_an_unstable_figure_is_marked_and_never_shares_a_row_with_a_stable_one():
    printed = lines(form("f", latency(3, "a"), latency(3, "b", stable=False, note="its samples disagree")))
    assert printed[2:4] == ["f 3.00 ±0.00 a -> op1 unstable: its samples disagree", "3.00 ±0.00 ? b -> op1"]
    assert "? unstable: do not rely on it" in printed


def test_bounds_breakers_and_variants_are_told_apart():
    figures = [
        Throughput(cycles=0.5, breaker=True),
        latency(7, kind=LatencyKind.AT_MOST),
        latency(None, kind=LatencyKind.INDEPENDENT, variant="same register"),
    ]
    assert lines(form("f", *figures, traits=("zero idiom",)))[2:4] == [
        "f 0.50 ±0.00 + ≤7.00 ±0.00 op2 -> op1 zero idiom",
        "· same register independent op2 -> op1",
    ]


def test_what_has_no_figure_has_a_reason():
    measured = form("f", Throughput(cycles=1), gaps=(Gap("latency op2 -> op1", "SIGSEGV"),))
    printed = lines(measured, form("hlt", status=Status.SKIPPED, reason="privileged"))
    assert printed[2].endswith("no latency op2 -> op1: SIGSEGV")
    assert printed[-2:] == ["1 form skipped: privileged", "hlt"]
