"""`opbench probe` on this host, whatever its core and its neighbours."""

import pytest
from msgspec.structs import replace

from opbench.bench import api
from opbench.bench.probe import stored, survey, table
from opbench.results.records.run import PROBES_ONLY, Probed
from opbench.results.store.store import Store
from support.commands import called
from support.runs import form, latency, run


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(survey, "_GROUP_SECONDS", 0.2)
    monkeypatch.setattr(survey, "_APART", 0)


def test_every_probe_runs_and_is_stored(capsys):
    done = called(capsys, "probe", "--json")
    values = {value["name"]: value for value in done.json["structure"]}
    assert done.status == 0
    assert {x.partition(" ")[0] for probe in table.PROBES for x in probe.names} == {
        x.split()[0] for x in values
    }
    assert not [x for x in values.values() if "its code failed" in (x["note"] or "")]
    assert all(x["note"] for x in values.values() if x["value"] is None or not x["stable"])
    chase = values["L1D latency"]["curve"]
    assert chase[-1][1] > 3 * min(cycles for _, cycles in chase) > 0
    assert values["memory latency"]["shared"] and not values["memory latency"]["stable"]
    assert called(capsys, "show", "latest", "--json").json["structure"] == done.json["structure"]


def test_a_named_probe_is_plotted_and_others_are_left_out(capsys):
    done = called(capsys, "probe", "store-queue")
    assert "store queue: cycles by fillers" in done.out and "reorder buffer  " not in done.out
    assert [value.name for value in api.load("latest").structure] == ["store queue"]


def test_ctrl_c_keeps_what_was_found(capsys, monkeypatch):
    def interrupt(lab):
        raise KeyboardInterrupt

    monkeypatch.setattr(table, "PROBES", (table.PROBES[0], table.PROBES[-1]._replace(find=interrupt)))
    done = called(capsys, "probe")
    assert done.status == 130 and "reorder buffer" in done.out
    assert [value.name for value in api.load("latest").structure] == ["reorder buffer"]


def probed(value, stable=True, **host):
    values = (Probed(name="store queue", value=value, stable=stable),)
    found = run(settings={PROBES_ONLY: "yes"}, structure=values)
    return replace(found, host=replace(found.host, **host))


def queues(store):
    return [[value.value for value in x.header.structure] for x in store.runs()]


def test_every_probe_joins_the_hosts_sweep_and_earlier_values_move_to_runs_before_it():
    with Store() as store:
        sweep = store.save(run(form("imul", latency(3)), form("add"), form("sub")))
        store.save(run(form("imul", latency(3)), settings={"only": '["imul"]'}))
        assert {stored.keep(store, probed(value)).id for value in (64, 48, 32)} == {sweep}
        assert stored.keep(store, probed(8, stable=False)).id == sweep
        assert queues(store) == [[64], [48], [32], []]
        assert len(store.load(sweep).forms) == 3
        assert stored.keep(store, probed(16, microcode="later")).id != sweep


def test_a_second_probe_leaves_the_sweep_as_the_latest_run():
    with Store() as store:
        sweep = store.save(run(form("imul", latency(3))))
        for value in 64, 32:
            stored.keep(store, probed(value))
    assert (api.load("latest").id, api.load("latest").structure[0].value) == (sweep, 32)


def test_a_sweep_takes_over_the_probes_that_came_before_it():
    first = api.probe("issue width", precision="quick")
    swept = api.sweep(only="nop", precision="quick")
    assert (swept.structure, [x["id"] for x in api.runs()]) == (first.structure, [swept.id])
