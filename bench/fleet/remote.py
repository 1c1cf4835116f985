"""One Dask worker as the coordinator sees it. No wait for it is without an end."""

import asyncio
import operator
import pickle
import pkgutil
import platform
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from distributed import Client

from opbench.bench.fleet import relay
from opbench.bench.fleet.messages import Job, More, Profile, Request, Share, Slice
from opbench.targets.errors import OpbenchError

LEASE_SECONDS = 60
"""How long a worker keeps its agent after the coordinator was last heard from."""
_SLICE_SECONDS = 300.0
_LEAVE_SECONDS = 3.0


def check_version(theirs: str) -> None:
    if theirs != (ours := version("opbench")):
        raise OpbenchError(f"it has opbench {theirs}, and this is {ours}")


class Remote:
    """Its methods raise OpbenchError with what is wrong, in words that can follow its name."""

    def __init__(self, client: Client, address: str, name: str, may_restart: bool) -> None:
        self.address, self.name, self.may_restart = address, name, may_restart
        self.host_name = ""
        self.loss: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        """Done, with the reason, once it is of no more use."""
        self._client = client
        self._token = uuid.uuid4().hex
        self._task_function: Any = None
        self._renewed: float | None = None
        """When its lease began, or None while it has no agent."""

    def lose(self, reason: str) -> None:
        if not self.loss.done():
            self.loss.set_result(reason)

    async def survey(self, job: Job, timeout: float) -> Profile:
        profile: Profile = await self._within(timeout, self._survey(job))
        return profile

    async def measure(self, request: Share | More) -> Slice:
        piece: Slice = await self._within(_SLICE_SECONDS, self._ask(request))
        return piece

    @property
    def needs_renewal(self) -> bool:
        is_due = self._renewed is not None and time.monotonic() > self._renewed + LEASE_SECONDS / 4
        return is_due and not self.loss.done()

    async def renew(self) -> None:
        self._renewed = self._renewed and time.monotonic()
        with suppress(OpbenchError):
            await self._within(LEASE_SECONDS / 4, self._run(relay.renew, self._token, LEASE_SECONDS))

    async def leave(self) -> None:
        had_agent, self._renewed, self._task_function = self._renewed, None, None
        if had_agent:
            with suppress(Exception):  # If it is out of reach, its lease runs out.
                await asyncio.wait_for(self._run(relay.leave, self._token), _LEAVE_SECONDS)

    async def _survey(self, job: Job) -> Any:
        # Until the version is known to be right, only the standard library is called.
        self.host_name = await self._run(platform.node)
        if self.host_name != self.name:
            self.name += f" on {self.host_name}"
        try:
            check_version(await self._run(version, "opbench"))
        except PackageNotFoundError:
            raise OpbenchError("opbench is not installed there") from None
        self._renewed = time.monotonic()
        await self._run(relay.enter, self._token, LEASE_SECONDS)
        # The scheduler unpickles every task. With the function looked up on the worker, it needs no opbench.
        self._task_function = self._submit(pkgutil.resolve_name, f"{relay.__name__}:ask")
        return await self._ask(job)

    async def _ask(self, request: Request) -> Any:
        task = self._submit(operator.call, self._task_function, self._token, pickle.dumps(request))
        try:
            reply = await task
        finally:
            task.release()
        answer = OpbenchError(reply) if isinstance(reply, str) else pickle.loads(reply)
        if isinstance(answer, OpbenchError):
            raise answer
        return answer

    def _submit(self, function: Callable[..., object], *arguments: object) -> Any:
        # Without `pure=False`, each `More` would be taken for the one before.
        return self._client.submit(function, *arguments, workers=[self.address], pure=False)

    async def _run(self, function: Callable[..., object], *arguments: object) -> Any:
        return (await self._client.run(function, *arguments, workers=[self.address]))[self.address]

    async def _within(self, seconds: float, work: Awaitable[Any]) -> Any:
        """A task for a worker that has gone waits for ever, so this also watches for the worker's loss."""
        task = asyncio.ensure_future(work)
        try:
            await asyncio.wait([task, self.loss], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if self.loss.done():
                raise OpbenchError(self.loss.result())
            if not task.done():
                raise OpbenchError(f"it did not answer within {seconds:g} s")
            return task.result()
        except OpbenchError:
            raise
        except (Exception, asyncio.CancelledError) as error:
            if not task.done() or (current := asyncio.current_task()) is None or current.cancelling():
                raise
            # Dask passes on whatever went wrong on the way or on the worker.
            raise OpbenchError(f"{type(error).__name__}: {error}") from error
        finally:
            task.cancel()
