"""What counts for and against a gate's coverage."""

import random

import pytest
from msgspec.structs import replace

from opbench.results.analysis.comparison import compare_sources
from opbench.results.analysis.gate import GateVerdict
from opbench.results.analysis.history import MAX_RUNS, timelines
from opbench.results.analysis.regressions import Rules, find_regressions, verdict_of
from opbench.results.analysis.sources import source_of
from opbench.results.records.run import LatencyKind, Origin, Status, Throughput
from opbench.results.reports import regressions_report
from support.gate_cases import AES, CASES, NAMES, REGRESSED, failed, good, night, noisy, timed
from support.runs import form, latency

PASS, REGRESSION, INCONCLUSIVE = GateVerdict


def gate(before, after, least=1.0):
    return compare_sources(source_of(before), source_of(after), 0.05, least).gate


def findings(runs, least=1.0, since=None):
    rules = Rules(min_coverage=least, since=since and source_of(since))
    return [find_regressions(one, rules) for one in timelines(map(source_of, runs))]


def verdict(runs, least=1.0, since=None):
    return verdict_of(findings(runs, least, since))


def test_a_sweep_that_was_narrowed_on_purpose_is_judged_on_what_it_asked_for():
    narrow = night(4, names=[AES], narrowed=True)
    assert (gate(night(0), narrow).verdict, gate(narrow, night(0)).verdict) == (PASS, PASS)
    assert verdict([*good(4), narrow]) is PASS


def test_a_narrow_run_does_not_clear_the_doubts_of_a_noisy_sweep():
    assert verdict([*good(4), noisy(4), night(5, names=[AES], narrowed=True)], 0.9) is INCONCLUSIVE


def test_a_baseline_that_lacks_most_figures_is_no_baseline():
    assert gate(night(0, names=[AES]), night(1), 0.9).verdict is INCONCLUSIVE


def test_forms_that_only_another_cpu_runs_are_no_loss_but_those_of_the_same_cpu_are():
    lacking = {"names": NAMES[2:]}, form(AES, status=Status.SKIPPED, reason="this CPU lacks aes")
    assert gate(night(0), night(1, lacking[1], **lacking[0], core="zen2")).verdict is PASS
    assert list(gate(night(0), night(1, lacking[1], **lacking[0])).coverage.missing) == NAMES[:2]


def test_an_upper_bound_counts_against_a_sweep_but_not_against_a_model():
    bounded = night(1, form(AES, latency(9.0, kind=LatencyKind.AT_MOST), Throughput(cycles=1.0)), names=[])
    exact = night(0, form(AES, latency(3.0), Throughput(cycles=1.0)), names=[])
    assert gate(replace(exact, origin=Origin.MODEL), bounded).verdict is PASS
    assert gate(exact, bounded).verdict is INCONCLUSIVE


def test_a_tables_one_figure_is_not_missing_from_a_sweep_that_has_only_its_cases():
    ours = night(1, form(AES, latency(3.0), Throughput(cycles=1.0, variant="slow values")), names=[])
    table = night(0, form(AES, latency(3.0), Throughput(cycles=1.0)), names=[])
    assert gate(replace(table, origin=Origin.REFERENCE), ours).verdict is PASS


@pytest.mark.parametrize(
    "variant", ["same register", "immediate 0", "taken, immediate -1", "false dependency"]
)
def test_a_variant_that_only_some_sweeps_record_is_not_missed(variant):
    special = replace(timed(AES), latency=(*timed(AES).latency, latency(1.0, variant=variant)))
    assert (gate(night(0, special), night(1)).verdict, gate(night(0), night(1, special)).verdict) == (
        PASS,
    ) * 2
    assert verdict([night(0, special), night(1), night(2, special), night(3)]) is PASS


def test_an_emulator_neither_passes_nor_regresses():
    assert gate(night(0, emulated=True), night(1, timed(AES, 2), emulated=True)).verdict is INCONCLUSIVE


