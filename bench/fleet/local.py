"""Launches a node on this machine."""

import asyncio
import os
import sys
import tempfile
from asyncio.subprocess import PIPE, STDOUT, Process
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

from opbench.bench.fleet.launch import NODE_ARGUMENTS, STOP_SECONDS, Link


@dataclass(frozen=True, slots=True)
class LocalLauncher:
    name: str

    async def start(self, stack: AsyncExitStack) -> Link:
        # A node that is killed cannot remove its own files.
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="opbench-"))
        process = await asyncio.create_subprocess_exec(
            sys.executable,
            *NODE_ARGUMENTS,
            stdin=PIPE,
            stdout=PIPE,
            stderr=STDOUT,
            env=os.environ | {"TMPDIR": folder},
            start_new_session=True,  # The terminal's Ctrl-C is the coordinator's to handle.
        )
        stack.push_async_callback(_stop, process)
        assert process.stdin and process.stdout
        return Link(process.stdout, process.stdin.write, _connect)


async def _connect(scheduler_port: int, node_port: int) -> tuple[int, int]:
    return scheduler_port, node_port


async def _stop(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    with suppress(TimeoutError):
        await asyncio.wait_for(process.wait(), STOP_SECONDS)
