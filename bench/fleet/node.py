"""A Dask worker in a cluster of our own. It ends when its standard input does, so it is never left behind.

It prints a greeting with its version and port, reads a line of `Orders`, and prints `READY` once it has
joined. The key comes that way since a command line can be read by every user.
"""

import asyncio
import json
import logging
import os
import select
import signal
import socket
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import version

GREETING = "opbench-node"
READY = "opbench-node-ready"
ORPHAN_SECONDS = 60
"""It also ends after this long with no input, as when the network is cut."""


@dataclass(frozen=True, slots=True)
class Orders:
    name: str
    scheduler_port: int
    """Where the worker finds the scheduler, on its own loopback."""
    contact_port: int
    """Where the scheduler finds the worker, on its own loopback."""
    certificate: str
    key: str


def _hear() -> bytes:
    return os.read(0, 1 << 16) if select.select([0], [], [], ORPHAN_SECONDS)[0] else b""


def _wait_for_the_end() -> None:
    while _hear():
        pass


async def _work(folder: str) -> None:
    import dask

    from opbench.bench.fleet.servers import CONFIG, LOOPBACK, QuietWorker, mutual_tls

    logging.disable()
    dask.config.set(CONFIG)
    with socket.create_server((LOOPBACK, 0)) as reserved:
        port = reserved.getsockname()[1]
        print(f"\n{GREETING} {version('opbench')} {port}", flush=True)
        line = b""
        while not line.endswith(b"\n"):
            if not (piece := _hear()):
                return
            line += piece
    orders = Orders(**json.loads(line))
    worker = QuietWorker(
        orders.scheduler_port,
        port,
        orders.contact_port,
        name=orders.name,
        security=mutual_tls(orders.certificate, orders.key),
        local_directory=folder,
    )

    async def serve() -> None:
        await worker
        print(READY, flush=True)
        await worker.finished()

    ends = [asyncio.create_task(serve()), asyncio.create_task(asyncio.to_thread(_wait_for_the_end))]
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, ends[1].cancel)
    for task in (await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED))[0]:
        task.result()


def main() -> None:
    try:
        with tempfile.TemporaryDirectory(prefix="opbench-", ignore_cleanup_errors=True) as folder:
            asyncio.new_event_loop().run_until_complete(_work(folder))
    except Exception as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(0)  # Waits for no thread. The agent dies with this process.


if __name__ == "__main__":
    main()
