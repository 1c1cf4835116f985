"""The parent's side of the sandbox. Times and registers from there may have been forged by the code."""

import os
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opbench.bench.engine import sizing
from opbench.bench.engine.calibration import Calibration
from opbench.bench.engine.canary import listen
from opbench.bench.engine.engine import Batch
from opbench.bench.engine.program import FaultError, OutOfTimeError, Shape
from opbench.bench.engine.rounds import VISIT_RESULTS, Indices
from opbench.bench.engine.runner import Runner, check_cpu
from opbench.bench.engine.script import ROUNDS, ReferenceCalls
from opbench.bench.usercode.job import (
    GUARD_SLOTS,
    Confinement,
    Framed,
    Order,
    Pacing,
    Pages,
    Stage,
    Trap,
    TrapError,
)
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
_MOST_RUNS = 16_000
"""In a sandbox, so that its script fits."""
_SLOW_PASS = 3_000_000
"""Ticks. Code that takes longer gets one visit in a sandbox."""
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
    shape: Shape
    """An instance is a copy of the snippet."""
    allowance: Allowance
    pages: Pages = ()
    last_seconds: float = 0.0
    pass_ticks: int = 0
    saved_state: bytes = b""
    first: tuple[NDArray[np.int64], NDArray[np.int64]] | None = None
    """The passes and the ticks of the visits that followed its pilot."""
    result: None = None


