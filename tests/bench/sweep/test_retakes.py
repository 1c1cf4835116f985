from opbench.bench.figures.infer import UNSEARCHED
from opbench.bench.sweep.retakes import merged
from opbench.results.records.run import FormResult, Status, Throughput


def result(*figures, **fields):
    return FormResult(form="add", throughput=figures, **fields)


def rate(cycles, **fields):
    return Throughput(cycles=cycles, **fields)


def test_a_stable_figure_stands_against_an_unstable_one_and_one_that_agrees():
    assert merged(result(rate(1.0)), result(rate(0.5, stable=False))) == result(rate(1.0))
    assert merged(result(rate(1.0)), result(rate(0.99))) == result(rate(1.0))
    assert merged(result(rate(0.5, stable=False)), result(rate(1.0))) == result(rate(1.0))


def test_stable_figures_that_differ_are_two_speeds_whichever_came_first():
    fast, slow = result(rate(0.5)), result(rate(0.59))
    assert merged(fast, slow) == merged(slow, fast) == result(rate(0.5, also=(0.59,)))


def test_a_quiet_look_at_several_speeds_is_not_dropped_for_a_slower_stable_one():
    several = rate(0.5, stable=False, note="it ran at several speeds, from 0.50 to 0.55", also=(0.55,))
    (figure,) = merged(result(several), result(rate(0.6))).throughput
    assert (figure.cycles, figure.stable, figure.also) == (0.5, False, (0.55, 0.6))


def test_the_variants_are_those_of_a_look_that_was_not_disturbed():
    whole = result(rate(1.0), rate(2.0, variant="immediate 0"), traits=("zero idiom",))
    disturbed = result(rate(1.0, stable=False), gaps=(UNSEARCHED,))
    assert merged(whole, disturbed) == merged(disturbed, whole) == whole


def test_a_retake_that_fails_loses_nothing():
    assert merged(result(rate(1.0)), result(status=Status.FAILED, reason="SIGILL")) == result(rate(1.0))
