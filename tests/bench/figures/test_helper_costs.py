from types import SimpleNamespace

import pytest

from opbench.bench.engine.program import Doubt, Timing
from opbench.bench.engine.tasks import Tasks
from opbench.bench.figures.helper_costs import Cost, HelperCosts
from opbench.snippets.compiled import Helper, ProbeCode

TIE, DELAY = Helper("tie", False, True), Helper("delay", False, False)


@pytest.mark.parametrize(
    ("delay", "cost"),
    [
        (Timing(2.0), Cost(3, False)),
        (Timing(2.1), Cost(3, False)),
        (Timing(2.19, doubt=Doubt.NEIGHBOUR), Cost(3, False, Doubt.NEIGHBOUR)),
    ],
)
def test_a_ties_cost_does_not_hang_on_a_fraction_in_its_delay(delay, cost):
    """The times are those of `fcmovb` and of two `fchs` on Zen 3."""
    times = {(TIE, 0): Timing(3.95), (TIE, 4): Timing(11.67), (DELAY, 0): delay}
    timer = SimpleNamespace(tasks=Tasks(make_progress=None), time=lambda code, _: times[code])
    assert HelperCosts(timer).total([(TIE, 1)], lambda *probe: ProbeCode(probe, DELAY)) == cost
