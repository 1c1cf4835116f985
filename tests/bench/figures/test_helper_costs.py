import pytest

from opbench.bench.engine.program import Doubt, Timing
from opbench.bench.figures.experiments import Probe
from opbench.bench.figures.timings import Cost, HelperCosts
from opbench.snippets.compiled import Helper
from opbench.snippets.probes import probe
from opbench.snippets.snippet import Action, Link
from opbench.snippets.subject import subjects
from opbench.targets import registry
from support.runs import needs_x86_model

WITHIN, ACROSS = Helper("within", False, False), Helper("across", True, False)


class TwoHelpers:
    def __init__(self, helper):
        self.probes = [Probe(helper, 2, "burst", "full")]


@pytest.mark.parametrize(
    ("helper", "timings", "cost"),
    [
        (WITHIN, {"burst": Timing(1.97)}, Cost(4, True)),
        (WITHIN, {"burst": Timing(0.2)}, Cost(0, True)),
        (WITHIN, {"burst": Timing(2.5)}, Cost(4, False)),
        (WITHIN, {"burst": Timing(2.0), "full": Timing(4.0)}, Cost(4, False)),
        (WITHIN, {"burst": Timing(3.0, doubt=Doubt.SPEEDS, also=(2.0,))}, Cost(4, False)),
        (WITHIN, {"burst": Timing(2.0, doubt=Doubt.NEIGHBOUR)}, Cost(4, True, Doubt.NEIGHBOUR)),
        (WITHIN, {}, Cost(0, False)),
        (ACROSS, {"burst": Timing(1.0)}, Cost(2, True)),
        (ACROSS, {"burst": Timing(3.0)}, Cost(2, False)),
    ],
)
def test_a_helpers_share_is_known_only_if_it_is_one_whole_number(helper, timings, cost):
    assert HelperCosts(timings).of(TwoHelpers(helper)) == cost


@needs_x86_model
def test_an_x87_tie_is_timed_alike_whichever_form_needs_it_first():
    """With both ends below the top, Zen 2 reads 3 cycles for 1, and bounds fall below the latency."""
    x86 = registry.load("x86-64")
    subject, stack = subjects(x86.idioms, x86.form("fscale"))[0], x86.registers
    links = [Link(Action.TIE, stack["st1"], stack[source], ()) for source in ("st0", "st2")]
    from_the_top, from_below = (probe(subject, link).code for link in links)
    assert from_below == from_the_top
