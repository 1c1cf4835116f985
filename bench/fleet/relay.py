"""All of opbench that runs in a Dask worker's own process: it passes bytes to an agent and back."""

import asyncio
import threading
from typing import Any

from opbench.snippets.child import Child, ChildError

# Each of these wakes the worker between 2 and 100 times a second, perhaps on the measured core.
_RESTLESS = ("profile", "tick", "ticks", "monitor", "memory_monitor")


class _Relay:
    def __init__(self, worker: Any, lease: int) -> None:
        self.worker = worker
        self.child = Child("opbench.bench.fleet.agent", str(lease))
        # A child dies with the thread that started it, and the event loop's lasts as long as the worker.
        self.process = self.child.start()
        self.in_use = threading.Lock()
        self.expiry: asyncio.TimerHandle | None = None
        callbacks = [worker.periodic_callbacks.get(name) for name in _RESTLESS]
        self.hushed = [callback for callback in callbacks if callback and callback.is_running()]
        for callback in self.hushed:
            callback.stop()


_relays: dict[str, _Relay] = {}


def enter(token: str, lease: int, dask_worker: Any) -> None:
    """Starts an agent and hushes the worker. Like `renew` and `leave`, it runs in the event loop."""
    _relays[token] = _Relay(dask_worker, lease)
    renew(token, lease)


def renew(token: str, lease: int) -> None:
    """Puts off `leave`, which comes by itself in case the coordinator is killed."""
    if relay := _relays.get(token):
        if relay.expiry:
            relay.expiry.cancel()
        relay.expiry = asyncio.get_running_loop().call_later(lease, leave, token)


def leave(token: str) -> None:
    """Leaves the worker as it was found."""
    if relay := _relays.pop(token, None):
        relay.process.kill()  # Which also ends an `ask` that is under way.
        with relay.in_use:
            relay.child.close()
        if heirs := [other for other in _relays.values() if other.worker is relay.worker]:
            heirs[0].hushed += relay.hushed  # Another fleet still needs it quiet.
        else:
            for callback in relay.hushed:
                callback.start()


def ask(token: str, request: bytes) -> bytes | str:
    """The task: gives the agent's answer, or says why there is none."""
    if relay := _relays.get(token):
        with relay.in_use:
            if relay.process.poll() is not None:
                return "opbench's process there has ended"
            try:
                return relay.child.ask(request)
            except ChildError as error:
                return f"opbench's process there ended: {error}"
    return "it gave up waiting for this command"
