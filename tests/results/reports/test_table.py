from opbench.results.records.run import Gap, LatencyKind, PortUse, Status, Throughput
from opbench.results.reports.table import render
from support.runs import form, latency, run

OTHERS = [form(f"other{number}", Throughput(cycles=1)) for number in range(4)]


def lines(*forms, **options):
    """Without the title."""
    return [" ".join(line.split()) for line in render(run(*forms), **options).splitlines()[2:]]


def line_among_many(one):
    return lines(one, *OTHERS)[2]


def test_pairs_that_read_alike_share_a_line():
    pairs = [latency(3, "op1", "rax"), latency(3, "rax", "rax"), latency(4, "op1", "rdx")]
    assert lines(form("mul reg64", Throughput(cycles=1), *pairs))[:4] == [
        "mul reg64",
        "throughput 1.00 ±0.00",
        "latency 3.00 ±0.00 op1, rax -> rax",
        "4.00 ±0.00 op1 -> rdx",
    ]


def test_a_shared_line_implies_no_pair_that_was_not_measured():
    printed = lines(form("f", latency(1, "a", "x"), latency(1, "b", "y")))
    assert printed[1:3] == ["latency 1.00 ±0.00 a -> x", "1.00 ±0.00 b -> y"]


def test_an_unstable_figure_is_marked_and_never_shares_a_line_with_a_stable_one():
    printed = lines(form("f", latency(3, "a"), latency(3, "b", stable=False, note="its samples disagree")))
    assert printed[1:4] == [
        "latency 3.00 ±0.00 a -> op1",
        "3.00 ±0.00 ? b -> op1",
        "note unstable: its samples disagree",
    ]
    assert "? unstable: do not rely on it" in printed


def test_bounds_breakers_and_variants_are_told_apart():
    figures = [
        Throughput(cycles=0.5, breaker=True),
        latency(7, kind=LatencyKind.AT_MOST),
        latency(None, kind=LatencyKind.INDEPENDENT, variant="same register"),
    ]
    assert lines(form("f", *figures, traits=("zero idiom",)))[1:6] == [
        "throughput 0.50 ±0.00 +",
        "latency ≤7.00 ±0.00 op2 -> op1",
        "note zero idiom",
        "· same register",
        "latency independent op2 -> op1",
    ]


def test_what_has_no_figure_has_a_reason():
    measured = form("f", Throughput(cycles=1), gaps=(Gap("latency op2 -> op1", "SIGSEGV"),))
    printed = lines(measured, form("hlt", status=Status.SKIPPED, reason="privileged"))
    assert printed[2] == "note no latency op2 -> op1: SIGSEGV"
    assert printed[-2:] == ["1 form skipped: privileged", "hlt"]


def test_many_forms_get_a_line_each_from_the_fastest_pair_to_the_slowest():
    pairs = [latency(4, "a"), latency(8, "b", kind=LatencyKind.AT_MOST), latency(3, "c")]
    many = [form("f", Throughput(cycles=0.5), *pairs), *OTHERS]
    assert lines(*many)[2:4] == ["f 0.50 3.00 ≤8.00", "other0 1.00"]
    assert "4.00 ±0.00 a -> op1" in lines(*many, show_pairs=True)


def test_one_line_hides_neither_a_doubt_nor_a_bound_nor_a_special_case():
    doubted = form("f", latency(1, "a"), latency(2, "b", stable=False), latency(3, "c"))
    bounded = form("f", latency(3, "a"), latency(3.01, "b", kind=LatencyKind.AT_MOST))
    special = form("f", Throughput(cycles=1), Throughput(cycles=9, variant="slow values"))
    assert list(map(line_among_many, (doubted, bounded, special))) == [
        "f * 1.00 ? 3.00 ?",
        "f ≤3.00",
        "f * 1.00",
    ]


def test_a_form_with_no_usual_case_gets_a_line_for_each_case():
    cases = [Throughput(cycles=7, variant="fast values"), Throughput(cycles=12, variant="slow values")]
    printed = lines(form("div", *cases, latency(18, variant="slow values")), *OTHERS)
    assert printed[2:4] == ["div (fast values) 7.00", "div (slow values) 12.00 18.00"]


def test_where_not_all_columns_fit_the_legend_says_how_to_get_the_ports():
    ports = (PortUse(1, tuple("abcd")), PortUse(2, tuple("efgh")), PortUse(1, tuple("ijk")))
    wide = form("vaeskeygenassist xmm, mem128, imm8", Throughput(cycles=1), latency(4), ports=ports)
    assert line_among_many(wide).endswith("imm8 1.00 4.00")
    assert "--pairs prints every figure and the ports." in " ".join(lines(wide, *OTHERS))
    assert lines(wide, *OTHERS, for_ports=True)[2].endswith("1.00 1*a/b/c/d + 2*e/f/g/h + 1*i/j/k")
