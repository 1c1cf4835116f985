"""Runs long scripts in either of two workers, through a file that all map. It outlives a worker that dies."""

import io
import math
import mmap
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from opbench.bench.engine.counter import READING_WORDS, CounterError, Event
from opbench.bench.engine.runner import Addresses, Runner, check_cpu
from opbench.bench.engine.script import CALL_BYTES, RESULT_BYTES
from opbench.snippets.child import Child, ChildError
from opbench.targets import registry
from opbench.targets.layout import LINE_BYTES

WORKER = "opbench.bench.engine.worker"
SCRIPT_SECONDS = 5.0
"""How long a script may take before it counts as hung."""
_FILE_BYTES = 1 << 28
"""Only the pages that are used take memory."""
_KEPT_START = _FILE_BYTES // 2
_UNWRITTEN = -2
WORDS = CALL_BYTES // 8

Calls = NDArray[np.int64]
"""Its last axis is a call's words."""


class ScriptError(Exception):
    """A call killed the worker or hung. The message is the signal's name, or `timed out`."""

    def __init__(self, cause: str, call: int) -> None:
        super().__init__(cause)
        self.call = call


@dataclass(slots=True)
class _Sharing:
    """What holds for as long as a worker lives."""

    addresses: Addresses
    base: int
    """Where it has the file."""
    counter: tuple[Event, int] | None = None
    """With its descriptor."""


class Exchange:
    def __init__(self, cpu: int, worker: str = WORKER) -> None:
        self._file = io.FileIO(os.memfd_create("scripts"), "r+")
        self._file.truncate(_FILE_BYTES)
        self._memory = mmap.mmap(self._file.fileno(), 0)
        self._own_base = np.frombuffer(self._memory, np.uint8).ctypes.data
        descriptors, cpu = [self._file.fileno()], check_cpu(cpu)
        children = [Child(worker, descriptors=descriptors) for _ in range(2)]
        with ExitStack() as stack:
            stack.callback(self._file.close)
            for child in children:
                stack.callback(child.close)
                child.start()  # It loads while the target's modules do.
            self.runner = first = Runner(registry.host(), children[0])
            self.runners = first, Runner(registry.host(), children[1], first)
            for runner in self.runners:
                runner.move_to(cpu)  # Only now, so that they load side by side.
            stack.pop_all()
        self._sharing: dict[Runner, _Sharing] = {}
        self.base = self._used = self.kept_bytes = 0
        self._event: Event | None = None

    def close(self) -> None:
        for runner in self.runners:
            runner.close()
        self._file.close()

    def begin(self, worker: int = 0) -> Addresses:
        """Turns to that worker, and forgets what was put here for the last script."""
        self.runner = runner = self.runners[worker]
        if runner not in self._sharing or self._sharing[runner].addresses is not runner.addresses:
            addresses = runner.addresses
            self._sharing[runner] = _Sharing(addresses, runner.ask_own("share", self._file.fileno()))
        self.base, self._used = self._sharing[runner].base, 0
        return runner.addresses

    def reserve(self, size: int) -> int:
        """The worker's address of so many bytes."""
        start, self._used = self._used, self._used + size + -size % LINE_BYTES
        return self.base + start

    def put(self, script: bytes) -> Calls:
        calls = self.blank(len(script) // CALL_BYTES)
        calls[:] = np.frombuffer(script, np.int64).reshape(calls.shape)
        return calls

    def keep(self, data: bytes) -> int:
        """Its distance from `base`. It lasts until `forget`, even if the worker does not."""
        start = _KEPT_START + self.kept_bytes
        self._memory[start : start + len(data)] = data
        self.kept_bytes += len(data) + -len(data) % LINE_BYTES
        return start

    def forget(self) -> None:
        self.kept_bytes = 0

    def table(self, address: int, rows: int, size: int) -> NDArray[np.uint8]:
        """What lies there, until the next `begin`."""
        return np.frombuffer(self._memory, np.uint8, rows * size, address - self.base).reshape(rows, size)

    def count(self, event: Event | None) -> None:
        """From now on, a call's result is its count of this event. Raises CounterError."""
        self._event = None
        if event:
            self.begin()
            self._counter(event)
        self._event = event

    @contextmanager
    def counting(self, event: Event) -> Iterator[None]:
        before = self._event
        try:
            self.count(event)
            yield
        finally:
            self.count(before)

    def _counter(self, event: Event) -> int:
        """The present worker's descriptor. It has one at a time, so that none is multiplexed."""
        runner, sharing = self.runner, self._sharing[self.runner]
        if sharing.counter and sharing.counter[0] != event:
            runner.ask_own("close", sharing.counter[1])
            sharing.counter = None
        if not sharing.counter:
            sharing.counter = event, runner.ask_own("open_counter", *event, runner.harness.perf_event_open)
        return sharing.counter[1]

    def blank(self, *shape: int) -> Calls:
        """Room for a script of so many calls, to be written in place."""
        words = np.frombuffer(self._memory, np.int64, math.prod(shape) * WORDS, self._used)
        self.reserve(words.nbytes)
        return words.reshape(*shape, WORDS)

    def run(self, script: Calls) -> NDArray[np.int64]:
        """Each call's result, until the next `begin`. Raises ScriptError or CounterError."""
        if not self._event:
            return self._run(script)
        calls = script.reshape(-1, WORDS)
        size = 8 * READING_WORDS
        start = self.reserve(2 * size * len(calls))
        wrapped = self.blank(len(calls), 3)
        wrapped[:] = self.runner.addresses.read, self._counter(self._event), 0, size
        wrapped[:, 1] = calls
        wrapped[:, ::2, 2] = start + size * np.arange(2 * len(calls)).reshape(-1, 2)
        try:
            results = self._run(wrapped)
        except ScriptError as error:
            raise ScriptError(str(error), error.call // 3) from None
        if (results.reshape(-1, 3)[:, ::2] != size).any():
            raise CounterError("the counter does not count")
        readings = self.table(start, len(calls), 2 * size).view(np.int64)
        return differences(readings.reshape(-1, 2, READING_WORDS))

    def _run(self, script: Calls) -> NDArray[np.int64]:
        count, start = script.size // WORDS, self.base + script.ctypes.data - self._own_base
        results = np.frombuffer(self._memory, np.int64, count, self._used)
        results[:] = _UNWRITTEN
        try:
            self.runner.ask(SCRIPT_SECONDS, "run", start, self.reserve(count * RESULT_BYTES), count)
        except ChildError as error:
            raise ScriptError(str(error), min(int((results != _UNWRITTEN).sum()), count - 1)) from None
        return results


def differences(readings: NDArray[np.int64]) -> NDArray[np.int64]:
    """Of pairs of readings. A count that was scaled up from part of the time would be a guess."""
    counts, enabled, running = (readings[:, 1] - readings[:, 0]).T
    if (enabled != running).any():
        raise CounterError(
            "the counter was multiplexed with another program's; --clock calibrated needs none"
        )
    if not counts.any():
        raise CounterError("the counter does not count")
    return np.asarray(counts)
