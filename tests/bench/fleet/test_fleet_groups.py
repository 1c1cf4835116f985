"""Which workers share a run, and what the run says of them."""

from dataclasses import replace

import pytest
from msgspec import structs

from opbench.bench.fleet.group import Group, likeness, shared_host
from opbench.bench.fleet.messages import Profile
from opbench.results.records.run import FormResult, Host, Run, Status
from opbench.results.store.store import Store

HOST = Host(target="x86-64", cpu="Some CPU", core="zen3", clock="calibrated", name="ash", microcode="0x1")
PROFILE = Profile(Run(host=HOST), model="25 1", features=frozenset({"avx2"}), boot="1", forms=tuple("abcde"))


def on(**changes):
    return replace(PROFILE, header=Run(host=structs.replace(HOST, **changes)))


def test_name_and_kernel_do_not_part_a_group():
    assert likeness(replace(on(name="birch", kernel="6.1"), boot="2")) == likeness(PROFILE)


@pytest.mark.parametrize(
    "other",
    [
        on(microcode="0x2"),
        on(cpu="Another CPU"),
        on(emulated=True),
        on(clock="counter"),
        replace(PROFILE, model="25 1 atom"),
        replace(PROFILE, features=frozenset()),
    ],
)
def test_workers_that_may_time_differently_are_kept_apart(other):
    assert likeness(other) != likeness(PROFILE)


def test_shared_run_lists_what_its_machines_differ_in():
    ash = structs.replace(HOST, kernel="6.1", smt="on", details={"family": "25", "cpu_count": "2"})
    birch = structs.replace(HOST, kernel="6.8", smt="on", details={"family": "25", "cpu_count": "8"})
    host = shared_host({"birch": birch, "ash": ash})
    assert (host.name, host.kernel, host.smt, host.hypervisor) == ("ash, birch", "6.1 | 6.8", "on", None)
    assert host.details == {"family": "25", "cpu_count": "2 | 8"}


def test_only_the_unmeasured_forms_of_a_lost_share_are_dealt_again():
    with Store() as store:
        group = Group(store, PROFILE, "a title")
        assert group.deal(2) == [["a", "c", "e"], ["b", "d"]]
        group.add([FormResult(form="c", status=Status.SKIPPED)], "ash", HOST)
        group.take_back(["a", "c", "e"])
        assert group.deal(3) == [["a"], ["e"]]
        group.finish()
        assert store.load(group.id).partial