def test_an_edited_copy_of_a_run_is_another_run():
    before, after = (replace(one, id="bcdfghjk") for one in (night(0), night(0, timed(AES, 2))))
    assert gate(before, after).verdict is REGRESSION


def test_a_form_that_always_failed_or_works_again_is_no_regression():
    assert verdict([night(day, failed(AES)) for day in range(4)]) is PASS
    assert verdict([*good(3), night(3, failed(AES)), night(4)]) is PASS


def test_a_failure_stands_until_it_is_accepted():
    runs = [*good(4), night(4, failed(AES)), night(5, names=NAMES[1:]), night(6, failed(AES))]
    assert (verdict(runs[:6]), verdict(runs, since=runs[3])) == (REGRESSION, REGRESSION)
    (accepted,) = findings(runs, since=runs[4])
    assert (accepted.gate.verdict, accepted.accepted) == (PASS, {AES})


def test_since_accepts_figures_that_are_gone_but_not_a_stopped_or_noisy_sweep():
    for newest, expected in [
        (night(4, names=[AES]), PASS),
        (night(4, names=[AES], partial=True), INCONCLUSIVE),
        (noisy(4), INCONCLUSIVE),
    ]:
        assert verdict([*good(4), newest], 0.5, since=newest) is expected


def test_a_regression_stands_when_its_figure_becomes_a_bound_unless_that_is_low_again():
    def bound(cycles):
        return night(5, form(AES, latency(cycles, "op1", kind=LatencyKind.AT_MOST)))

    def regressed(runs):
        return [change.figure for event in findings(runs)[0].events for change in event.changes]

    assert "latency op1 -> op1" in regressed([*REGRESSED, bound(7.0)])
    assert "latency op1 -> op1" not in regressed([*REGRESSED, bound(3.0)])


@pytest.mark.parametrize(
    "later", [noisy(5), night(5, names=NAMES[1:2], narrowed=True)], ids=["noisy", "narrow"]
)
def test_a_later_run_does_not_erase_an_unconfirmed_slowdown(later):
    runs = [*good(4), night(4, timed(AES, 2)), later]
    assert {change.form for change in findings(runs)[0].unconfirmed} == {AES}
    assert verdict([*runs, night(6, timed(AES, 2))]) is REGRESSION


def test_narrow_runs_do_not_push_a_regression_out_of_the_history():
    narrow = [night(5 + day, names=NAMES[1:2], narrowed=True) for day in range(MAX_RUNS)]
    assert verdict([*REGRESSED, *narrow]) is REGRESSION


def named(runs, names):
    return [replace(one, host=replace(one.host, name=name)) for one, name in zip(runs, names, strict=True)]


def test_runners_with_a_new_name_each_time_share_one_history():
    (cpu,) = findings(named(REGRESSED, "abcde"))
    assert (cpu.hosts, cpu.regressed_forms) == ((), {AES})


def test_a_regression_on_every_host_is_reported_once_for_each():
    runs = [night(day, timed(AES, 1 + (day >= 3)), name=name) for day in range(6) for name in "ab"]
    assert [len(one.events) for one in findings(runs)[0].with_hosts] == [0, 1, 1]


def test_hosts_that_all_got_slower_in_one_night_confirm_each_other():
    runs = [night(day, timed(AES, 1 + (day == 5)), name=name) for day in range(6) for name in "abc"]
    assert verdict(runs) is REGRESSION


def test_one_noisy_host_is_not_covered_by_the_others():
    runs = [*(night(day, name=name) for day in range(5) for name in "ab"), *named([noisy(5), night(6)], "ab")]
    assert verdict(runs) is INCONCLUSIVE
    assert "retire it" in regressions_report.to_text(findings(runs))
    assert verdict(runs, since=runs[-1]) is PASS


def test_the_doubts_of_a_host_that_was_replaced_lapse():
    assert verdict(named([*good(4), noisy(4), *map(night, range(5, 9))], "aaaaabbbb")) is PASS


