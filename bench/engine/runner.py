"""The parent's side of a worker: its process, the host's harness, and the reference kernels in it."""

import ctypes
import json
import os
import pickle
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from opbench.bench.engine.counter import CounterError
from opbench.bench.engine.script import References
from opbench.snippets.child import Child, ChildError
from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.harness import Harness
from opbench.targets.target import Target

_SETUP_SECONDS = 60.0
IN_A_PASS = References(empty=0, adds=100, multiplies=50, issue=240, stores=120)
"""Instructions in a pass of each reference kernel. Every likely width divides those of the canaries."""
FENCED_LINKS = 12
"""Multiplies between two fences, in the kernels that try those."""

_OwnCode = tuple[bytes, bytes, list[bytes]]


class Addresses(NamedTuple):
    """Where things lie in the worker."""

    copy: int
    read: int
    sync: int
    """memcpy(3), read(2), and the harness's `sync_code` or 0."""
    code: int
    """Room for programs."""
    line: int
    """For the canary of stores."""
    empty: int
    adds: int
    multiplies: int
    stores: int
    """As in `References`."""
    dense: int
    fillers: Sequence[int]
    fences: Sequence[int]
    """A kernel for each of the harness's."""


def check_cpu(cpu: int) -> int:
    allowed = sorted(os.sched_getaffinity(0))
    if cpu not in allowed:
        raise InputError(f"there is no CPU {cpu} for this process; it may use {', '.join(map(str, allowed))}")
    return cpu


class Runner:
    def __init__(self, target: Target, child: Child, twin: "Runner | None" = None) -> None:
        """It shares its harness and its kernels' code with a `twin`."""
        self._target, self._child = target, child
        self._addresses: Addresses | None = None
        child.start()  # It loads while the harness's module does.
        assert target.harness
        self.harness: Harness = twin.harness if twin else target.harness(self)
        self._own_code: _OwnCode = twin._own_code if twin else self._kernels()

    def close(self) -> None:
        self._child.close()
        self._addresses = None

    def move_to(self, cpu: int) -> None:
        self._child.move_to(cpu)

    @property
    def pid(self) -> int:
        return self._child.start().pid

    def ask(self, timeout: float, *request: object) -> Any:
        """Raises ChildError if the worker dies, and the next request starts another."""
        try:
            answer = json.loads(self._child.ask(pickle.dumps(request), timeout))
        except BaseException:
            self.close()
            raise
        if "refused" in answer:
            raise CounterError(answer["refused"])
        if "error" in answer:
            self.close()
            raise OpbenchError(f"this host does not let opbench run code: {answer['error']}")
        return answer["result"]

    def ask_own(self, *request: object) -> Any:
        """A request that runs only opbench's own code, which must not fail."""
        try:
            return self.ask(_SETUP_SECONDS, *request)
        except ChildError as error:
            raise OpbenchError(f"the timing loop does not run on this host: {error}") from None

    def ticks(self, script: bytes) -> list[int]:
        """The results of a short script of reference kernels."""
        return list(self.ask_own("run_own", script))

    def call(self, code: bytes, data: bytes) -> bytes:
        return bytes.fromhex(self.ask_own("call", code, data))

    def auxiliary(self, key: int) -> int:
        getauxval = ctypes.CDLL(None).getauxval
        getauxval.restype = ctypes.c_ulong
        return int(getauxval(ctypes.c_ulong(key)))

    @property
    def addresses(self) -> Addresses:
        """Those of the present worker, which is prepared first if it is new."""
        if not self._addresses:
            found = self.ask_own("prepare", *self._own_code)
            empty, adds, multiplies, stores, dense, *rest = found.pop("kernels")
            fillers, fences = rest[: len(self.harness.fillers)], rest[len(self.harness.fillers) :]
            self._addresses = Addresses._make(
                (*found.values(), empty, adds, multiplies, stores, dense, fillers, fences)
            )
        return self._addresses

    def _kernels(self) -> _OwnCode:
        harness = self.harness
        bodies = [
            (),
            [harness.cycle] * IN_A_PASS.adds,
            [harness.multiply] * IN_A_PASS.multiplies,
            harness.stores * (IN_A_PASS.stores // len(harness.stores)),
            harness.dense,
            *([filler] * IN_A_PASS.issue for filler in harness.fillers),
            *([harness.restart, *[harness.multiply] * FENCED_LINKS, *fence] for fence in harness.fences),
        ]
        encode = cache(self._target.encode)
        kernels = [harness.bare_frame(b"".join(encode(x) or b"" for x in body)) for body in bodies]
        return harness.sync_code, harness.sampler_code(), kernels