class SandboxSampler:
    """Visits each program in a confined process of its own."""

    most_programs, visits, visits_each = 64, (0, 256), 4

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
        self.store_bypass: str | None = None
        self._confine()
        self.calibration, self._chance = Calibration(self.runner), np.random.default_rng()
        self._known_references = (0, 0), ReferenceCalls(b"", b"")

    def _confine(self) -> None:
        if self._confined_worker == self.runner.pid:
            return
        _ = self.runner.addresses  # Prepares the worker.
        self.why_unsandboxed, self.store_bypass = self.runner.ask_own("confine", self._confinement)
        if self.why_unsandboxed and not self._allow_unsandboxed:
            self.runner.close()
            raise OpbenchError(
                f"the sandbox's seccomp filter cannot be installed here ({self.why_unsandboxed}). "
                "To run code that you trust without it, give --allow-unsandboxed."
            )
        self._confined_worker = self.runner.pid

    @property
    def _references(self) -> ReferenceCalls:
        """Those of the present worker."""
        self._confine()
        if (key := (self._confined_worker, self.calibration.filler)) != self._known_references[0]:
            self._known_references = key, self.calibration.reference_calls(self.runner.addresses)
        return self._known_references[1]

    def trace(self, attempt: Attempt, counts: Sequence[int]) -> list[bytes]:
        """The registers after each of these numbers of passes."""
        states, attempt.pages = self._request("trace", attempt, 0, counts)
        return list(map(bytes.fromhex, states))

    def pilot(self, batch: Sequence[Attempt], passes: Sequence[int]) -> Batch:
        """Each program's first visits follow at once in the same sandbox, and wait here for the engine."""
        scale = self.calibration.scale
        lengths = np.full(1 if self.harness.emulated else self.visits_each, float(scale.stretch))

        def ticks(attempt: Attempt, places: list[int]) -> tuple[list[int], NDArray[np.int64]]:
            # A pass of a loop that is not unrolled is too short for the timer.
            pacing, shape = attempt.stage.pacing, attempt.shape
            times = max(min(pacing.least // 4, pacing.most or pacing.least) // max(passes), 1)
            counts = [times * count for count in passes]
            answer = self._request("pilot", attempt, _FREE_SECONDS, attempt.pages, counts)
            found = np.array([[min(max(x, 0), _LARGEST_NUMBER) // times for x in answer]])
            attempt.pass_ticks = int(found.min())
            pace = sizing.pace_of(found / scale.ticks_per_cycle, np.array(shape.long * shape.instructions))
            own = lengths[: _most_visits(attempt)]
            wanted = _fitted(sizing.passes_for(pace.repeat(len(own)), own, 0 * own, self._chance), pacing)
            answer = self._ask(
                attempt, _FREE_SECONDS, "first_visit", Order(self._references, wanted.tolist(), 0)
            )
            attempt.first = wanted, _table(attempt, *answer)
            return places, found

        return self._each(batch, ticks)

    def shorten(self, attempt: Attempt) -> None:
        pass

    def visit(
        self, batch: Sequence[Attempt], passes: NDArray[np.int64], warming: Indices, takes: Indices
    ) -> Batch:
        """Every sandbox is a process of its own, and starts on a cold core."""

        def visits(attempt: Attempt, places: list[int]) -> tuple[list[int], NDArray[np.int64]]:
            if first := attempt.first:
                attempt.first, places = None, places[: len(first[0])]
                passes[places] = first[0][: len(places)]
                return places, first[1][: len(places)]
            if attempt.allowance.seconds < attempt.last_seconds:
                raise OutOfTimeError
            places = places[: _most_visits(attempt)]
            passes[places] = wanted = _fitted(passes[places], attempt.stage.pacing)
            order = Order(self._references, wanted.tolist(), int(warming[places[0]]))
            return places, _table(
                attempt, *self._request("visit", attempt, _FREE_SECONDS, attempt.pages, order)
            )

        found = self._each(batch, visits)
        # The worker runs no user code, so no snippet can spoil the baseline that others are judged by.
        witness = listen(self.runner, self.calibration, _WITNESS_VISITS)
        starts = [batch[at].stage.restarts for at in found.done]
        return found._replace(starts=starts, passes=passes[found.done], trusted=witness)

    def _each(
        self,
        batch: Sequence[Attempt],
        run: Callable[[Attempt, list[int]], tuple[list[int], NDArray[np.int64]]],
    ) -> Batch:
        """One sandbox for all the places of a program."""
        places, faults = defaultdict[Attempt, list[int]](list), dict[int, FaultError]()
        done, tables, states = list[int](), list[NDArray[np.int64]](), list[bytes]()
        for at, attempt in enumerate(batch):
            places[attempt].append(at)
        for attempt, own in places.items():
            try:
                own, table = run(attempt, own)
            except FaultError as error:
                faults[own[0]] = error
                continue
            done += own
            tables.append(table)
            states += [attempt.saved_state] * len(own)
        saved = np.frombuffer(b"".join(states), np.uint8).reshape(len(done), self.harness.state_bytes)
        ticks = np.vstack(tables or [np.empty((0, 0), np.int64)]).clip(0, _LARGEST_NUMBER)
        return Batch(np.array(done, np.intp), ticks, faults, saved)

    def _request(self, method: str, attempt: Attempt, free_seconds: float, *arguments: object) -> Any:
        if attempt.allowance.seconds <= 0:
            raise OutOfTimeError
        self._confine()
        seconds = attempt.allowance.seconds + free_seconds
        return self._ask(attempt, free_seconds, method, attempt.program, attempt.stage, seconds, *arguments)

    def _ask(self, attempt: Attempt, free_seconds: float, *request: object) -> Any:
        started = time.monotonic()
        try:
            answer = self.runner.ask(attempt.allowance.seconds + free_seconds + _WORKER_SECONDS, *request)
        except ChildError as error:
            raise FaultError(f"its sandbox was lost ({error})") from None
        attempt.last_seconds = max(0.0, time.monotonic() - started - free_seconds)
        attempt.allowance.seconds -= attempt.last_seconds
        return _result(answer)


def _most_visits(attempt: Attempt) -> int:
    fitting = _MOST_RUNS // (2 * ROUNDS + 1) // attempt.stage.restarts
    return 1 if attempt.pass_ticks > _SLOW_PASS else max(fitting, 1)


def _table(attempt: Attempt, ticks: str, state: str, pages: Pages) -> NDArray[np.int64]:
    """A row for each visit. What else the sandbox found goes to the attempt."""
    attempt.saved_state, attempt.pages = bytes.fromhex(state), pages
    if carried := attempt.stage.pacing.carried:  # The next sandbox goes on from here too.
        start = bytearray(attempt.program.state)
        for at in carried:
            start[at : at + 8] = attempt.saved_state[at : at + 8]
        attempt.program = attempt.program._replace(state=bytes(start))
    return np.frombuffer(bytes.fromhex(ticks), np.int64).reshape(-1, VISIT_RESULTS)


def _fitted(passes: NDArray[np.int64], pacing: Pacing) -> NDArray[np.int64]:
    """Those of short and long runs, within a program's limits. They keep their variety."""
    if not pacing.least and not pacing.most:
        return passes
    long = passes[:, 1]
    scale = min(max(pacing.least / long.mean(), 1), pacing.most / long.max() if pacing.most else np.inf)
    if scale == 1:
        return passes
    long = np.maximum((long * scale).astype(np.int64), 2)
    return np.stack((np.maximum(long // 5, 1), long), axis=1)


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
