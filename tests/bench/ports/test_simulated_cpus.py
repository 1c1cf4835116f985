"""Finds the ports of made-up CPUs, whose layouts are known, from noisy timings alone."""

import math
import random

import pytest

from opbench.bench.ports import counting, discovery
from opbench.bench.ports.classes import Candidate, size_of
from opbench.bench.ports.counting import Pace, UopCounter
from opbench.bench.ports.discovery import discover, proven_layout, still_holds
from opbench.bench.ports.fit import UNEXPLAINED, Finding
from opbench.bench.ports.gauge import Blocker, Gauge, NoisyError
from opbench.bench.ports.layout import Layout, port_uses
from support.found_ports import find, findings_of, renamed, uops_found
from support.simulated_cpu import SimulatedCpu


def random_cpu(seed):
    """Up to eight sets of one to four ports, which overlap in any way. The front end is a little wider
    than all the ports together, or the union of some sets could not be seen.
    """
    chance = random.Random(seed)
    ports = "01234567"[: chance.randint(4, 8)]
    sets = sorted({"".join(sorted(chance.sample(ports, chance.randint(1, 4)))) for _ in range(8)})
    forms = {f"{ports} #{twin}": [ports] for ports in sets for twin in range(2)}
    forms |= {f"several #{n}": chance.choices(sets, k=chance.randint(2, 3)) for n in range(8)}
    return SimulatedCpu(len(ports) + 1, {"plain": [max(sets, key=len)], **forms}, seed)


def survey(cpu):
    gauge = Gauge(cpu)
    names = [name for name in cpu.forms if name != "nop"]
    names.sort(key=lambda name: len(cpu.forms[name]) > 1)
    layout = discover(gauge, [Candidate(name) for name in names])
    return layout, dict(findings_of(UopCounter(gauge, layout), names))


@pytest.mark.parametrize("seed", range(40))
def test_a_random_layout_is_recovered_up_to_the_names_of_its_ports(seed):
    cpu = random_cpu(seed)
    layout, findings = survey(cpu)
    own = renamed(cpu, layout)
    assert layout.width == cpu.width
    assert sorted(own.values()) == sorted({uop for uops in cpu.forms.values() for uop in uops})
    # Two mappings of three µops can time almost alike. Such a form must get none, and never the wrong one.
    undecided = [name for name, finding in findings.items() if finding.uops is None]
    assert all(len(cpu.forms[name]) == 3 and "equally well" in findings[name].reason for name in undecided)
    for name in findings.keys() - undecided:
        assert uops_found(own, findings[name]) == sorted(cpu.forms[name]), name
        assert findings[name].slots == len(cpu.forms[name])


NARROW = {"plain": ["0123"], "shift": ["12"], "mul": ["1"], "vec": ["4567"], "fma": ["45"], "load": ["89A"]}


def counter_for(forms, width=6, **options):
    cpu = SimulatedCpu(width, NARROW | forms, **options)
    gauge = Gauge(cpu)
    layout = discover(gauge, [Candidate(name) for name in NARROW])
    return UopCounter(gauge, layout), renamed(cpu, layout)


def test_a_front_end_narrower_than_two_sets_is_not_taken_for_ports_that_they_share():
    cpu = SimulatedCpu(6, NARROW)
    layout, _ = survey(cpu)
    assert layout.width == 6
    assert sorted(renamed(cpu, layout).values()) == ["0123", "1", "12", "45", "4567", "89A"]


def test_uops_on_sets_within_each_other_are_each_counted_once():
    counter, own = counter_for({"three": ["0123", "12", "1"]})
    assert uops_found(own, find(counter, "three")) == ["0123", "1", "12"]


def test_an_eliminated_move_takes_a_slot_and_no_port():
    counter, _ = counter_for({"move": []})
    assert find(counter, "move")[:3] == (1, {}, None)


def test_a_fused_load_takes_a_port_and_no_slot():
    counter, own = counter_for({"fma mem": ["45", "89A"]}, slots={"fma mem": 1})
    finding = find(counter, "fma mem")
    assert (finding.slots, uops_found(own, finding)) == (1, ["45", "89A"])


