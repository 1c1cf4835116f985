import signal

from opbench.bench.engine.timer import LONG_STRETCH, NOISY, Timing
from opbench.bench.usercode.job import Trap, TrapError
from opbench.bench.usercode.visits import confirm


def timing(cycles, is_quiet=True, drift=None):
    return Timing(cycles, 0.0, 5, is_quiet, drift, b"")


def confirmed(first, again):
    found, doubt = confirm(first, again, 1, 0.02)
    return found.cycles, doubt


def test_a_time_that_a_warm_up_had_raised_is_put_right():
    assert confirmed(timing(0.7), lambda stretch: timing(0.5 if stretch == LONG_STRETCH else 0.7)) == (
        0.5,
        None,
    )


def test_a_time_that_does_not_come_again_is_unstable():
    later = iter([5.5, 6.0, 6.5, 7.0, 7.5, 8.0])
    doubt = confirmed(timing(5.0), lambda _: timing(next(later)))[1]
    assert doubt == "it read from 5.00 to 8.00 at different times"


def test_values_that_go_bad_only_in_longer_runs_do_not_count():
    assert confirmed(
        timing(3), lambda stretch: timing(3) if stretch == 1 else timing(9, drift="denormal")
    ) == (3, None)


def test_a_fault_in_a_longer_run_does_not_count():
    def again(stretch):
        if stretch > 1:
            raise TrapError(Trap(signal.SIGSEGV, 0, 0, 0, 0, 0, 0))
        return timing(3)

    assert confirmed(timing(3), again) == (3, None)


def test_a_busy_core_is_not_visited_again():
    assert confirmed(timing(2, is_quiet=False), None) == (2, NOISY)
