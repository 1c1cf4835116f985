"""Launches a node over SSH, and carries Dask's connections in both directions through that one login.

Dask's own `SSHCluster` opens its ports to the network, shows the TLS key on the command line, waits without
a limit, and leaves its workers running when it is killed.
"""

import asyncio
import os
import shlex
import sys
import warnings
from collections.abc import Iterable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from opbench.bench.fleet.launch import NODE_ARGUMENTS, STOP_SECONDS, Link
from opbench.bench.fleet.servers import LOOPBACK
from opbench.bench.fleet.ssh_hosts import SshHost, parse_host
from opbench.targets.errors import OpbenchError

with warnings.catch_warnings(action="ignore"):  # It names key types that cryptography has deprecated.
    import asyncssh

_KNOWN_HOSTS = ("~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts")
_MOST_JUMPS = 8


def node_command(python: str | None) -> str:
    """For any login shell. By default it takes the Python at the same path as ours, or else `python3`."""
    if python:
        return shlex.join([python.removeprefix("~/"), *NODE_ARGUMENTS])  # A login starts at home.
    script = 'python=$0; [ -x "$python" ] || python=python3; exec "$python" "$@"'
    return shlex.join(["sh", "-c", script, sys.executable, *NODE_ARGUMENTS])


@dataclass(frozen=True, slots=True)
class SshLauncher:
    host: SshHost
    python: str | None

    @property
    def name(self) -> str:
        return self.host.text

    async def start(self, stack: AsyncExitStack) -> Link:
        connection = await _log_in(self.host, stack)
        # It carries bytes, but asyncssh's releases differ on whether its type says so.
        process: Any = await connection.create_process(
            node_command(self.python), encoding=None, stderr=asyncssh.STDOUT, request_pty=False
        )
        stack.push_async_callback(_stop, process)
        return Link(process.stdout, process.stdin.write, partial(_tunnel, connection))


async def _log_in(
    host: SshHost, stack: AsyncExitStack, through: asyncssh.SSHClientConnection | None = None, jumps: int = 0
) -> asyncssh.SSHClientConnection:
    place: dict[str, Any] = {"host": host.name, "port": host.port or (), "username": host.user or ()}
    configured: Any = await asyncssh.SSHClientConnectionOptions.construct(
        config=(), client_keys=None, **place
    )
    # asyncssh would log in to a jump host by its own rules, and not by those below.
    for text in configured.tunnel.split(",") if configured.tunnel and not through else []:
        if jumps == _MOST_JUMPS:
            raise OpbenchError("the ProxyJump settings of ~/.ssh/config go round in a loop")
        try:
            through = await _log_in(parse_host(text), stack, through, jumps + 1)
        except OpbenchError as error:
            raise OpbenchError(str(error) if jumps else f"jump host {text}: {error}") from None
    # Left to itself, asyncssh checks no key at all under `UserKnownHostsFile none`.
    known_hosts = _existing(configured.known_hosts or _KNOWN_HOSTS)
    try:
        connection = await asyncssh.connect(
            **place,
            **_identities(configured.config),
            tunnel=through,
            known_hosts=asyncssh.read_known_hosts(known_hosts),
            agent_forwarding=False,
            x11_forwarding=False,
        )
    except asyncssh.HostKeyNotVerifiable:
        raise OpbenchError(
            "its host key is not in known_hosts, or has changed; log in once with ssh to check it"
        ) from None
    except asyncssh.PermissionDenied as error:
        raise OpbenchError(
            f"{error.reason}; opbench needs a key or an agent, and asks for no password"
        ) from None
    stack.callback(connection.abort)
    return connection


def _existing(paths: Iterable[str]) -> list[str]:
    return [path for path in map(os.path.expanduser, paths) if os.path.exists(path)]


def _identities(config: Any) -> dict[str, Any]:
    """OpenSSH skips a key or a certificate that it cannot read, where asyncssh gives up."""
    is_exclusive = bool(config.get("IdentitiesOnly"))
    named, keys = config.get("IdentityFile", ()), []
    # The public half alone is enough to choose one of an agent's keys.
    for name in named:
        for path in name, f"{name}.pub":
            with suppress(OSError, asyncssh.KeyImportError):
                asyncssh.load_keypairs([path], skip_public=is_exclusive, ignore_encrypted=True)
                keys.append(path)
                break
    return {
        # For an empty list asyncssh offers the usual files and the agent's keys, and for None no key at all.
        "client_keys": keys or (None if named and is_exclusive else [] if named else ()),
        "client_certs": _existing(config.get("CertificateFile", ())),
        "ignore_encrypted": True,
    }


async def _tunnel(
    connection: asyncssh.SSHClientConnection, scheduler_port: int, node_port: int
) -> tuple[int, int]:
    try:
        there = await connection.forward_remote_port(LOOPBACK, 0, LOOPBACK, scheduler_port)
    except asyncssh.ChannelListenError:
        raise OpbenchError("its sshd does not forward ports (AllowTcpForwarding)") from None
    here = await connection.forward_local_port(LOOPBACK, 0, LOOPBACK, node_port)
    return there.get_port(), here.get_port()


async def _stop(process: asyncssh.SSHClientProcess[bytes]) -> None:
    with suppress(OSError, asyncssh.Error):
        process.stdin.write_eof()
        try:
            await asyncio.wait_for(process.wait_closed(), STOP_SECONDS)
        except TimeoutError:
            process.kill()
