"""`fleet --scheduler`, on a cluster of Dask's own commands whose workers pose as different machines."""

import itertools
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import psutil
import pytest
from distributed import Client, Security

from opbench.bench.fleet.certificate import make_certificate
from support import fleets
from support.fleets import finish, machines, names, plain_forms, started

ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
MICROCODES = {"ash": "0x1", "birch": "0x1", "cedar": "0x2"}


class DaskCluster:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.stand_in = folder, stack, fleets.StandIn(folder)
        self.bare = {"PYTHONPATH": str(fleets.packages_without_opbench(folder))}
        self.tls = self.tls_options("cluster")
        self.workers = {}
        self.start_scheduler()

    def start_scheduler(self):
        """One that has no opbench."""
        port = str(fleets.free_port())
        self.address = f"tls://127.0.0.1:{port}"
        self.options = ["--scheduler", self.address, *self.tls]
        self.scheduler = self.start(["-S"], ["scheduler", "--port", port, "--protocol", "tls"], self.bare)

    def tls_options(self, name):
        certificate, key = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        for path, text in zip((certificate, key), make_certificate(), strict=True):
            path.write_text(text)
        return ["--tls-ca-file", str(certificate), "--tls-cert", str(certificate), "--tls-key", str(key)]

    def start(self, flags, arguments, environment):
        module = f"distributed.cli.dask_{arguments[0]}"
        process = psutil.Popen(
            [sys.executable, *flags, "-m", module, *arguments[1:], *ON_LOOPBACK, *self.tls],
            env=os.environ | {"TMPDIR": str(self.folder)} | environment,
            cwd=self.folder,
            stderr=subprocess.DEVNULL,
        )
        self.stack.callback(stop, process)
        return process

    def worker(self, name, environment, flags=(), nanny="--no-nanny"):
        return self.start(
            flags, ["worker", self.address, "--name", name, "--nthreads", "2", nanny], environment
        )

    def machine(self, name, **options):
        disguise = {"STAND_IN_NAME": name, "STAND_IN_MICROCODE": MICROCODES[name]}
        self.workers[name] = self.worker(name, self.stand_in.environment | disguise, **options)

    @contextmanager
    def client(self):
        certificate, key = self.tls[1], self.tls[5]
        security = Security(tls_ca_file=certificate, tls_client_cert=certificate, tls_client_key=key)
        with Client(self.address, security=security, set_as_default=False) as client:
            yield client

    def staff(self, *wanted):
        """Brings the cluster to exactly these machines."""
        is_down = self.scheduler.poll() is not None
        for name, process in list(self.workers.items()):
            if is_down or name not in wanted or process.poll() is not None:
                stop(self.workers.pop(name))
        if is_down:
            self.start_scheduler()
        for name in set(wanted) - self.workers.keys():
            self.machine(name)
        with self.client() as client:
            fleets.wait_for(lambda: len(client.nthreads()) == len(wanted))
        self.stand_in.reset()


def stop(process):
    if process.poll() is None:
        for member in [process, *process.children()]:
            member.kill()
        process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield DaskCluster(tmp_path_factory.mktemp("cluster"), stack)


def profiling(client):
    return list(
        client.run(lambda dask_worker: dask_worker.periodic_callbacks["profile"].is_running()).values()
    )


def sweep(cluster, *arguments):
    with started(*cluster.options, *arguments) as fleet:
        status, runs, messages = finish(fleet)
    return status, sorted(runs, key=lambda run: run.host.name), messages


def test_cluster_with_no_workers_is_not_waited_for_without_end(cluster):
    cluster.staff()
    status, runs, messages = sweep(cluster, "--timeout", 1)
    assert (status, runs) == (1, [])
    assert "after 1 s the cluster has 0 workers" in messages


def test_worker_that_its_nanny_restarts_finishes_the_run(cluster):
    cluster.staff()
    cluster.machine("ash", nanny="--nanny")
    cluster.stand_in.stall("ash")
    with started(*cluster.options) as fleet:
        cluster.stand_in.stalled("ash")[1].kill()
        status, (run,), _ = finish(fleet)
    stop(cluster.workers.pop("ash"))
    assert (status, run.partial) == (0, False)
    assert names(run) == cluster.stand_in.measured() == plain_forms()


