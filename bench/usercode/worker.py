"""The process that forks a sandbox for each request, and directs it. It runs none of the user's code itself.

A fork starts from memory that no snippet has touched, and is gone before the next one starts.
"""

import ctypes
import os
import resource
import signal
import struct
import time
from collections.abc import Callable, Iterator, Sequence
from math import ceil
from typing import Any

from opbench.bench.engine.worker import Worker
from opbench.bench.usercode import seccomp
from opbench.bench.usercode.job import Ahead, Confinement, Framed, Order, Pages, Stage, TrapError
from opbench.bench.usercode.memory import Memory
from opbench.bench.usercode.sandbox import EndedError, Sandbox, Shared, hide_from_forks
from opbench.bench.usercode.staged import StagedCode
from opbench.snippets.child import serve
from opbench.snippets.limits import lower_limit

MEMORY_HEADROOM = 96 << 20
_CANNOT_SET_UP = "cannot set up its sandbox: {}"


class SandboxWorker(Worker):
    def prepare(self, sync_code: bytes, sampler_code: bytes, kernels: Sequence[bytes]) -> dict[str, object]:
        hide_from_forks()
        return super().prepare(sync_code, sampler_code, kernels)

    def confine(self, rules: Confinement) -> tuple[str | None, str | None]:
        """Why the filter cannot be installed, if it cannot, and the state of store bypass under it.

        Without the filter, later requests run unfiltered.
        """
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        self._room = Shared(rules, ctypes.cast(self._sampler, ctypes.c_void_p).value or 0)

        def install(sandbox: Sandbox) -> str | None:
            sandbox.demand([(seccomp.installing(sandbox, range(0), flags), "{}")])
            sandbox.run(b"")
            return seccomp.store_bypass(sandbox.pid)

        for flags in seccomp.FLAGS_TO_TRY:
            ((kind, value),) = _outcome(Sandbox(self._room, 10.0), install).items()
            if kind == "result":
                self._filter_flags: int | None = flags
                return None, value
        self._filter_flags = None
        problem = f"the process ended with status {value}" if kind == "ended" else value
        return problem, seccomp.store_bypass(os.getpid())

    def trace(self, program: Framed, stage: Stage, seconds: float, counts: Sequence[int]) -> Any:
        """The registers after each of these numbers of passes, and the pages that they took."""

        def work(sandbox: Sandbox) -> Any:
            staged = self._set_up(sandbox, program, stage, ())
            return [staged.state_after(passes).hex() for passes in counts], staged.pages

        return _outcome(Sandbox(self._room, seconds), work)

    def each(self, method: str, requests: Sequence[Sequence[Any]]) -> list[tuple[Any, float]]:
        """The answer to each, and its seconds."""
        answers = []
        for arguments in requests:
            started = time.monotonic()
            answers.append((getattr(self, method)(*arguments), time.monotonic() - started))
        return answers

    def pilot(
        self, program: Framed, stage: Stage, seconds: float, pages: Pages, counts: Sequence[int], ahead: Ahead
    ) -> Any:
        """The ticks of a run of each of these numbers of passes, and the passes and results of each take."""

        def work(sandbox: Sandbox) -> Any:
            staged = self._set_up(sandbox, program, stage, pages)
            ticks, takes = staged.runs(counts), list[Any]()
            try:
                for order in _orders(ahead, counts, ticks):
                    takes.append((order.passes, _visited(staged, order)))
            except TrapError:
                if not takes:  # Longer runs may go astray, and the engine has a way round that.
                    raise
            return ticks, takes, staged.pages

        return _outcome(Sandbox(self._room, seconds), work)

    def visit(self, program: Framed, stage: Stage, seconds: float, pages: Pages, order: Order) -> Any:
        return _outcome(
            Sandbox(self._room, seconds), lambda x: _visited(self._set_up(x, program, stage, pages), order)
        )

    def _set_up(self, sandbox: Sandbox, program: Framed, stage: Stage, pages: Pages) -> StagedCode:
        memory = Memory(sandbox, stage)
        staged = StagedCode(sandbox, memory, program, stage)
        limits = sandbox.limiting(memory.declared_bytes + MEMORY_HEADROOM)
        confining = limits + seccomp.installing(sandbox, staged.span, self._filter_flags)
        sandbox.demand([*staged.placing(), *memory.mapping(), (confining, _CANNOT_SET_UP)])
        staged.supply(pages)
        return staged


def _orders(ahead: Ahead, counts: Sequence[int], ticks: Sequence[int]) -> Iterator[Order]:
    best = dict(sorted(zip(counts, ticks, strict=True), reverse=True))
    (few, many), (least, dense, most) = (min(best), max(best)), ahead.paces
    pace = max((best[many] - best[few]) / (many - few), least)
    for number, visits in enumerate(ahead.takes if best[few] < most else ()):
        is_longer = number and pace < dense
        scale = (ahead.stretch if is_longer else 1) / pace
        passes = [(first := ceil(x * scale), first + ceil((y - x) * scale)) for x, y in visits]
        yield Order(ahead.references, passes, int(ahead.warming / pace) if is_longer else 0)


def _visited(staged: StagedCode, order: Order) -> Any:
    return staged.visit(order).tobytes().hex(), staged.state.hex(), staged.pages


def _outcome(sandbox: Sandbox, work: Callable[[Sandbox], Any]) -> dict[str, Any]:
    """It ends the sandbox. `ended` has the exit code, or None if it had to be stopped."""
    is_late = False
    try:
        return {"result": work(sandbox)}
    except TrapError as error:
        return {"trap": error.trap}
    except OSError as error:
        return {"error": str(error)}
    except EndedError as error:
        is_late = error.is_late
    except (ArithmeticError, struct.error):
        pass  # The code has written over its own times.
    finally:
        status = sandbox.close()
    return {"ended": None if is_late else status}


if __name__ == "__main__":
    lower_limit(resource.RLIMIT_CORE, 0)
    serve(SandboxWorker().answer)
