"""`fleet --local`, which starts a real Dask cluster."""

import os
import signal
import socket

import pytest

from opbench.results.store.store import Store
from support import fleets
from support.fleets import finish, machines, names, plain_forms, started


@pytest.fixture
def stand_in(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    stand_in = fleets.StandIn(tmp_path)
    stand_in.environment["TMPDIR"] = str(scratch)
    return stand_in


def test_local_fleet_stores_the_forms_of_a_plain_sweep(opbench, stand_in, only_fleet):
    done = opbench(
        "fleet",
        "--local",
        2,
        "--label",
        "trial",
        "--probe",
        *fleets.NARROW,
        env=os.environ | stand_in.environment,
    )
    with Store() as store:
        (run,) = (store.load(run.id) for run in store.runs())
    assert done.returncode == 0
    assert names(run) == plain_forms()
    assert (run.label, run.partial, run.settings["precision"]) == ("trial", False, "quick")
    assert machines(run) == {socket.gethostname()}
    assert 0 <= run.quiet_share <= 1
    assert [value.name for value in run.structure] == ["reorder buffer"]
    assert done.stdout.splitlines()[2].startswith(run.id)
    assert f"{len(run.forms)} of {len(run.forms)} forms" in done.stderr
    # Both workers are on one machine, so the second was given nothing to wait with.
    assert "waiting" not in done.stderr


def test_spare_worker_takes_over_from_a_killed_one_and_nothing_is_exposed_or_left(stand_in, tmp_path):
    stand_in.stall()
    with started("--local", 2, env=stand_in.environment) as fleet:
        _, worker = stand_in.stalled()
        processes = fleet.children(recursive=True)
        listeners = fleets.listeners([fleet, *processes])
        assert len(listeners) == 3  # The scheduler and two workers: no dashboard, no nanny.
        for address in listeners:
            fleets.assert_private(address)
        assert len(stand_in.log()) == fleets.FORMS_BEFORE_STALLING
        worker.kill()
        status, (run,), messages = finish(fleet)
    assert (status, run.partial) == (0, False)
    assert names(run) == stand_in.measured() == plain_forms()
    measurers = {int(process) for _, process, _ in stand_in.log()}
    assert len(measurers) == 2
    assert worker.pid not in measurers
    assert "lost worker local-" in messages
    fleets.wait_until_gone(processes)
    assert list((tmp_path / "scratch").iterdir()) == []


def test_ctrl_c_keeps_a_partial_run_and_stops_the_workers(stand_in, tmp_path):
    stand_in.stall()
    with started("--local", 1, env=stand_in.environment) as fleet:
        stand_in.stalled()
        with Store() as store:
            assert len(store.load(store.runs()[0].id).forms) == 3  # Stored as they arrive.
        processes = fleet.children(recursive=True)
        os.killpg(fleet.pid, signal.SIGINT)
        status, (run,), _ = finish(fleet)
    assert (status, run.partial, names(run)) == (130, True, stand_in.measured())
    fleets.wait_until_gone(processes)
    assert list((tmp_path / "scratch").iterdir()) == []


def test_worker_that_falls_silent_is_given_up(stand_in):
    stand_in.stall()
    hurry = "from opbench.bench.fleet import remote, roster"
    hurry += "; roster.SILENCE_SECONDS = 3; remote._LEAVE_SECONDS = 0.1"
    with started("--local", 1, env=stand_in.environment, prelude=hurry) as fleet:
        _, worker = stand_in.stalled()
        processes = fleet.children(recursive=True)
        worker.suspend()
        status, (run,), messages = finish(fleet)
    assert (status, run.partial, names(run)) == (1, True, stand_in.measured())
    assert "silent for 3 s" in messages
    fleets.wait_until_gone(processes)
