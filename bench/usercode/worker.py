"""The process that forks a sandbox for each request. It runs none of the user's code itself.

A fork starts from memory that no snippet has touched, and is gone before the next one starts.
"""

import ctypes
import gc
import json
import math
import os
import resource
import select
import signal
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from opbench.bench.engine import arena
from opbench.bench.engine.worker import Worker
from opbench.bench.usercode import seccomp
from opbench.bench.usercode.guard import Guard
from opbench.bench.usercode.job import Confinement, Framed, Order, Stage, TrapError
from opbench.bench.usercode.staged import StagedCode, code_span
from opbench.snippets.child import serve
from opbench.snippets.limits import limit_memory, lower_limit

MEMORY_HEADROOM = 96 << 20
MAX_ANSWER_BYTES = 4 << 20
GRACE_SECONDS = 1.0
"""How long after its alarm a sandbox is killed."""

_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE = 1, 4
_ANSWER = 0
"""The sandbox's end of its pipe. Its only other descriptor is its own memory."""
_DESCRIPTOR_LIMIT = 256
"""The worker inherits three descriptors, and opens a few."""
_prctl = ctypes.CDLL(None).prctl
# `os.fork` takes twice as long, for the sake of threads that this process does not have.
_fork = ctypes.PyDLL(None, use_errno=True).fork


class SandboxWorker(Worker):
    def confine(self, rules: Confinement) -> str | None:
        """Why the filter cannot be installed, if it cannot. Without it, later requests run unfiltered."""
        self._rules, self._guard, self._is_filtered = rules, Guard(rules), True
        gc.freeze()  # A collection in a fork would copy every page that it visits.
        status, answer = self._forked(10.0, seccomp.Filter(rules, range(0), _ANSWER).install)
        problem = json.loads(answer).get("error") if answer else f"the process ended with status {status}"
        self._is_filtered = problem is None
        return problem

    def trace(self, program: Framed, stage: Stage, seconds: float, counts: Sequence[int]) -> Any:
        """The registers after each of these numbers of passes."""

        def work(staged: StagedCode) -> list[str]:
            states = []
            for passes in counts:
                staged.run(passes)
                states.append(arena.read_saved_state(self._rules.state_bytes).hex())
            return states

        return self._confined(program, stage, seconds, work)

    def visit(self, program: Framed, stage: Stage, seconds: float, order: Order) -> Any:
        def work(staged: StagedCode) -> Any:
            results, passes = staged.visit(order)
            return results.tobytes().hex(), passes, arena.read_saved_state(self._rules.state_bytes).hex()

        return self._confined(program, stage, seconds, work)

    def _confined(
        self, program: Framed, stage: Stage, seconds: float, work: Callable[[StagedCode], Any]
    ) -> Any:
        code, state, memory = program
        call_filter = seccomp.Filter(self._rules, code_span(code, stage), _ANSWER)

        def inside() -> Any:
            arena.write_inputs(state, memory)
            staged = StagedCode(self._guard, self._sample, code, stage)
            limit_memory(MEMORY_HEADROOM)
            lower_limit(resource.RLIMIT_CPU, math.ceil(seconds + 2 * GRACE_SECONDS))
            _prctl(_PR_SET_DUMPABLE, ctypes.c_long(0))  # A core handler's pipe ignores RLIMIT_CORE.
            self._guard.arm()
            signal.setitimer(signal.ITIMER_REAL, seconds)
            if self._is_filtered:
                call_filter.install()
            return work(staged)

        return self._forked(seconds + GRACE_SECONDS, inside)

    def _forked(self, seconds: float, work: Callable[[], Any]) -> tuple[int | None, str]:
        """The exit code, or None if it had to be stopped; and whatever it wrote."""
        parent, (reading, writing) = os.getpid(), os.pipe()
        if (pid := _fork()) < 0:
            raise OSError(f"cannot start a process: {os.strerror(ctypes.get_errno())}")
        if pid == 0:
            _live_and_answer(parent, writing, work)
        try:
            os.close(writing)
            answer, is_over = _read_all(reading, time.monotonic() + seconds)
        finally:
            os.kill(pid, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            os.close(reading)
        return status if is_over else None, answer.decode("ascii", "replace")


def _live_and_answer(parent: int, descriptor: int, work: Callable[[], Any]) -> NoReturn:
    try:
        os.dup2(descriptor, _ANSWER)
        os.closerange(_ANSWER + 1, _DESCRIPTOR_LIMIT)
        _prctl(_PR_SET_PDEATHSIG, ctypes.c_long(signal.SIGKILL))
        if os.getppid() == parent:
            try:
                answer: dict[str, Any] = {"result": work()}
            except TrapError as error:
                answer = {"trap": error.trap}
            except OSError as error:
                answer = {"error": str(error)}
            rest = memoryview(json.dumps(answer).encode())
            while rest:
                rest = rest[os.write(_ANSWER, rest) :]
    finally:
        os._exit(0)


def _read_all(descriptor: int, deadline: float) -> tuple[bytes, bool]:
    """What was written, and whether the writer ended by itself within the limits."""
    answer = bytearray()
    while len(answer) <= MAX_ANSWER_BYTES:
        if not select.select([descriptor], [], [], max(0.0, deadline - time.monotonic()))[0]:
            return b"", False
        if not (piece := os.read(descriptor, 1 << 16)):
            return bytes(answer), True
        answer += piece
    return b"", True


if __name__ == "__main__":
    lower_limit(resource.RLIMIT_CORE, 0)
    serve(SandboxWorker().answer)
