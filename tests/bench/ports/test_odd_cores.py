"""A made-up core with Zen 5's oddities, and layouts that must fail their proof."""

import pytest

from opbench.bench.ports import counting, discovery
from opbench.bench.ports.classes import Candidate
from opbench.bench.ports.counting import UopCounter
from opbench.bench.ports.discovery import proven_layout
from opbench.bench.ports.gauge import Gauge
from opbench.bench.ports.layout import Layout
from opbench.bench.ports.proof import prove
from support.found_ports import find, findings_of, renamed, uops_found
from support.simulated_cpu import SimulatedCpu

BLOCKERS = {"plain": ["012345"], "shift": ["345"], "mul": ["012"], "vec": ["6789"], "fma": ["67"]}
BLOCKERS |= {"load": ["ABCD"], "load vec": ["AB"], "store": ["CD", "012345"], "to integer": ["EF", "012345"]}
BLOCKERS |= {"store vec": ["CD", "EF"]}
OTHERS = {"add mem": ["012345", "ABCD"], "fma mem zmm": ["67", "AB"], "add zmm": ["6789"], "branch": ["345"]}


class LikeZen5(SimulatedCpu):
    def __init__(self, seed=0):
        forms = BLOCKERS | OTHERS
        super().__init__(8, forms, seed, slots=dict.fromkeys(forms, 1), noise=0.004)

    def time(self, mix, careful):
        copies = dict(mix.parts)
        cycles, others = super().time(mix, careful), copies.keys() - {"nop"}
        if "nop" in copies and others:  # Among short NOPs, the front end reaches only 6.8 a cycle.
            cycles = max(cycles, mix.instructions / 6.8)
        if others == {"load", "plain"}:  # Near the width, a mix is slower than either limit.
            cycles = max(cycles, mix.instructions / 6.7)
        if "mul" in copies and "plain" in copies:  # A product takes the result bus from a plain form.
            cycles = max(
                cycles, (copies["mul"] + copies["plain"] + min(copies["mul"], copies["plain"] / 5)) / 6
            )
        return cycles


@pytest.mark.parametrize("seed", range(3))
def test_a_core_like_zen5_gets_its_true_ports(seed):
    gauge = Gauge(cpu := LikeZen5(seed))
    layout = proven_layout(gauge, [Candidate(name, shape=name) for name in BLOCKERS])
    own = renamed(cpu, layout)
    findings = dict(findings_of(UopCounter(gauge, layout), BLOCKERS | OTHERS))
    assert {name: x.reason or uops_found(own, x) for name, x in findings.items()} == {
        name: sorted(uops) for name, uops in (BLOCKERS | OTHERS).items()
    }
    assert {finding.slots for finding in findings.values()} == {1}
    assert (layout.unproven, layout.error < 0.03) == (0, True)


FORMS = {"plain": ["0123"], "mul": ["1"], "fma": ["45"], "add": ["67"], "load": ["89"]}
RIGHT = Layout(7, {0xF: ("plain",), 0x1: ("mul",), 0x30: ("fma",), 0xC0: ("add",), 0x300: ("load",)})
OVERLAPPING = Layout(7, {0xF: ("plain",), 0x1: ("mul",), 0x30: ("fma",), 0x60: ("add",), 0x300: ("load",)})
WITHOUT_LOADS = Layout(7, {ports: forms for ports, forms in RIGHT.blockers.items() if ports < 0x100})


def test_a_right_layout_predicts_random_mixes():
    proof = prove(Gauge(SimulatedCpu(7, FORMS, noise=0.004)), RIGHT, list(FORMS))
    assert (proof.faults, proof.layout.unproven, proof.layout.error < 0.01) == (0, 0, True)


@pytest.mark.parametrize("first", [OVERLAPPING, WITHOUT_LOADS])
def test_a_layout_that_fails_is_searched_again(monkeypatch, first):
    layouts = iter([first, RIGHT])
    monkeypatch.setattr(discovery, "discover", lambda *_: next(layouts))
    assert proven_layout(Gauge(SimulatedCpu(7, FORMS, noise=0.004)), list(map(Candidate, FORMS))) == RIGHT


def test_a_part_that_fails_twice_gives_its_forms_no_ports_and_the_others_theirs(monkeypatch):
    monkeypatch.setattr(discovery, "discover", lambda *_: OVERLAPPING)
    gauge = Gauge(SimulatedCpu(7, FORMS, noise=0.004))
    counter = UopCounter(gauge, proven_layout(gauge, list(map(Candidate, FORMS))))
    assert find(counter, "fma")[1:3] == (None, counting.UNPROVEN)
    assert find(counter, "mul").uops == {0x1: 1}


def test_a_load_whose_ports_were_missed_is_not_said_to_need_none():
    cpu = SimulatedCpu(7, FORMS | {"load narrow": ["A"]}, noise=0.004)
    layout = Layout(7, {**WITHOUT_LOADS.blockers, 0x100: ("load narrow",)})
    assert find(UopCounter(Gauge(cpu), layout), "load").uops is None
