"""The coordinator's side of starting a node, here or over SSH."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import asdict, dataclass
from typing import Protocol

from opbench.bench.fleet import node
from opbench.bench.fleet.remote import check_version
from opbench.targets.errors import OpbenchError

NODE_ARGUMENTS = ("-P", "-m", node.__name__)
STOP_SECONDS = 3.0


class Reader(Protocol):
    async def readline(self) -> bytes: ...

    async def read(self, size: int, /) -> bytes: ...


@dataclass(frozen=True, slots=True)
class Link:
    """A node's process."""

    output: Reader
    """Both its standard output and its standard error."""
    write: Callable[[bytes], None]
    connect: Callable[[int, int], Awaitable[tuple[int, int]]]
    """Takes the scheduler's port and the node's, and gives the ports at which each is found by the other."""


class Launcher(Protocol):
    @property
    def name(self) -> str: ...

    async def start(self, stack: AsyncExitStack) -> Link:
        """Starts the process, which `stack` will stop."""


async def launch(
    launcher: Launcher, stack: AsyncExitStack, scheduler_port: int, certificate: str, key: str
) -> None:
    """Returns when the node has joined the cluster."""
    link = await launcher.start(stack)
    theirs, port = await _expect(link.output, node.GREETING)
    check_version(theirs)
    orders = node.Orders(launcher.name, *await link.connect(scheduler_port, int(port)), certificate, key)
    link.write(json.dumps(asdict(orders)).encode() + b"\n")
    await _expect(link.output, node.READY)
    for chore in (_reassure(link), _discard(link.output)):
        stack.callback(asyncio.create_task(chore).cancel)


async def _expect(output: Reader, word: str) -> list[str]:
    """The rest of the line that starts with `word`. A login script may print others first."""
    last = "it ended without a word"
    while line := await output.readline():
        if words := line.decode(errors="replace").split():
            if words[0] == word:
                return words[1:]
            last = " ".join(words)[:300]
    if "No module named" in last:
        raise OpbenchError(
            f"this version of opbench is not installed there with its fleet extra ({last}); "
            "run `pip install '.[fleet]'` in a clone there, and name that Python with --remote-python"
        )
    raise OpbenchError(last)


async def _reassure(link: Link) -> None:
    with suppress(OSError):
        while True:
            await asyncio.sleep(node.ORPHAN_SECONDS / 6)
            link.write(b"\n")


async def _discard(output: Reader) -> None:
    """A full pipe would stop the node."""
    while await output.read(1 << 16):
        pass