def test_markdown_of_many_regressions_fits_a_pull_request_comment():
    names = [f"{'v' * 600}{number}" for number in range(12)]
    runs = [
        night(day, *(timed(name, 1 + (day > 1)) for name in names), names=[], core=f"core{core}")
        for core in range(15)
        for day in range(4)
    ]
    assert 50_000 < len(regressions_report.to_markdown(findings(runs))) < 65_536


def spoiled(run, chance, drop, noise):
    """The run with some figures made unstable, and with `drop`, some figures and forms taken out."""

    def figures(some):
        kept = (one for one in some if not (drop and noise.random() < chance))
        return tuple(replace(one, stable=one.stable and noise.random() >= chance) for one in kept)

    forms = (one for one in run.forms if not (drop and noise.random() < chance))
    return replace(
        run,
        forms=tuple(replace(x, latency=figures(x.latency), throughput=figures(x.throughput)) for x in forms),
    )


def is_intact(runs):
    """Whether each run still has some stable figure of AES that the others have too."""
    stable = (
        {x.source for one in run.forms if one.form == AES for x in one.latency if x.stable} for run in runs
    )
    return bool(set.intersection(*stable))


@pytest.mark.parametrize("seed", range(60))
def test_spoiling_figures_never_turns_a_failing_comparison_into_a_passing_one(seed):
    """Below a coverage of 100%, the one exception is the one allowed: hiding each slower figure itself."""
    noise = random.Random(seed)
    runs = [night(0), night(1, timed(AES, noise.choice([1, 2])))]
    # A figure that both runs have lost leaves no trace, so only one of them loses any.
    loser, has_failed = noise.randrange(2), dict.fromkeys((0.5, 0.9, 1.0), False)
    for _ in range(5):
        for least, failed_before in has_failed.items():
            found = gate(*runs, least).verdict
            assert not (failed_before and found is PASS)
            has_failed[least] = found is not PASS and (found is INCONCLUSIVE or least == 1.0)
            if is_intact(runs) and runs[1].forms[0].latency[0].cycles > 3:
                assert found is REGRESSION
        at = noise.randrange(2)
        runs[at] = spoiled(runs[at], noise.choice([0.01, 0.05, 0.3]), at == loser, noise)


@pytest.mark.parametrize("seed", range(30))
def test_spoiling_figures_never_turns_a_history_that_cannot_be_judged_into_a_passing_one(seed):
    noise = random.Random(seed)
    runs, least, has_failed = good(noise.randint(3, 6)), noise.choice([0.5, 0.9, 1.0]), False
    for _ in range(6):
        found = verdict(runs, least)
        assert not (has_failed and found is PASS)
        has_failed, at = found is not PASS, noise.randrange(len(runs))
        runs[at] = spoiled(runs[at], noise.choice([0.01, 0.05, 0.3]), at > 0, noise)


@pytest.mark.parametrize("seed", range(30))
def test_spoiling_the_runs_that_show_a_regression_never_passes_unless_the_coverage_allows(seed):
    noise = random.Random(seed)
    slow = [night(day, timed(AES, 2)) for day in range(4, 8)]
    worse = [spoiled(one, noise.choice([0.01, 0.3, 0.9]), True, noise) for one in slow]
    assert verdict([*good(4), *slow[:2], *worse[2:]], least=0.0) is REGRESSION
    hidden = [
        night(day, *spoiled(one, 0.7, True, noise).forms[:1], names=NAMES[1:])
        for day, one in enumerate(slow, 4)
    ]
    assert verdict([*good(4), *hidden], least=1.0) is not PASS


@pytest.mark.parametrize("name", ["slower, then failed", "one host of three"])
def test_a_regression_stands_through_a_noisy_or_empty_sweep(name):
    assert verdict([*CASES[name].runs, noisy(20), night(21, names=[])], least=0.0) is REGRESSION