@pytest.mark.parametrize(("slots", "expected"), [(1, (1, 2)), (2, (2, 1))])
def test_two_cycles_on_a_set_are_one_held_port_unless_they_took_two_slots(slots, expected):
    counter, _ = counter_for({"wide": ["45", "45"]}, slots={"wide": slots})
    finding = find(counter, "wide")
    (use,) = port_uses(finding.uops, finding.held)
    assert (use.count, use.cycles) == expected


@pytest.mark.parametrize("cycles", [3, 8.5])
def test_a_unit_that_is_not_pipelined_has_the_ports_that_lead_to_it(cycles):
    counter, own = counter_for({"divide": ["45"]}, least_cycles={"divide": cycles}, noise=0.002)
    assert uops_found(own, find(counter, "divide", Pace(cycles))) == ["45"]


def test_the_cost_of_the_timing_loop_is_not_taken_for_an_issue_slot():
    class Looping(SimulatedCpu):
        def time(self, mix, careful):
            return 1.05 * super().time(mix, careful)

    forms = {"mul": ["1"], "divide": ["45"], "wide mul": ["1", "12"]}
    gauge = Gauge(Looping(6, NARROW | forms, least_cycles={"divide": 4.5}, noise=0.002))
    assert gauge.together([gauge.slot_stages(form) for form in forms]) == [1, 1, 2]


def test_nops_that_fall_short_of_the_width_hide_no_slot_among_other_fillers():
    class SlowNops(SimulatedCpu):
        def time(self, mix, careful):
            return super().time(mix, careful) * (1.06 if "nop" in dict(mix.parts) else 1)

    gauge = Gauge(SlowNops(6, NARROW | {"two": ["1", "45"]}, noise=0.002))
    assert find(UopCounter(gauge, discover(gauge, [Candidate(name) for name in NARROW])), "two").slots == 2


def test_a_form_of_one_register_file_that_slows_loads_gets_none_of_their_ports():
    class Throttled(SimulatedCpu):
        def time(self, mix, careful):
            return super().time(mix, careful) + ({"fma ymm", "load mem"} == dict(mix.parts).keys()) / 2

    forms = NARROW | {"load mem": ["BC"]}
    cpu = Throttled(6, forms | {"fma ymm": ["45"]}, noise=0.002)
    gauge = Gauge(cpu)
    layout = discover(gauge, [Candidate(name) for name in forms])
    assert uops_found(renamed(cpu, layout), find(UopCounter(gauge, layout), "fma ymm")) == ["45"]


@pytest.mark.parametrize("uops", [["45"], ["0123", "45"]])
def test_a_set_that_a_form_delays_gets_no_uop_and_hides_none(uops):
    class Borrowing(SimulatedCpu):
        def time(self, mix, careful):
            copies = dict(mix.parts)
            is_outnumbered = copies.get("borrows", math.inf) < copies.get("shift", 0)
            return super().time(mix, careful) + is_outnumbered * copies.get("borrows", 0) / 2

    cpu = Borrowing(6, NARROW | {"borrows": uops}, slots={"borrows": 1}, noise=0.002)
    gauge = Gauge(cpu)
    layout = discover(gauge, [Candidate(name) for name in NARROW])
    finding = find(UopCounter(gauge, layout), "borrows")
    assert uops_found(renamed(cpu, layout), finding) == uops


def test_a_form_is_not_given_ports_without_its_load_where_the_search_missed_those_of_loads():
    counter, own = counter_for({"fma mem": ["45", "89A"]}, slots={"fma mem": 1}, least_cycles={"load": 0.4})
    assert "89A" not in own.values()
    assert find(counter, "fma mem") == Finding(1, None, counting.NO_MEMORY_PORTS)
    assert uops_found(own, find(counter, "fma")) == ["45"]


def test_a_form_that_more_work_speeds_up_is_no_blocker():
    class Stale(SimulatedCpu):
        def time(self, mix, careful):
            return super().time(mix, careful) * (0.7 if {"cmov", "plain"} == dict(mix.parts).keys() else 1)

    cpu = Stale(6, NARROW | {"cmov": ["0123"]}, least_cycles={"cmov": 1}, noise=0.002)
    layout = discover(Gauge(cpu), [Candidate(name) for name in (*NARROW, "cmov")])
    assert sorted(form for forms in layout.blockers.values() for form in forms) == sorted(NARROW)


def test_a_form_that_is_a_little_slower_than_its_ports_gets_a_reason_and_none():
    counter, _ = counter_for({"odd": ["45"]}, least_cycles={"odd": 0.8}, noise=0)
    finding = find(counter, "odd", Pace(0.8))
    assert finding.uops is None
    assert "would take 0.50 cycles and not 0.80" in finding.reason


