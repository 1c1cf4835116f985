"""Runs `opbench fleet` in the background, and watches its workers."""

import functools
import json
import os
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from opbench.results.store.store import Store

_OPERANDS = " reg*, reg*" if os.uname().machine == "x86_64" else ""
NARROW = ["--only", f"add{_OPERANDS}", "--only", f"sub{_OPERANDS}", "--precision", "quick"]
NARROW += ["--cpu", str(max(os.sched_getaffinity(0)))]
FORMS_BEFORE_STALLING = 3


@functools.cache
def plain_forms():
    """The forms of a plain sweep with the same filter, in its order."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "opbench.bench", "sweep", "--json", *NARROW]
        environment = os.environ | StandIn(folder).environment | {"OPBENCH_STORE": f"{folder}/store.sqlite"}
        forms = json.loads(subprocess.check_output(command, env=environment))["forms"]
    assert len(forms) > 2 * FORMS_BEFORE_STALLING
    return [form["form"] for form in forms]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def names(run):
    return [form.form for form in run.forms]


def machines(run):
    return {figure.machine for form in run.forms for figure in (*form.latency, *form.throughput)}


def stored(output):
    with Store() as store:
        return [store.load(run_id) for run_id in json.loads(output)["runs"]]


@contextmanager
def closed_port():
    """A loopback port that is ours, and that refuses connections."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def free_port():
    with closed_port() as port:
        return port


def other_version(folder):
    """On PYTHONPATH, this folder makes opbench's version 0.0.1."""
    (info := folder / "old/opbench-0.0.1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: opbench\nVersion: 0.0.1\n")
    return info.parent


def packages_without_opbench(folder):
    """For the PYTHONPATH of `python -S`."""
    (packages := folder / "packages").mkdir()
    # A virtual environment may take some of its packages from another folder.
    folders = [Path(path) for path in sys.path if path.endswith("-packages")]
    found = {package.name: package for place in reversed(folders) for package in place.glob("*")}
    for name, package in found.items():
        if "opbench" not in name:
            (packages / name).symlink_to(package)
    return packages


class StandIn:
    """The test's side of stand_in/sitecustomize.py."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {"PYTHONPATH": str(Path(__file__).parent / "stand_in"), "STAND_IN": str(folder)}

    def reset(self):
        for path in [*self.folder.glob("stall*"), *self.folder.glob("log")]:
            path.unlink()

    def stall(self, name="here"):
        (self.folder / f"stall-{name}").touch()

    def resume(self, name="here"):
        (self.folder / f"stall-over-{name}").touch()

    def stalled(self, *machines):
        """Waits for a machine to stall. Gives its name and its Dask worker."""

        def find():
            paths = (self.folder / f"stalled-{name}" for name in machines or ["here"])
            return next((path for path in paths if path.exists() and path.stat().st_size), None)

        path = wait_for(find)
        worker = psutil.Process(int(path.read_text()))
        path.unlink()
        return path.name.removeprefix("stalled-"), worker

    def log(self):
        """Machine, process and form, for each form that was measured, in order of time."""
        return [line.split("\t") for line in (self.folder / "log").read_text().splitlines()]

    def measured(self, machine=None):
        """The forms of the log in a sweep's order, since the engine finishes them in any."""
        forms = [form for name, _, form in self.log() if machine in (None, name)]
        return sorted(forms, key=plain_forms().index)


@contextmanager
def started(*arguments, env=None, prelude="pass"):
    """`opbench fleet` in a process group of its own, as under a shell. `prelude` is Python to run first."""
    program = f"{prelude}; import opbench.bench.__main__"
    command = [sys.executable, "-c", program, "fleet", "--json", *NARROW, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen(command, env=os.environ | (env or {}), start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()


def finish(process):
    """Its exit status, its runs and its messages."""
    output, messages = process.communicate(timeout=120)
    assert "Traceback" not in messages, messages
    return process.returncode, stored(output) if output else [], messages


def wait_until_gone(processes):
    def lives(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    wait_for(lambda: not any(map(lives, processes)), seconds=10)


def listeners(processes):
    sockets = (one for process in processes for one in process.net_connections("inet"))
    return {tuple(one.laddr) for one in sockets if one.status == psutil.CONN_LISTEN}


def assert_private(address):
    """It is on loopback, speaks TLS, and tells a client without the cluster's certificate nothing."""
    assert address[0] == "127.0.0.1"
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with socket.create_connection(address, timeout=10) as plain, context.wrap_socket(plain) as secure:
        assert secure.getpeercert(binary_form=True)
        # Dask greets a client that it accepts.
        with pytest.raises((ssl.SSLError, ConnectionError)):
            if not secure.recv(1):
                raise ConnectionError
