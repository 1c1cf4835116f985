"""The ports of 512-bit forms on made-up CPUs, some of which shut a port beside them."""

import pytest

from opbench.bench.ports.classes import Candidate
from opbench.bench.ports.counting import UopCounter
from opbench.bench.ports.discovery import discover
from opbench.bench.ports.gauge import Gauge
from opbench.bench.ports.widest import layouts
from support.found_ports import find, findings_of, renamed, uops_found
from support.simulated_cpu import SimulatedCpu


@pytest.mark.parametrize(("width", "shut"), [(6, "1"), (6, ""), (4, "1")])
def test_the_widest_forms_get_their_ports_whether_or_not_they_shut_one(width, shut):
    narrow = {"plain": ["0156"], "mul": ["1"], "and xmm": ["015"], "fma xmm": ["01"], "rcp xmm": ["0"]}
    narrow |= {"shuffle xmm": ["5"], "shift": ["06"]}
    widest = {"and zmm": ["05" if shut else "015"], "shuffle zmm": ["5"], "convert zmm": ["0", "5"]}
    cpu = SimulatedCpu(width, narrow | widest, shut=shut)
    gauge = Gauge(cpu)
    layout = discover(gauge, [Candidate(name, is_spare=name in widest) for name in narrow | widest])
    own = renamed(cpu, layout)
    if width == len(*narrow["plain"]):  # As on Skylake-SP, where no timing shows that set.
        del narrow["plain"]
    for forms, blockers in zip((narrow, widest), layouts(gauge, layout), strict=True):
        findings = findings_of(UopCounter(gauge, blockers), forms)
        assert {name: uops_found(own, finding) for name, finding in findings} == forms


@pytest.mark.parametrize(("slowed", "shut"), [("load mem", "1"), ("plain", "")])
def test_a_blocker_that_is_slow_beside_the_widest_forms_costs_no_form_its_uops(slowed, shut):
    class Slowed(SimulatedCpu):
        def mode(self, form):
            return None

        def time(self, mix, careful):
            copies = dict(mix.parts)
            is_sparse = any(map(self.is_widest, copies)) and copies.get(slowed, 0) >= 12
            return super().time(mix, careful) * (1.5 if is_sparse else 1)

    blockers = {"plain": ["0156"], "and xmm": ["015"], "fma xmm": ["01"], "rcp xmm": ["0"]}
    blockers |= {"load mem": ["23"], "shuffle zmm": ["5"]}
    blockers |= {"shuffle xmm": ["5"], "and zmm": ["05"]} if shut else {}
    forms = {"shuffle mem zmm": ["23", "5"], "rcp xmm": ["0"]} | ({} if shut else {"shuffle ymm": ["5"]})
    cpu = Slowed(6, blockers | forms, shut=shut, noise=0.002)
    gauge = Gauge(cpu)
    layout = discover(gauge, [Candidate(x, is_spare=bool(shut) and cpu.is_widest(x)) for x in blockers])
    own, counters = renamed(cpu, layout), [UopCounter(gauge, x) for x in layouts(gauge, layout)]
    assert {x: uops_found(own, find(counters[cpu.is_widest(x)], x)) for x in forms} == forms