def test_a_uop_that_often_goes_to_a_busy_port_is_not_taken_for_one_that_must():
    class Careless(SimulatedCpu):
        def time(self, mix, careful):
            copies = dict(mix.parts)
            is_outnumbered = copies.get("add mem") == 1 and copies.get("shuffle", 0) > 3
            return super().time(mix, careful) + is_outnumbered * 0.75 / 3

    forms = {"shuffle": ["456"], "load mem": ["89"]}
    cpu = Careless(6, NARROW | forms | {"add mem": ["4567", "89"]}, slots={"add mem": 1}, noise=0.002)
    gauge = Gauge(cpu)
    layout = discover(gauge, [Candidate(name) for name in [*NARROW, *forms]])
    assert uops_found(renamed(cpu, layout), find(UopCounter(gauge, layout), "add mem")) == ["4567", "89"]


@pytest.mark.parametrize("name", ["shuffle", "shuffle mm"])
def test_a_set_that_only_one_mmx_form_shows_costs_no_other_form_its_ports(name):
    class Quirky(SimulatedCpu):
        def time(self, mix, careful):
            copies = dict(mix.parts)
            return super().time(mix, careful) + (copies.get(name) == 1 and "average mm" in copies) * 2 / 3

    forms = {"average mm": ["457"], "spread": ["456"]}
    cpu = Quirky(6, NARROW | forms | {name: ["456"]}, noise=0.002)
    gauge = Gauge(cpu)
    layout = discover(gauge, [Candidate(name) for name in [*NARROW, *forms]])
    assert uops_found(renamed(cpu, layout), find(UopCounter(gauge, layout), name)) == ["456"]


def test_a_form_with_more_uops_than_its_slots_can_hold_is_not_given_fewer():
    forms = NARROW | {"far": ["CD"]}
    gauge = Gauge(SimulatedCpu(6, forms | {"odd": ["1", "45", "CD"]}, slots={"odd": 1}))
    counter = UopCounter(gauge, discover(gauge, [Candidate(name) for name in forms]))
    assert find(counter, "odd") == Finding(1, None, UNEXPLAINED)


def test_ports_that_no_blocker_has_are_not_guessed_at():
    counter, _ = counter_for({"odd": ["B", "0123"]})
    assert find(counter, "odd").uops is None


@pytest.mark.parametrize(
    ("form", "reason"),
    [("slow", counting.TOO_SLOW), ("microcoded", counting.HOLDS_THE_FRONT_END), ("faulty", "SIGILL")],
)
def test_a_form_that_cannot_be_counted_says_why(form, reason):
    forms = {"slow": ["1"], "microcoded": ["1"]}
    counter, _ = counter_for(forms, least_cycles={"slow": 20}, slots={"microcoded": 12})
    assert find(counter, form)[1:3] == (None, reason)


def test_a_set_as_wide_as_the_front_end_is_not_taken_for_no_port():
    _, findings = survey(SimulatedCpu(4, {"plain": ["0123"], "mul": ["1"]}))
    assert findings["plain"][1:3] == (None, counting.AT_THE_WIDTH)
    assert list(findings["mul"].uops.values()) == [1]


def test_a_hidden_uop_that_shares_a_slot_with_a_load_is_not_taken_for_none():
    forms = {"plain": ["0123"], "load mem": ["45"], "add mem": ["0123", "45"]}
    _, findings = survey(SimulatedCpu(4, forms, slots={"add mem": 1}))
    assert findings["add mem"][1:3] == (None, counting.AT_THE_WIDTH)
    assert list(findings["load mem"].uops.values()) == [1]


def test_a_form_that_outruns_two_ports_is_no_blocker_of_two():
    cpu = SimulatedCpu(6, NARROW | {"odd": ["123"]}, least_cycles={"odd": 1 / 2.08}, noise=0.002)
    gauge = Gauge(cpu)
    assert [size_of(gauge, form) for form in ("shift", "odd")] == [2, None]


