"""What the probes make of their times, and which probes a name means."""

import pytest

from opbench.bench.probe import forwarding, lab, pairs, table, window
from opbench.bench.probe.curves import Point
from opbench.results.records.run import Probed
from opbench.targets.errors import InputError


def test_a_knee_at_another_resources_limit_gives_no_number():
    registers = Probed(name="integer registers", value=217)
    loads = window.apart_from(Probed(name="loads in flight", value=215), [registers])
    assert (loads.value, loads.note) == (None, "at least 215: the integer registers ran out first")
    for own in (128, 350):
        assert window.apart_from(Probed(name="own", value=own), [registers]) == Probed(name="own", value=own)


def test_a_curve_of_guesses_gives_no_number():
    curve = [Point(x, 4, is_stable=x < 3) for x in range(8)]
    assert lab.probed("L1 TLB", 2269, "entries", False, None, curve).value is None
    assert lab.probed("L1 TLB", 96, "entries", False, None, curve[:5]).value == 96


def test_a_knee_is_unstable_while_the_other_limit_is_unknown():
    assert not window.apart_from(Probed(name="own", value=128), [Probed(name="reorder buffer")]).stable


@pytest.mark.parametrize(
    ("times", "slots"),
    [((390, 395, 680), 1), ((390, 675, 680), 2), ((390, 540, 680), None), ((680, 680, 690), None)],
)
def test_fusion_is_told_only_between_controls_that_differ(times, slots):
    assert pairs.slots("pair", *(Point(0, cycles) for cycles in times)).value == slots


def test_forwarding_is_judged_among_the_same_kinds_of_register():
    curves = {
        (8, 4): [Point(0, 0.5), Point(1, 7), Point(2, 9, False), Point(5, 14)],
        (16, 4): [Point(0, 11), Point(13, 17)],
        (8, 16): [Point(0, 19)],
    }
    assert [(x.name, x.value, x.outcomes) for x in forwarding.judged(curves)] == [
        ("forwarding 8 to 4", 0.5, ("renamed", "forwarded", "unknown", "failed")),
        ("forwarding 16 to 4", 11, ("forwarded", "failed")),
        ("forwarding 8 to 16", 19, ("failed",)),
    ]


def test_a_name_may_be_whole_short_or_some_words():
    assert table.named(["Store_Queue", "rob", "memory"]) == ["store queue", "reorder buffer", "memory"]
    assert table.named(["l2"]) == ["L2 size", "L2 latency", "L2 bandwidth", "L2 TLB"]


@pytest.mark.parametrize(("name", "hint"), [("stor que", "nearest are 'store queue'"), ("", "--list")])
def test_an_unknown_name_gets_a_hint(name, hint):
    with pytest.raises(InputError, match=hint):
        table.named([name])
