import random

import pytest
from msgspec.structs import replace

from opbench.results.analysis.comparison import Verdict, compare
from opbench.results.analysis.levels import levels
from opbench.results.records.run import LatencyKind, Origin, Status, Throughput
from opbench.targets.errors import InputError
from support.runs import HOST, form, latency, run

BOUND = {"kind": LatencyKind.AT_MOST}
INDEPENDENT = latency(None, kind=LatencyKind.INDEPENDENT)


def verdicts(before, after, origin=Origin.MEASURED, threshold=0.05):
    found = compare(run(form("f", *before), origin=origin), run(form("f", *after)), threshold).verdicts
    return [verdict for verdict, count in found.items() for _ in range(count)]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (latency(3.0), latency(4.0), Verdict.SLOWER),
        (latency(4.0), latency(3.0), Verdict.FASTER),
        (latency(100.0), latency(104.0), Verdict.SAME),
        (latency(1.0), latency(1.2), Verdict.SAME),
        (latency(1.0), latency(1.25), Verdict.SLOWER),
        (Throughput(cycles=0.17, spread=0.01), Throughput(cycles=0.21, spread=0.01), Verdict.SLOWER),
        (Throughput(cycles=0.25), Throughput(cycles=0.28), Verdict.SAME),
        (Throughput(cycles=0.25), Throughput(cycles=0.33), Verdict.SLOWER),
        (latency(3.0, spread=0.6), latency(4.0, spread=0.5), Verdict.SAME),
        (latency(3.0), latency(30.0, stable=False), Verdict.UNSTABLE),
        (latency(3.0, stable=False), latency(30.0), Verdict.UNSTABLE),
        (latency(3.0, also=(4.02,)), latency(4.0), Verdict.UNSTABLE),
        (latency(3.0), latency(4.0, also=(3.0,)), Verdict.UNSTABLE),
        (latency(3.0, also=(3.5,)), latency(4.0, also=(4.5,)), Verdict.SLOWER),
        (INDEPENDENT, latency(3.0), Verdict.SLOWER),
        (INDEPENDENT, latency(0.2), Verdict.SAME),
        (INDEPENDENT, INDEPENDENT, Verdict.SAME),
        (latency(None), latency(3.0), Verdict.UNDECIDED),
        (latency(3.0, **BOUND), latency(4.0, **BOUND), Verdict.SLOWER),
        (latency(3.0), latency(4.0, **BOUND), Verdict.UNDECIDED),
        (latency(3.0, **BOUND), latency(4.0), Verdict.SLOWER),
        (Throughput(cycles=0.5), Throughput(cycles=1.0, breaker=True), Verdict.UNDECIDED),
    ],
)
def test_what_counts_as_a_difference(before, after, expected):
    assert verdicts([before], [after]) == [expected]


def test_the_threshold_can_be_raised():
    assert verdicts([latency(3.0)], [latency(4.0)], threshold=0.5) == [Verdict.SAME]


def test_another_speed_does_not_excuse_a_model():
    assert verdicts([latency(4.0)], [latency(3.0, also=(4.0,))], Origin.MODEL) == [Verdict.FASTER]


def test_upper_bounds_from_two_tools_decide_nothing():
    assert verdicts([latency(3.0, **BOUND)], [latency(9.0, **BOUND)], Origin.REFERENCE) == [Verdict.UNDECIDED]


def test_figures_are_matched_by_pair_and_variant():
    figures = [latency(1.0, "op1"), latency(5.0), latency(40.0, variant="slow values")]
    assert verdicts(figures, figures[::-1]) == [Verdict.SAME] * 3


@pytest.mark.parametrize(
    ("variant", "cycles", "expected"),
    [
        ("lowest", 3.0, Verdict.SAME),
        ("lowest", 0.0, Verdict.SAME),
        ("lowest", 4.0, Verdict.FASTER),
        ("highest", 4.0, Verdict.SAME),
        ("highest", 3.0, Verdict.SLOWER),
        (None, 3.0, Verdict.SAME),
        (None, 4.0, Verdict.SAME),
        (None, 7.0, Verdict.FASTER),
    ],
)
def test_a_latency_with_no_pair_meets_the_matching_end_of_ours(variant, cycles, expected):
    ours = [latency(3.0), latency(4.0, "op1"), replace(INDEPENDENT, variant="same register")]
    assert verdicts([latency(cycles, "any", "any", variant=variant)], ours, Origin.REFERENCE) == [expected]