def test_a_port_that_only_one_blocker_of_a_set_also_needs_is_not_counted():
    forms = {"store": ["8"], "to integer": ["8", "12", "12"], "two shifts": ["12", "12"]}
    cpu = SimulatedCpu(6, NARROW | forms, slots={"to integer": 1})
    gauge = Gauge(cpu)
    layout = discover(gauge, [Candidate(name) for name in [*NARROW, "store"]])
    own = renamed(cpu, layout)
    layout.blockers[next(ports for ports in own if own[ports] == "8")] = ("to integer", "store")
    assert uops_found(own, find(UopCounter(gauge, layout), "two shifts")) == ["12", "12"]


class Clumsy(SimulatedCpu):
    """Sends a "wide mul" to the port that it shares with "fma", wherever there are more of those."""

    def time(self, mix, careful):
        copies = dict(mix.parts)
        if 0 < copies.get("wide mul", 0) < copies.get("fma", 0):
            mix = mix._replace(parts=(("fma", sum(copies.values())),))
        return super().time(mix, careful)


def test_an_even_mix_tells_a_forms_own_set_from_one_that_it_overlaps():
    forms = NARROW | {"vec mul": ["56"], "wide mul": ["56"]}
    cpu = Clumsy(6, forms, noise=0.002)
    gauge = Gauge(cpu)
    layout = discover(gauge, [Candidate(name) for name in [*NARROW, "vec mul"]])
    assert uops_found(renamed(cpu, layout), find(UopCounter(gauge, layout), "wide mul")) == ["56"]


@pytest.mark.parametrize("loads", [[], ["89A", "89A"]])
def test_a_held_port_that_is_badly_picked_is_no_second_uop(loads):
    name = "wide mem" if loads else "wide"

    class Picky(SimulatedCpu):
        def time(self, mix, careful):
            is_among_fmas = dict(mix.parts).get("fma", 0) > dict(mix.parts).get(name, math.inf)
            parts = tuple(("picked" if x == name and is_among_fmas else x, n) for x, n in mix.parts)
            return super().time(mix._replace(parts=parts), careful)

    forms = {name: ["4567", "4567", *loads], "picked": ["45", "4567", *loads]}
    gauge = Gauge(cpu := Picky(6, NARROW | forms, slots=dict.fromkeys(forms, 1), noise=0.002))
    layout = discover(gauge, [Candidate(name) for name in NARROW])
    assert uops_found(renamed(cpu, layout), find(UopCounter(gauge, layout), name)) == ["4567", "4567", *loads]


def test_a_set_that_rests_on_one_form_does_not_hide_the_sets_within_it():
    gauge = Gauge(SimulatedCpu(6, NARROW | {"max": ["45"], "odd mm": ["CDE"]}, noise=0.002))
    layout = Layout(6, {0b1111: ("vec",), 0b0111: ("odd mm",), 0b0011: ("fma",)})
    assert find(UopCounter(gauge, layout), "max").uops == {0b0011: 1}


def test_a_layout_holds_only_on_the_cpu_that_it_was_found_on():
    layout, _ = survey(SimulatedCpu(6, NARROW))
    assert still_holds(Gauge(SimulatedCpu(6, NARROW, seed=1)), layout)
    assert not still_holds(Gauge(SimulatedCpu(8, NARROW)), layout)
    assert not still_holds(Gauge(SimulatedCpu(6, NARROW | {"shift": ["123"]})), layout)


def test_an_eliminated_move_that_is_slower_than_the_front_end_is_no_set_of_ports():
    cpu = SimulatedCpu(8, NARROW | {"move": []}, least_cycles={"move": 1 / 7})
    assert sorted(renamed(cpu, survey(cpu)[0]).values()) == ["0123", "1", "12", "45", "4567", "89A"]


def test_a_layout_that_has_one_set_twice_is_refused(monkeypatch):
    gauge = Gauge(SimulatedCpu(6, NARROW | {"twin": ["0123"]}))
    assert not still_holds(gauge, Layout(6, {0x0F: ("plain",), 0xF0: ("twin",)}))
    monkeypatch.setattr(discovery, "find_classes", lambda *_: [(Blocker(x, 4),) for x in ("plain", "twin")])
    monkeypatch.setattr(discovery, "place", lambda *_: [0x0F, 0xF0])
    with pytest.raises(NoisyError, match="contradict"):
        proven_layout(gauge, [])


def test_a_front_end_that_is_shared_with_a_neighbour_is_refused():
    with pytest.raises(NoisyError, match="whole number"):
        Gauge(SimulatedCpu(3.5, NARROW))
