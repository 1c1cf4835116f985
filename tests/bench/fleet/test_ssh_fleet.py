"""`fleet --ssh`, against an sshd of the test's own on loopback."""

import asyncio
import getpass
import os
import shlex
import socket
import subprocess
import sys
from contextlib import AsyncExitStack
from types import SimpleNamespace

import psutil
import pytest

from opbench.bench.fleet.ssh import SshLauncher, node_command
from opbench.bench.fleet.ssh_hosts import parse_host
from opbench.results.store.store import Store
from opbench.targets.errors import OpbenchError
from support import fleets
from support.fleets import finish, names, plain_forms, started


def new_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_suffix(".pub").read_text()


@pytest.fixture
def sshd(program, tmp_path, monkeypatch):
    server = program("sshd", "/usr/sbin/sshd")
    program("ssh-keygen")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # Root's sshd needs it, and only its service makes it.
    port, stand_in = fleets.free_port(), fleets.StandIn(tmp_path)
    for folder in (".ssh", "scratch"):
        (tmp_path / folder).mkdir()
    (tmp_path / ".ssh/known_hosts").write_text(f"[127.0.0.1]:{port} {new_key(tmp_path / 'host_key')}")
    (tmp_path / "authorized_keys").write_text(new_key(tmp_path / ".ssh/id_ed25519"))
    (tmp_path / ".ssh/config").write_text(f"Host box\n  HostName 127.0.0.1\n  Port {port}\n")
    places = {
        "HOME": tmp_path,
        "TMPDIR": tmp_path / "scratch",
        "XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"],
    }
    variables = " ".join(f'"{name}={value}"' for name, value in (stand_in.environment | places).items())
    (tmp_path / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host_key\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {tmp_path}/authorized_keys\nAuthenticationMethods publickey\nPermitUserRC no\n"
        f"SetEnv {variables}\n"
    )
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    log = tmp_path / "sshd.log"
    with psutil.Popen([server, "-D", "-f", tmp_path / "sshd_config", "-E", log]) as process:
        try:
            fleets.wait_for(lambda: process.poll() is not None or fleets.listeners([process]))
            assert process.poll() is None, log.read_text()
            yield SimpleNamespace(process=process, port=port, stand_in=stand_in, home=tmp_path, log=log)
        finally:
            if process.poll() is None:
                process.terminate()


def sweep(*arguments):
    with started(*arguments) as fleet:
        return finish(fleet)


def test_ssh_hosts_are_swept_privately_and_left_clean_and_bad_ones_are_named(sshd):
    sshd.stand_in.stall()
    with fleets.closed_port() as closed, started("--ssh", f"box,127.0.0.1:{closed}") as fleet:
        sshd.stand_in.stalled()
        remote = sshd.process.children(recursive=True)
        assert not any("PRIVATE KEY" in " ".join(process.cmdline()) for process in remote)
        # Unless we are root, a login's sshd does not show its sockets.
        readable = [process for process in remote if os.geteuid() == 0 or "sshd" not in process.name()]
        listeners = fleets.listeners([fleet, *readable])
        assert len(listeners) == (4 if os.geteuid() == 0 else 3)  # Scheduler, worker, a tunnel to each.
        for address in listeners:
            fleets.assert_private(address)
        sshd.stand_in.resume()
        status, (run,), messages = finish(fleet)
    assert (status, run.partial, names(run)) == (1, False, plain_forms())
    assert f"cannot use 127.0.0.1:{closed}: Connection refused" in messages
    fleets.wait_until_gone(remote)
    assert list((sshd.home / "scratch").iterdir()) == []


def test_nothing_is_left_on_a_host_when_the_command_is_killed(sshd):
    sshd.stand_in.stall()
    host = f"{getpass.getuser()}@127.0.0.1:{sshd.port}"
    with started("--ssh", host, env={"TMPDIR": str(sshd.home)}) as fleet:
        sshd.stand_in.stalled()
        remote = sshd.process.children(recursive=True)
        fleet.kill()
    fleets.wait_until_gone(remote)
    assert list((sshd.home / "scratch").iterdir()) == []
    with Store() as store:
        (run,) = (store.load(run.id) for run in store.runs())
    assert (run.partial, sorted(names(run))) == (True, sorted(sshd.stand_in.measured()))