def test_each_host_gets_a_whole_run_and_workers_are_left_as_they_were(cluster):
    cluster.staff(*MICROCODES)
    cluster.stand_in.stall("ash")
    with cluster.client() as client, started(*cluster.options, "--each-host") as fleet:
        cluster.stand_in.stalled("ash")
        assert profiling(client) == [False] * 3
        cluster.stand_in.resume("ash")
        status, runs, _ = finish(fleet)
        assert profiling(client) == [True] * 3
    assert status == 0
    assert {run.host.name: machines(run) for run in runs} == {name: {name} for name in MICROCODES}
    assert [names(run) for run in runs] == [plain_forms()] * 3
    assert [worker.children() for worker in cluster.workers.values()] == [[]] * 3
    # They are in truth one machine, whose lock made them take turns.
    assert len(list(itertools.groupby(machine for machine, _, _ in cluster.stand_in.log()))) == 3


def test_each_microcode_shares_a_run_that_outlives_all_but_its_last_machine(cluster):
    cluster.staff(*MICROCODES)
    for name in ("ash", "cedar"):
        cluster.stand_in.stall(name)
    with started(*cluster.options) as fleet:
        for _ in range(2):
            cluster.stand_in.stalled("ash", "cedar")[1].kill()
        status, runs, messages = finish(fleet)
    pair, single = sorted(runs, key=lambda run: run.host.name)
    assert status == 1
    assert (pair.partial, names(pair), machines(pair)) == (False, plain_forms(), {"ash", "birch"})
    assert [(run.host.name, run.host.microcode) for run in (pair, single)] == [
        ("ash, birch", "0x1"),
        ("cedar", "0x2"),
    ]
    measured = [(form, machine) for machine, _, form in cluster.stand_in.log() if machine != "cedar"]
    assert sorted(form for form, _ in measured) == sorted(plain_forms())
    assert all((form.form, figure.machine) in measured for form in pair.forms for figure in form.throughput)
    assert all(f"run {run.id}, {run.host.cpu}, microcode" in messages for run in runs)
    assert (single.partial, names(single)) == (True, cluster.stand_in.measured("cedar"))
    assert len(single.forms) == fleets.FORMS_BEFORE_STALLING
    assert f"run {single.id} is partial" in messages


def test_workers_without_this_opbench_are_named_and_the_others_finish(cluster):
    cluster.staff("birch")
    bare = cluster.worker("bare", cluster.bare, flags=["-S"])
    old = cluster.worker("old", {"PYTHONPATH": str(fleets.other_version(cluster.folder))})
    status, (run,), messages = sweep(cluster, "--workers", 3)
    stop(bare)
    stop(old)
    assert (status, run.partial, names(run)) == (1, False, plain_forms())
    host = os.uname().nodename
    assert f"worker bare on {host}: opbench is not installed there" in messages
    assert f"worker old on {host}: it has opbench 0.0.1, and this is" in messages


def test_worker_recovers_by_itself_when_the_command_is_killed(cluster):
    cluster.staff("birch")
    cluster.stand_in.stall("birch")
    hurry = "from opbench.bench.fleet import remote; remote.LEASE_SECONDS = 3"
    with started(*cluster.options, prelude=hurry) as fleet:
        processes = cluster.stand_in.stalled("birch")[1].children(recursive=True)
        fleet.kill()
    assert processes
    fleets.wait_until_gone(processes)
    with cluster.client() as client:
        assert profiling(client) == [True]


def test_filter_that_fits_no_machine_is_bad_input(cluster):
    cluster.staff("birch")
    status, runs, messages = sweep(cluster, "--extension", "nonsense")
    assert (status, runs) == (2, [])
    assert "there is no extension 'nonsense'" in messages


def test_scheduler_with_a_certificate_from_another_authority_is_refused(cluster):
    cluster.staff("birch")
    status, runs, messages = sweep(cluster, *cluster.tls_options("stranger"), "--timeout", 1)
    assert (status, runs) == (1, [])
    assert f"cannot reach the scheduler at {cluster.address}: TLS failed" in messages


def test_losing_the_scheduler_leaves_a_partial_run(cluster):
    cluster.staff("birch")
    cluster.stand_in.stall("birch")
    with started(*cluster.options) as fleet:
        processes = cluster.stand_in.stalled("birch")[1].children(recursive=True)
        before = cluster.stand_in.measured()
        stop(cluster.scheduler)
        status, (run,), messages = finish(fleet)
    cluster.stand_in.resume("birch")
    fleets.wait_until_gone(processes)
    assert (status, run.partial, names(run)) == (1, True, before)
    assert f"lost the scheduler at {cluster.address}" in messages
