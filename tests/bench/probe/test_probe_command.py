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


def test_values_join_the_hosts_run_but_never_replace_a_stable_one():
    def probed(value, **host):
        found = run(settings={PROBES_ONLY: "yes"}, structure=(Probed(name="store queue", value=value),))
        return replace(found, host=replace(found.host, **host))

    with Store() as store:
        sweep = store.save(run(form("imul", latency(3))))
        assert stored.keep(store, probed(64)).id == sweep
        assert stored.keep(store, probed(32)).id != sweep
        assert stored.keep(store, probed(16, microcode="later")).id != sweep
        assert [x.header.structure[0].value for x in store.runs()] == [64, 32, 16]
        assert len(store.load(sweep).forms) == 1
