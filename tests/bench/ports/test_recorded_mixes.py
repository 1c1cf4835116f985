"""Searches for ports on the times that real CPUs gave."""

import json
from functools import cache

import pytest

from support.recorded_mixes import OWN, RecordedMachine


@cache
def searched(name):
    machine = RecordedMachine.load(OWN / name)
    return machine.data, *machine.search()


@pytest.mark.parametrize("name", sorted(path.name for path in OWN.iterdir()))
def test_a_recording_gives_the_ports_that_were_read_when_it_was_made(name):
    data, layout, found = searched(name)
    assert json.loads(layout.to_text()) == data["layout"]
    assert found == data["found"]
    assert (layout.unproven, layout.error < 0.08) == (0, True)


def sets_of(form):
    slots, text = searched("zen5.json.gz")[2][form]
    assert slots == 1
    return [set(use.removeprefix("1*").split("/")) for use in text.split(" + ")]


def test_zen5_has_the_units_that_its_makers_describe():
    (alus,), (multipliers,), (branches,) = map(
        sets_of, ("add reg64, reg64", "imul reg64, reg64", "jne rel32")
    )
    (loads,), (vectors,) = map(sets_of, ("mov reg64, mem64", "vpaddd zmm, zmm, zmm"))
    assert [len(x) for x in (alus, multipliers, branches, loads, vectors)] == [6, 3, 3, 4, 4]
    assert multipliers | branches <= alus
    assert not loads & alus
    data, stores = sets_of("mov mem64, reg64")
    assert (data, len(stores), stores <= loads) == (alus, 2, True)
    assert sets_of("add mem64, reg64") == [alus, stores]
