"""The parent's side of the sandbox. Times and registers from there may have been forged by the code."""

import math
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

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
    Ahead,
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
_WORKER_SECONDS, _LONGEST_WAIT = 30.0, 1e6
"""The second is within what `poll` takes."""
_LARGEST_NUMBER = 1 << 50
_WITNESS_VISITS = 24
_FREE_SECONDS = 0.05
"""Of each sandbox, which do not count as the snippet's time: it may only be waiting for quiet."""
_MOST_RUNS = 16_000
"""In a sandbox, so that its script fits."""
_SLOW_PASS = 3_000_000
"""Ticks. Code that takes longer gets one visit in a sandbox."""
_LONG_PASS = 20_000
"""Ticks. A pass of the timing loop that takes longer gets fewer copies, to fit a scrap of quiet."""
_WIDEST = 8
"""Instructions a cycle, though a coarse timer may show more."""
_UNPACED = Pacing()
_AHEAD = 0, 2
_AS_LONG = 2
"""Runs that were made ahead serve for those that are asked for, unless these are so many times as long."""
_GARBLED = "it damaged the process that was timing it"

_Rows = NDArray[np.int64]


@dataclass(slots=True)
class Allowance:
    seconds: float
    """What a snippet has left of its time."""


class Visits(NamedTuple):
    """Those of one take, with a row for each."""

    passes: NDArray[np.int64]
    ticks: NDArray[np.int64]
    state: bytes
    """The registers after the last."""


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
    with_copies: "Callable[[int], Attempt] | None" = None
    """Makes it again with fewer, if nothing else rests on their number."""
    ahead: dict[int, Visits] = field(default_factory=dict)
    """The visits that followed its pilot, by the take that they are for."""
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
        self._asks_singly = False
        """A worker has been lost, so the next loss must show which attempt is to blame."""
        self.why_unsandboxed: str | None = None
        self.store_bypass: str | None = None
        self._confine()
        self.calibration = Calibration(self.runner)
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
        if isinstance(answer := self._ask("trace", 0, {attempt: [counts]})[attempt], FaultError):
            raise answer
        states, attempt.pages = answer
        return list(map(bytes.fromhex, states))

    def pilot(self, batch: Sequence[Attempt], passes: Sequence[int]) -> Batch:
        """Takes alternate between two processes, and starting one costs more than a take does.

        So the first and the third follow at once in the pilot's sandbox, and wait here for the engine.
        """
        scale = self.calibration.scale
        # With a tick for a pass, these are the lengths of runs in ticks.
        paces = np.full(len(batch) * len(_AHEAD) * self.visits_each, 1 / scale.ticks_per_cycle)
        lengths = sizing.passes_for(paces, np.full(len(paces), scale.stretch), 0 * paces)
        takes = lengths.reshape(len(batch), len(_AHEAD), -1, 2).tolist()
        requests = {
            x: [x.pages, [_pilot_scale(x, passes) * n for n in passes], self._ahead(x, own)]
            for x, own in zip(batch, takes, strict=True)
        }
        found: dict[Attempt, _Rows | FaultError] = {}
        for attempt, answer in self._ask("pilot", _FREE_SECONDS, requests).items():
            if isinstance(answer, FaultError):
                found[attempt] = answer
                continue
            (ticks, made, attempt.pages), times = answer, _pilot_scale(attempt, passes)
            ticks = [min(max(x, 0), _LARGEST_NUMBER) // times for x in ticks]
            attempt.pass_ticks, found[attempt] = min(ticks), np.array([ticks])
            for take, (own, result) in zip(_AHEAD, made, strict=False):
                attempt.ahead[take] = Visits(np.array(own), _table(attempt, *result), attempt.saved_state)
        return self._gathered(_places(batch), found)

    def _ahead(self, attempt: Attempt, takes: Sequence[Sequence[Sequence[int]]]) -> Ahead:
        ticks = self.calibration.scale.ticks_per_cycle
        is_plain = attempt.stage.pacing == _UNPACED and not self.harness.emulated
        count = _most_visits(attempt) // self.visits_each if is_plain else 0
        size = attempt.shape.long * attempt.shape.instructions * ticks
        paces = size / _WIDEST, size * sizing.DENSE_CYCLES, _LONG_PASS
        return Ahead(
            self._references, takes[:count], paces, sizing.LONGER, self.calibration.warming_cycles * ticks
        )

    def shorten(self, attempt: Attempt) -> None:
        if attempt.with_copies and attempt.pass_ticks > _LONG_PASS:
            copies = math.ceil(attempt.shape.long * _LONG_PASS / attempt.pass_ticks)
            shorter = attempt.with_copies(copies)
            attempt.pass_ticks = int(attempt.pass_ticks * copies / attempt.shape.long)
            attempt.program, attempt.stage, attempt.shape = shorter.program, shorter.stage, shorter.shape

    def visit(
        self, batch: Sequence[Attempt], passes: NDArray[np.int64], warming: Indices, takes: Indices
    ) -> Batch:
        """Every sandbox is a process of its own, and starts on a cold core."""
        places, requests, rows = _places(batch), {}, dict[Attempt, _Rows | FaultError]()
        for attempt, own in places.items():
            take = int(takes[own[0]])
            made = attempt.ahead.pop(take, None)
            if made and (not take or passes[own[0], 1] < _AS_LONG * made.passes[0, 1]):
                del own[len(made.passes) :]
                passes[own], rows[attempt] = made.passes[: len(own)], made.ticks[: len(own)]
                attempt.saved_state = made.state
            elif attempt.allowance.seconds < attempt.last_seconds:
                rows[attempt] = OutOfTimeError()
            else:
                del own[_most_visits(attempt) :]
                passes[own] = wanted = _fitted(passes[own], attempt.stage.pacing)
                requests[attempt] = [
                    attempt.pages,
                    Order(self._references, wanted.tolist(), int(warming[own[0]])),
                ]
        for attempt, answer in self._ask("visit", _FREE_SECONDS, requests).items():
            rows[attempt] = answer if isinstance(answer, FaultError) else _table(attempt, *answer)
        found = self._gathered(places, rows)
        # The worker runs no user code, so no snippet can spoil the baseline that others are judged by.
        witness = listen(self.runner, self.calibration, _WITNESS_VISITS)
        starts = [batch[at].stage.restarts for at in found.done]
        return found._replace(starts=starts, passes=passes[found.done], trusted=witness)

    def _gathered(
        self, places: Mapping[Attempt, list[int]], found: Mapping[Attempt, _Rows | FaultError]
    ) -> Batch:
        done, tables, states, faults = list[int](), list[_Rows](), list[bytes](), dict[int, FaultError]()
        for attempt, own in places.items():
            if isinstance(rows := found.get(attempt), FaultError):
                faults[own[0]] = rows
            elif rows is not None:
                done += own
                tables.append(rows)
                states += [attempt.saved_state or bytes(self.harness.state_bytes)] * len(own)
        saved = np.frombuffer(b"".join(states), np.uint8).reshape(len(done), self.harness.state_bytes)
        ticks = np.vstack(tables or [np.empty((0, 0), np.int64)]).clip(0, _LARGEST_NUMBER)
        return Batch(np.array(done, np.intp), ticks, faults, saved)

    def _ask(
        self, method: str, free_seconds: float, arguments: Mapping[Attempt, Sequence[object]]
    ) -> dict[Attempt, Any]:
        """Each attempt's result or its fault. One request has them all, since a turn costs cold caches.

        Those that get neither must come again.
        """
        found: dict[Attempt, Any] = {x: OutOfTimeError() for x in arguments if x.allowance.seconds <= 0}
        asked = [x for x in arguments if x not in found][: 1 if self._asks_singly else None]
        if not (seconds := {x: x.allowance.seconds + free_seconds for x in asked}):
            return found
        self._confine()
        requests = [(x.program, x.stage, own, *arguments[x]) for x, own in seconds.items()]
        try:
            answers = self.runner.ask(
                min(sum(seconds.values()), _LONGEST_WAIT) + _WORKER_SECONDS, "each", method, requests
            )
        except ChildError as error:
            self._asks_singly, lost = True, FaultError(f"its sandbox was lost ({error})")
            return found | dict.fromkeys(seconds, lost) if len(seconds) == 1 else found
        for attempt, (answer, taken) in zip(seconds, answers, strict=True):
            attempt.last_seconds = max(0.0, taken - free_seconds)
            attempt.allowance.seconds -= attempt.last_seconds
            found[attempt] = _result(answer)
        return found


def _places(batch: Sequence[Attempt]) -> dict[Attempt, list[int]]:
    """One sandbox serves all the places of a program."""
    places: dict[Attempt, list[int]] = {}
    for at, attempt in enumerate(batch):
        places.setdefault(attempt, []).append(at)
    return places


def _pilot_scale(attempt: Attempt, passes: Sequence[int]) -> int:
    """A pass of a loop that is not unrolled is too short for the timer."""
    pacing = attempt.stage.pacing
    return max(min(pacing.least // 4, pacing.most or pacing.least) // max(passes), 1)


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
        return FaultError(value)
    if kind == "trap":
        return TrapError(Trap(*value))
    if value is None or abs(value) == signal.SIGALRM:
        return OutOfTimeError()
    with suppress(ValueError):
        if abs(value) != signal.SIGKILL:
            return FaultError(f"{_GARBLED} ({signal.Signals(abs(value)).name})")
    return FaultError(_GARBLED)