def noisy_sweep(seed):
    noise = random.Random(seed)
    true = [(1 + n % 5, 0.25 * (1 + n % 4)) for n in range(1000)]
    return [
        form(f"f{n}", latency(lat * noise.gauss(1, 0.004)), Throughput(cycles=rate * noise.gauss(1, 0.004)))
        for n, (lat, rate) in enumerate(true)
    ]


def test_ten_planted_cycles_are_found_in_noise_and_grouped():
    after = noisy_sweep(2)
    for n in range(10):
        after[n] = replace(after[n], latency=(latency(after[n].latency[0].cycles + 1),))
    groups = compare(run(*noisy_sweep(1)), run(*after)).groups
    assert [[member.form for member in group.members] for group in groups] == [
        [f"f{n}", f"f{n + 5}"] for n in range(5)
    ]


def test_a_level_is_not_cut_in_two_by_a_round_number():
    assert levels([2.97, 3.0, 3.0, 3.04, 0.25, 0.33]) == {
        2.97: 3.0,
        3.0: 3.0,
        3.04: 3.0,
        0.25: 0.25,
        0.33: 0.33,
    }


def test_new_and_missing_forms_come_with_the_reason():
    before = run(form("kept"), form("gone"), form("broke"))
    after = run(form("kept"), form("broke", status=Status.FAILED, reason="SIGILL"), form("added"))
    comparison = compare(before, after)
    assert comparison.new == {"added": "absent"}
    assert comparison.missing == {"gone": "absent", "broke": "failed: SIGILL"}


def test_what_differs_between_the_hosts_is_listed():
    before = run(host=replace(HOST, microcode="0x1", kernel="6.1"))
    after = run(host=replace(HOST, microcode="0x2", kernel="6.1", mitigations={"srso": "Safe RET"}))
    assert compare(before, after).host_changes == (
        ("microcode", "0x1", "0x2"),
        ("mitigations.srso", None, "Safe RET"),
    )
    assert compare(run(origin=Origin.REFERENCE), after).host_changes == ()


def test_having_ports_is_no_change_of_host():
    with_ports = run(settings={"port blockers": "{}", "ports found": "2025-03-01", "precision": "high"})
    assert compare(run(), with_ports).host_changes == (("settings.precision", None, "high"),)


def test_different_instruction_sets_are_refused():
    with pytest.raises(InputError, match=r"'x86-64' with one of 'aarch64'.*different instruction sets"):
        compare(run(), run(host=replace(HOST, target="aarch64")))


@pytest.mark.parametrize(
    ("theirs", "expected"),
    [
        (6.0, Verdict.FASTER),
        (2.5, Verdict.SAME),
        (4.0, Verdict.SAME),
        (3.0, Verdict.UNDECIDED),
        (1.0, Verdict.SLOWER),
    ],
)
def test_a_tables_one_figure_meets_the_nearest_case_of_a_divide(theirs, expected):
    ours = [Throughput(cycles=2.5, variant="fast values"), Throughput(cycles=4.0, variant="slow values")]
    ours += [latency(9.0, variant="slow values"), latency(1.0, variant="same register")]
    assert verdicts([Throughput(cycles=theirs)], ours, Origin.REFERENCE) == [expected]
    assert verdicts([latency(1.0)], ours, Origin.REFERENCE) == [Verdict.SLOWER]


@pytest.mark.parametrize(
    ("ours", "expected"),
    [
        ([latency(1.0)], [Verdict.FASTER, Verdict.UNDECIDED]),
        ([latency(3.0)], [Verdict.SAME, Verdict.UNDECIDED]),
        ([latency(3.0), replace(INDEPENDENT, variant="same register")], [Verdict.SAME] * 2),
    ],
)
def test_the_zero_that_begins_a_tables_range_is_not_held_against_a_latency(ours, expected):
    table = [latency(0.0, "any", "any", variant="lowest"), latency(3.0, "any", "any", variant="highest")]
    assert verdicts(table, ours, Origin.REFERENCE) == expected


def test_a_models_figure_of_one_case_does_not_meet_the_plain_one_too():
    ours = [latency(1.0), latency(100.0, variant="valid selector")]
    assert verdicts(ours[1:], ours, Origin.MODEL) == [Verdict.SAME]
