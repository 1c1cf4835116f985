"""Joins an existing Dask cluster, or starts one and stops it afterwards."""

import asyncio
import os
import re
import ssl
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

import dask
from distributed import Client, Security
from distributed.comm.addressing import parse_address
from distributed.comm.registry import get_backend

from opbench.bench.fleet.certificate import make_certificate
from opbench.bench.fleet.launch import STOP_SECONDS, Launcher, launch
from opbench.bench.fleet.report import Report
from opbench.bench.fleet.servers import CONFIG, QuietScheduler, mutual_tls
from opbench.targets.errors import InputError, OpbenchError

_LAST_TRY_SECONDS = 3
_ADDRESS = re.compile(
    r"(?:(?P<scheme>tcp|tls|wss?)://)?(?P<place>(?:[\w.-]+|\[[\w:.%]+\]):(?P<port>\d{1,5}))/?"
)


@dataclass(frozen=True, slots=True)
class Cluster:
    client: Client
    workers: int
    """How many to wait for."""


@dataclass(frozen=True, slots=True)
class TlsFiles:
    authority: str | None = None
    certificate: str | None = None
    key: str | None = None


@asynccontextmanager
async def existing_cluster(
    address: str, tls: TlsFiles, workers: int, timeout: float
) -> AsyncIterator[Cluster]:
    match = _ADDRESS.fullmatch(address.strip())
    if not match or not 0 < int(match["port"]) < 1 << 16:
        raise InputError(f"{address!r} is not a scheduler's address, such as tls://head:8786")
    wants_tls = tls != TlsFiles()
    security = _security(tls)
    scheme = match["scheme"] or ("tls" if wants_tls or security.require_encryption else "tcp")
    if scheme in ("tls", "wss"):
        _check_tls(security)
    elif wants_tls:
        raise InputError(f"{address} is not encrypted; with the --tls options, write tls://{match['place']}")
    async with _client(f"{scheme}://{match['place']}", security, timeout) as client:
        yield Cluster(client, workers)


def _security(tls: TlsFiles) -> Security:
    """What is not given comes from Dask's own configuration."""
    paths = {"tls_ca_file": tls.authority, "tls_client_cert": tls.certificate, "tls_client_key": tls.key}
    for path in paths.values():
        if path is not None and not (os.path.isfile(path) and os.access(path, os.R_OK)):
            raise InputError(f"{path}: there is no such file to read")
    return Security(**{name: path for name, path in paths.items() if path})


def _check_tls(security: Security) -> None:
    try:
        context = security.get_connection_args("client")["ssl_context"]
    except OSError as error:
        raise InputError(f"the TLS files are not a CA, a certificate and its key in PEM: {error}") from None
    if context is None:
        raise InputError("TLS needs --tls-ca-file, --tls-cert and --tls-key")


@asynccontextmanager
async def _client(address: str, security: Security, timeout: float) -> AsyncIterator[Client]:
    client = Client(
        address,
        security=security,
        timeout=timeout,
        asynchronous=True,
        set_as_default=False,
        direct_to_workers=False,
    )
    try:
        try:
            # Dask's own limit is for each step. Its error names the cause, so it gets to come first.
            await asyncio.wait_for(client, timeout + 1)
        except Exception as error:
            cause = _system_cause(error) or await _refusal(address, security) or _cause(error, timeout)
            raise OpbenchError(f"cannot reach the scheduler at {address}: {cause}") from None
        yield client
    finally:
        with suppress(Exception):
            await asyncio.wait_for(client.close(), STOP_SECONDS)


@asynccontextmanager
async def own_cluster(
    launchers: Sequence[Launcher], timeout: float, report: Report
) -> AsyncIterator[Cluster]:
    """A scheduler in this process, with those of the nodes that start in time."""
    certificate, key = make_certificate()
    security = mutual_tls(certificate, key)
    stacks = [AsyncExitStack() for _ in launchers]

    async def start(launcher: Launcher, stack: AsyncExitStack) -> bool:
        try:
            await asyncio.wait_for(launch(launcher, stack, scheduler.port, certificate, key), timeout)
        except Exception as error:  # Beside its own errors, asyncssh raises ValueError for a bad file.
            report.fail(f"cannot use {launcher.name}: {_cause(error, timeout)}")
            await stack.aclose()
            return False
        return True

    with dask.config.set(CONFIG), tempfile.TemporaryDirectory(prefix="opbench-") as folder:
        scheduler = QuietScheduler(security, folder)
        try:
            await scheduler
            started = sum(await asyncio.gather(*map(start, launchers, stacks)))
            async with _client(scheduler.address, security, timeout) as client:
                yield Cluster(client, started)
        finally:
            await asyncio.gather(*(stack.aclose() for stack in stacks))
            with suppress(TimeoutError):
                await asyncio.wait_for(scheduler.close(), STOP_SECONDS)


async def _refusal(address: str, security: Security) -> str | None:
    """Tries once more. Dask keeps only its last try's error, and its deadline may cut that try short."""
    scheme, place = parse_address(address)
    try:
        connecting = (
            get_backend(scheme).get_connector().connect(place, **security.get_connection_args("client"))
        )
        (await asyncio.wait_for(connecting, _LAST_TRY_SECONDS)).abort()
    except Exception as error:
        return _system_cause(error)
    return None


def _cause(error: BaseException, timeout: float) -> str:
    return _system_cause(error) or str(error) or f"no answer within {timeout:g} s"


def _system_cause(error: BaseException) -> str | None:
    """Dask wraps the system's error, which says the most, in several of its own."""
    inner: BaseException | None = None if isinstance(error, OpbenchError) else error
    while inner:
        if isinstance(inner, ssl.SSLError):
            return f"TLS failed: {getattr(inner, 'verify_message', None) or inner.reason or inner}"
        if isinstance(inner, OSError) and inner.errno:
            return os.strerror(inner.errno) if inner.errno > 0 else str(inner.strerror)
        inner = getattr(inner, "real_error", None) or inner.__cause__
    return None
