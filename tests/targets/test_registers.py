"""Aliasing, as properties of each host ISA's registers."""

import importlib.util

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from opbench.targets import registry
from opbench.targets.registers import RegisterClass, tracker, units_of

TARGETS = ["aarch64", "riscv64", "arm", *(["x86-64"] if importlib.util.find_spec("iced_x86") else [])]


def registers_of(name):
    return st.sampled_from(list(registry.load(name).registers.values()))


@pytest.mark.parametrize("name", TARGETS)
@seed(1)
@settings(deadline=None, database=None)
@given(data=st.data())
def test_a_register_aliases_its_root_and_all_that_it_aliases_does_too(name, data):
    everything = registry.load(name).registers
    register = data.draw(registers_of(name).filter(lambda register: register.units))
    root = everything[register.root]
    assert register.aliases(register)
    assert register.units & ~root.units == 0
    assert all(root.aliases(other) for other in everything.values() if other.aliases(register))


@pytest.mark.parametrize("name", TARGETS)
@seed(2)
@settings(deadline=None, database=None)
@given(data=st.data())
def test_a_tracker_touches_what_its_unreserved_registers_alias(name, data):
    some = st.lists(registers_of(name), min_size=1, max_size=12, unique=True)
    members, reserved, others = data.draw(some), data.draw(some), data.draw(some)
    reserved += members[:1]
    tracked = tracker(RegisterClass("some", tuple(members)), units_of(reserved))
    free = [x for x in members if not any(x.aliases(taken) for taken in reserved)]
    assert list(tracked.sources) == free
    for other in (*others, *members):
        touches = any(other.aliases(x) for x in free)
        assert tracked.may_touch(other) == tracked.overlaps(tracker(other)) == touches
