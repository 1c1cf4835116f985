"""The parent's side of the sandbox. Whatever comes from there may have been written by the measured code."""

import json
import math
import os
import signal
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from opbench.bench.engine.canary import Canary, steady
from opbench.bench.engine.runner import FaultError, Program, Runner, check_cpu
from opbench.bench.engine.sampling import Order, Sample
from opbench.bench.usercode.job import GUARD_SLOTS, Confinement, Stage, Trap, TrapError
from opbench.snippets.blocks.seeds import THREAD_POINTER
from opbench.snippets.child import Child, ChildError
from opbench.snippets.sources.source import shortened
from opbench.targets.errors import OpbenchError
from opbench.targets.target import Target
from opbench.targets.user_code import user_code

# What Python and an emulator need in order to start.
_PASSED_ON = (
    "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE", "PYTHONNOUSERSITE",
    "PYTHONPYCACHEPREFIX", "PYTHONDONTWRITEBYTECODE", "HOME", "QEMU_LD_PREFIX", "QEMU_CPU",
)  # fmt: skip
_WORKER_SECONDS = 30.0
_LARGEST_FIGURE = 1e15
_BETTER = 1.1
"""Samples that claim a canary this much better than the baseline are a reason to listen again."""
_READINGS = 50
_GARBLED = "it damaged the process that was timing it"


class OutOfTimeError(FaultError):
    pass


class SandboxRunner(Runner):
    """Samples each program in a confined process of its own, on the current `stage`."""

    stage: Stage
    seconds_left = 0.0
    """What the current snippet has left of its time, apart from waiting for a quiet core."""
    pages = 0
    """How many were mapped on demand for the last samples."""

    def __init__(self, target: Target, cpu: int, allow_unsandboxed: bool) -> None:
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        child = Child("opbench.bench.usercode.worker", cpu=check_cpu(cpu), sealed=environment)
        super().__init__(target, cpu, child)
        system = user_code(target).system
        guard, handler = system.guard(GUARD_SLOTS, THREAD_POINTER)
        self._confinement = Confinement(
            guard=guard,
            handler_offset=handler,
            pc_offset=system.pc_offset,
            audit_arch=system.audit_arch,
            calls=system.calls,
            guard_calls=system.guard_calls,
            sync_code=self.harness.sync_code,
            state_bytes=self.harness.state_bytes,
        )
        self._allow_unsandboxed, self._confined_worker = allow_unsandboxed, 0
        self.why_unsandboxed: str | None = None
        self._confine()

    def _confine(self) -> None:
        if self._confined_worker == self.pid:
            return
        self._prepare()
        self.why_unsandboxed = self._ask_own("confine", self._confinement)
        if self.why_unsandboxed and not self._allow_unsandboxed:
            self.close()
            raise OpbenchError(
                f"the sandbox's seccomp filter cannot be installed here ({self.why_unsandboxed}). "
                "To run code that you trust without it, give --allow-unsandboxed."
            )
        self._confined_worker = self.pid

    def trace(self, program: Program, counts: Sequence[int]) -> list[bytes]:
        """The registers after each of these numbers of passes."""
        states = self._request("trace", program, 0.0, counts)
        if not isinstance(states, list) or len(states) != len(counts):
            raise FaultError(_GARBLED)
        return [self._state(state) for state in states]

    def sample(self, program: Program, order: Order) -> tuple[list[Sample], bytes]:
        answer = self._request("time", program, order.patience, order)
        with suppress(TypeError, ValueError, OverflowError):
            rows, state, pages = answer
            samples, self.pages = [Sample(*map(float, row)) for row in rows], int(pages)
            if samples and all(abs(x.cycles) < _LARGEST_FIGURE and not math.isnan(x.canary) for x in samples):
                return samples, self._state(state)
        raise FaultError(_GARBLED)

    def _state(self, text: Any) -> bytes:
        with suppress(TypeError, ValueError):
            if len(state := bytes.fromhex(text)) == self.harness.state_bytes:
                return state
        raise FaultError(_GARBLED)

    def _request(self, method: str, program: Program, patience: float, argument: object) -> Any:
        if self.seconds_left <= 0:
            raise OutOfTimeError
        self._confine()
        seconds, started = self.seconds_left + patience, time.monotonic()
        try:
            status, text = self._ask(
                seconds + _WORKER_SECONDS, method, tuple(program), self.stage, seconds, argument
            )
        except ChildError as error:
            raise FaultError(f"its sandbox was lost ({error})") from None
        self.seconds_left -= max(0.0, time.monotonic() - started - patience)
        return _result(status, text)


def _result(status: int | None, text: str) -> Any:
    if status is None or signal.SIGALRM in (status, -status):
        raise OutOfTimeError
    with suppress(ValueError, TypeError, RecursionError, AttributeError):
        ((kind, value),) = json.loads(text).items()
        if kind == "result":
            return value
        if kind == "error":
            raise FaultError(shortened(str(value), 200))
        if all(isinstance(x, int) and abs(x) < 1 << 64 for x in value):
            raise TrapError(Trap(*value))
    with suppress(ValueError):
        if abs(status) != signal.SIGKILL:
            raise FaultError(f"{_GARBLED} ({signal.Signals(abs(status)).name})")
    raise FaultError(_GARBLED)


class GuardedCanary(Canary):
    """Learns only from readings that no snippet could have made up, since its baseline outlives them."""

    def __init__(self, runner: Runner, cpu_model: str) -> None:
        self._runner, self._is_listening = runner, True
        super().__init__(runner, cpu_model)
        self._is_listening = False

    def observe(self, readings: Iterable[float]) -> None:
        if self._is_listening:
            super().observe(readings)
        elif self.baseline is None or min(readings, default=math.inf) < self.baseline / _BETTER:
            super().observe(steady(self._runner.listen(_READINGS)))
