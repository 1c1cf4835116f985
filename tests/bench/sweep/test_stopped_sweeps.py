"""A sweep that is stopped keeps what it has, leaves no process behind, and can be resumed."""

import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from subprocess import PIPE

import pytest
from msgspec.structs import replace

from opbench.results.store.store import Store
from support.host import ADD, MULTIPLY
from support.processes import descendants, parents


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def stored_forms():
    with Store() as store:
        return [form for run in store.runs() for form in store.load(run.id).forms]


@pytest.fixture
def sweep():
    """A sweep that has stored its first forms. On one core, thousands are then yet to start."""
    options = ["--json", "--cpu", str(min(os.sched_getaffinity(0))), "--max-time", "5"]
    command = [sys.executable, "-m", "opbench.bench", "sweep", *options]
    # A shell starts its background jobs with SIGINT ignored.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE, text=True, preexec_fn=heed) as process:
        try:
            wait_for(stored_forms)
            yield process
        finally:
            process.kill()


def test_ctrl_c_prints_and_stores_a_partial_run(sweep, opbench):
    workers = descendants(sweep.pid)
    sweep.send_signal(signal.SIGINT)
    printed, warnings = sweep.communicate(timeout=60)
    run = json.loads(printed)
    assert (sweep.returncode, run["partial"]) == (130, True)
    assert "sweep --resume" in warnings
    assert "Traceback" not in warnings
    assert {form["form"] for form in run["forms"]} == {form.form for form in stored_forms()}
    wait_for(lambda: workers.isdisjoint(parents()), 10)


def test_kill_9_leaves_a_partial_run_and_no_worker(sweep, opbench):
    workers, before = descendants(sweep.pid), stored_forms()
    assert len(workers) >= 2
    sweep.kill()
    wait_for(lambda: workers.isdisjoint(parents()), 10)
    run = json.loads(opbench("show", "latest", "--json").stdout)
    assert run["partial"]
    assert {form["form"] for form in run["forms"]} >= {form.form for form in before}


def stopped_sweep(opbench, **host):
    """A sweep of two forms, as if it had stopped after the first. That one's figure is marked."""
    run_id = json.loads(opbench("sweep", "--only", ADD, "--only", MULTIPLY, "--json").stdout)["id"]
    with Store() as store:
        run = store.load(run_id)
        # With no figure in doubt, however busy the host was.
        rates = tuple(replace(x, stable=True) for x in run.forms[0].throughput)
        first = replace(run.forms[0], traits=("from before",), latency=(), throughput=rates, gaps=())
        store.update(replace(run, forms=(first,), partial=True, host=replace(run.host, **host)))
    return run_id


def test_resume_measures_only_the_rest(opbench):
    run_id = stopped_sweep(opbench)
    run = json.loads(opbench("sweep", "--resume", "--json").stdout)
    assert (run["id"], run["partial"]) == (run_id, False)
    assert [form["form"] for form in run["forms"]] == [ADD, MULTIPLY]
    assert run["forms"][0]["traits"] == ["from before"]
    assert [form.form for form in stored_forms()] == [ADD, MULTIPLY]


def test_resume_retakes_the_unstable_figures_of_a_finished_sweep_and_keeps_the_stable_ones(opbench):
    run_id = json.loads(opbench("sweep", "--only", MULTIPLY, "--json").stdout)["id"]
    with Store() as store:
        run = store.load(run_id)
        doubted, trusted = run.forms[0].latency[:2]
        latency = (replace(doubted, cycles=77.0, stable=False), replace(trusted, cycles=0.77, stable=True))
        store.update(replace(run, forms=(replace(run.forms[0], latency=latency),)))
    done = opbench("sweep", "--resume", "--timings")
    retaken, kept = stored_forms()[0].latency[:2]
    assert (done.returncode, 1.5 < retaken.cycles < 8, kept.cycles) == (0, True, 0.77)
    assert "judging samples" in done.stderr
    assert "on a host that was quiet" in done.stdout


def test_a_sweep_is_not_resumed_after_a_kernel_update(opbench):
    stopped_sweep(opbench, kernel="2.6.32")
    done = opbench("sweep", "--resume")
    assert done.returncode == 2
    assert "its kernel was 2.6.32" in done.stderr