@pytest.mark.parametrize("fault", ["changed", "unknown, with checks configured away"])
def test_host_whose_key_is_not_known_is_refused(sshd, fault):
    if fault == "changed":
        (sshd.home / ".ssh/known_hosts").write_text(f"[127.0.0.1]:{sshd.port} {new_key(sshd.home / 'other')}")
    else:
        (sshd.home / ".ssh/known_hosts").unlink()
        with open(sshd.home / ".ssh/config", "a") as config:
            config.write("  UserKnownHostsFile none\n  StrictHostKeyChecking no\n")
    status, runs, messages = sweep("--ssh", "box")
    assert (status, runs) == (1, [])
    assert messages.startswith("opbench: cannot use box: its host key is not in known_hosts")
    assert "Accepted" not in sshd.log.read_text()


def log_in(host):
    async def start():
        async with AsyncExitStack() as stack:
            link = await SshLauncher(parse_host(host), "echo").start(stack)
            return await link.output.read()

    return asyncio.run(start())


@pytest.mark.parametrize("host", ["box", "behind"])
@pytest.mark.parametrize("only", ["no", "yes"])
def test_a_key_that_is_missing_or_damaged_is_skipped_as_openssh_skips_it(sshd, program, host, only):
    config = sshd.home / ".ssh/config"
    (sshd.home / ".ssh/id_ed25519").rename(sshd.home / "work")
    (sshd.home / "damaged").write_text("no key")
    config.write_text(
        f"Host behind\n ProxyJump box\nHost *\n HostName 127.0.0.1\n Port {sshd.port}\n BatchMode yes\n"
        f" UserKnownHostsFile {sshd.home}/.ssh/known_hosts\n IdentitiesOnly {only}\n"
        f" CertificateFile {sshd.home}/absent-cert.pub\n"
        + "".join(f" IdentityFile {sshd.home}/{name}\n" for name in ("absent", "damaged", "work"))
    )
    assert subprocess.run([program("ssh"), "-F", config, host, "true"], capture_output=True).returncode == 0
    assert b"opbench.bench.fleet.node" in log_in(host)


def test_no_other_key_is_offered_where_only_a_missing_one_is_allowed(sshd):
    with open(sshd.home / ".ssh/config", "a") as config:
        config.write("  IdentityFile ~/absent\n  IdentitiesOnly yes\n")
    with pytest.raises(OpbenchError, match="needs a key or an agent"):
        log_in("box")


def test_a_host_that_is_its_own_jump_host_is_refused(sshd):
    with open(sshd.home / ".ssh/config", "a") as config:
        config.write("  ProxyJump box\n")
    with pytest.raises(OpbenchError, match=r"^jump host box: the ProxyJump settings .* in a loop"):
        log_in("box")


@pytest.mark.parametrize("fault", ["missing", "old"])
def test_host_without_this_opbench_is_named(sshd, fault):
    python = sshd.home / "a python; it's $odd"
    old = shlex.quote(str(fleets.other_version(sshd.home)))
    command = f"{sys.executable} -S" if fault == "missing" else f"PYTHONPATH={old} {sys.executable}"
    python.write_text(f'#!/bin/sh\necho Welcome\n{command} "$@"\n')
    python.chmod(0o755)
    status, runs, messages = sweep("--ssh", "box", "--remote-python", python)
    assert (status, runs) == (1, [])
    expected = "this version of opbench is not installed" if fault == "missing" else "it has opbench 0.0.1"
    assert f"cannot use box: {expected}" in messages


def test_host_that_never_answers_is_named_in_time(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        host = f"127.0.0.1:{mute.getsockname()[1]}"
        with started(
            "--ssh", host, "--timeout", 0.5, env={"HOME": str(tmp_path), "SSH_AUTH_SOCK": ""}
        ) as fleet:
            status, runs, messages = finish(fleet)
    assert (status, runs) == (1, [])
    assert f"cannot use {host}: no answer within 0.5 s" in messages


def test_host_without_our_python_uses_its_python3(tmp_path, monkeypatch):
    (tmp_path / "python3").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "python3").chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "not here"))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert subprocess.check_output(node_command(None), shell=True) == b"-P -m opbench.bench.fleet.node\n"
