from types import SimpleNamespace

import pytest

from opbench.bench.engine.program import Doubt, Timing
from opbench.bench.engine.tasks import Tasks
from opbench.bench.figures.helper_costs import Cost, HelperCosts
from opbench.snippets.compiled import Helper, ProbeCode
from opbench.snippets.probes import probe
from opbench.snippets.snippet import Action, Link
from opbench.snippets.subject import subjects
from opbench.targets import registry
from support.runs import needs_x86_model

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


@needs_x86_model
def test_an_x87_tie_is_timed_alike_whichever_form_needs_it_first():
    """With both ends below the top, Zen 2 reads 3 cycles for 1, and bounds fall below the latency."""
    x86 = registry.load("x86-64")
    subject, stack = subjects(x86.idioms, x86.form("fscale"))[0], x86.registers
    links = [Link(Action.TIE, stack["st1"], stack[source], ()) for source in ("st0", "st2")]
    from_the_top, from_below = (probe(subject, link, delays=4).code for link in links)
    assert from_below == from_the_top
