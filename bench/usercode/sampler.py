"""The parent's side of the sandbox. Times and registers from there may have been forged by the code."""

import math
import os
import signal
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opbench.bench.engine.canary import glance, listen
from opbench.bench.engine.program import FaultError, OutOfTimeError
from opbench.bench.engine.rounds import VISIT_RESULTS, Batch, Rounds
from opbench.bench.engine.runner import Runner, check_cpu
from opbench.bench.engine.scale import measure_scale
from opbench.bench.engine.script import RUN_CYCLES
from opbench.bench.engine.thresholds import CLEAN_IN_A_BATCH, HEAVY_RATE
from opbench.bench.usercode.job import GUARD_SLOTS, Confinement, Framed, Learnt, Order, Stage, Trap, TrapError
from opbench.snippets.blocks.seeds import THREAD_POINTER
from opbench.snippets.child import Child, ChildError
from opbench.targets.errors import OpbenchError
from opbench.targets.target import Target
from opbench.targets.user_code import user_code

# What Python and an emulator need in order to start.
_PASSED_ON = (
    "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE", "PYTHONNOUSERSITE",
    "PYTHONPYCACHEPREFIX", "PYTHONDONTWRITEBYTECODE", "HOME", "QEMU_LD_PREFIX", "QEMU_CPU",
)  # fmt: skip
_WORKER_SECONDS = 30.0
_LARGEST_NUMBER = 1 << 50
_WITNESS_VISITS = 24
_FREE_SECONDS = 0.05
"""Of each sandbox, which do not count as the snippet's time: it may only be waiting for quiet."""
_GARBLED = "it damaged the process that was timing it"


@dataclass(slots=True)
class Allowance:
    seconds: float
    """What a snippet has left of its time."""


@dataclass(eq=False, slots=True)
class Attempt:
    """One way to run a snippet."""

    program: Framed
    stage: Stage
    instances: int
    heavy: int
    """In a pass of its loop: copies of the snippet, and operations that draw much current."""
    allowance: Allowance
    learnt: Learnt = field(default_factory=Learnt)
    last_seconds: float = 0.0
    stretch: int = 1
    saved_state: bytes = b""


class SandboxSampler:
    """Visits each program in a confined process of its own."""

    most_visits, scarce_visits, most_programs = 16, 64, 256

    def __init__(self, target: Target, cpu: int, allow_unsandboxed: bool) -> None:
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        # The kernel would go on writing to glibc's rseq area in a sandbox, which does not have that memory.
        environment["GLIBC_TUNABLES"] = "glibc.pthread.rseq=0"
        child = Child("opbench.bench.usercode.worker", cpu=check_cpu(cpu), sealed=environment)
        self.runner = Runner(target, child)
        self.harness = self.runner.harness
        system = user_code(target).system
        routines = system.routines(GUARD_SLOTS, THREAD_POINTER)
        self._confinement = Confinement(
            routines, system.pc_offset, system.audit_arch, system.calls, self.harness.state_bytes
        )
        self._allow_unsandboxed, self._confined_worker = allow_unsandboxed, 0
        self.why_unsandboxed: str | None = None
        self._confine()
        self.scale = measure_scale(self.runner)

    def _confine(self) -> None:
        if self._confined_worker == self.runner.pid:
            return
        _ = self.runner.addresses  # Prepares the worker.
        self.why_unsandboxed = self.runner.ask_own("confine", self._confinement)
        if self.why_unsandboxed and not self._allow_unsandboxed:
            self.runner.close()
            raise OpbenchError(
                f"the sandbox's seccomp filter cannot be installed here ({self.why_unsandboxed}). "
                "To run code that you trust without it, give --allow-unsandboxed."
            )
        self._confined_worker = self.runner.pid

    def trace(self, attempt: Attempt, counts: Sequence[int]) -> list[bytes]:
        """The registers after each of these numbers of passes."""
        return list(map(bytes.fromhex, self._request("trace", attempt, counts)))

    def visit(self, batch: Sequence[Attempt]) -> Batch[Attempt]:
        visited: list[Attempt] = []
        tables, instances = [], []
        errors: dict[Attempt, Exception] = {}
        for attempt, wanted in Counter(batch).items():
            try:
                table, passes = self._visit(attempt, max(wanted, CLEAN_IN_A_BATCH))
            except FaultError as error:
                errors[attempt] = error
                continue
            tables.append(table)
            visited += [attempt] * len(table)
            instances.append(passes * attempt.instances)
        if not visited:
            return Batch([], None, errors)
        # The worker runs no user code, so no snippet can spoil the baseline that others are judged by.
        witness = listen(self.runner, self.scale, _WITNESS_VISITS)
        starts = [attempt.stage.restarts for attempt in visited]
        rounds = Rounds.of_scripts(np.concatenate(tables), np.concatenate(instances), starts)
        return Batch(visited, rounds, errors, witness)

    def glance(self) -> list[list[int]]:
        return glance(self.runner, self.scale)

    def saved_state(self, attempt: Attempt) -> bytes:
        return attempt.saved_state

    def _visit(self, attempt: Attempt, visits: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """A row of results for each visit, and the passes of its short and its long run."""
        if attempt.allowance.seconds < attempt.last_seconds:
            raise OutOfTimeError
        self._confine()
        scale = self.scale
        ticks = RUN_CYCLES * attempt.stretch * scale.stretch * scale.ticks_per_cycle
        visits = 1 if self.harness.emulated else visits
        warming = self.harness.warming_cycles * scale.ticks_per_cycle * (not self.harness.emulated)
        dense = attempt.heavy / HEAVY_RATE * scale.ticks_per_cycle if attempt.stretch == 1 else math.inf
        order = Order(
            scale.reference_calls(self.runner.addresses), ticks, warming, dense, visits, attempt.learnt
        )
        text, passes, state, *learnt = self._request("visit", attempt, order, _FREE_SECONDS)
        if max(map(max, passes)) >= _LARGEST_NUMBER:
            raise FaultError(_GARBLED)
        attempt.saved_state, attempt.learnt = bytes.fromhex(state), Learnt(*learnt)
        table = np.frombuffer(bytes.fromhex(text), np.int64).reshape(-1, VISIT_RESULTS)
        return table.clip(0, _LARGEST_NUMBER), np.array(passes, np.float64)

    def _request(self, method: str, attempt: Attempt, argument: object, free_seconds: float = 0.0) -> Any:
        if attempt.allowance.seconds <= 0:
            raise OutOfTimeError
        self._confine()
        seconds, started = attempt.allowance.seconds + free_seconds, time.monotonic()
        try:
            answer = self.runner.ask(
                seconds + _WORKER_SECONDS, method, attempt.program, attempt.stage, seconds, argument
            )
        except ChildError as error:
            raise FaultError(f"its sandbox was lost ({error})") from None
        attempt.last_seconds = max(0.0, time.monotonic() - started - free_seconds)
        attempt.allowance.seconds -= attempt.last_seconds
        return _result(answer)


def _result(answer: dict[str, Any]) -> Any:
    ((kind, value),) = answer.items()
    if kind == "result":
        return value
    if kind == "error":
        raise FaultError(value)
    if kind == "trap":
        raise TrapError(Trap(*value))
    if value is None or abs(value) == signal.SIGALRM:
        raise OutOfTimeError
    with suppress(ValueError):
        if abs(value) != signal.SIGKILL:
            raise FaultError(f"{_GARBLED} ({signal.Signals(abs(value)).name})")
    raise FaultError(_GARBLED)
