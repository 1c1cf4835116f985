"""The process that forks a sandbox for each request, and directs it. It runs none of the user's code itself.

A fork starts from memory that no snippet has touched, and is gone before the next one starts.
"""

import ctypes
import os
import resource
import signal
import struct
from array import array
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from opbench.bench.engine.worker import Worker
from opbench.bench.usercode import seccomp
from opbench.bench.usercode.job import Confinement, Framed, Order, Pages, Stage, TrapError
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
            return seccomp.store_bypass(sandbox.pid)

        for flags in seccomp.FLAGS_TO_TRY:
            ((kind, value),) = self._in_sandbox(10.0, install).items()
            if kind == "result":
                self._filter_flags: int | None = flags
                return None, value
        self._filter_flags = None
        problem = f"the process ended with status {value}" if kind == "ended" else value
        return problem, seccomp.store_bypass(os.getpid())

    def trace(self, program: Framed, stage: Stage, seconds: float, counts: Sequence[int]) -> Any:
        """The registers after each of these numbers of passes, and the pages that they took."""

        def work(staged: StagedCode) -> Any:
            return [staged.state_after(passes).hex() for passes in counts], staged.pages

        return self._confined(program, stage, seconds, work)

    def pilot(
        self, program: Framed, stage: Stage, seconds: float, pages: Pages, counts: Sequence[int]
    ) -> Any:
        """The ticks of a run of each of these numbers of passes."""
        return self._timed(program, stage, seconds, pages, lambda x: array("q", x.runs(counts)))

    def visit(self, program: Framed, stage: Stage, seconds: float, pages: Pages, order: Order) -> Any:
        return self._timed(program, stage, seconds, pages, lambda x: x.visit(order))

    def _timed(
        self,
        program: Framed,
        stage: Stage,
        seconds: float,
        pages: Pages,
        ticks: Callable[[StagedCode], "array[int]"],
    ) -> Any:
        def work(staged: StagedCode) -> Any:
            staged.supply(pages)
            return ticks(staged).tobytes().hex(), staged.state.hex(), staged.pages

        return self._confined(program, stage, seconds, work)

    def _confined(
        self, program: Framed, stage: Stage, seconds: float, work: Callable[[StagedCode], Any]
    ) -> dict[str, Any]:
        def set_up_and_work(sandbox: Sandbox) -> Any:
            with closing(Memory(sandbox.shared, stage)) as memory:
                staged = StagedCode(sandbox, memory, program, stage)
                limits = sandbox.limiting(memory.declared_bytes + MEMORY_HEADROOM)
                filtering = (
                    b""
                    if self._filter_flags is None
                    else seccomp.installing(sandbox, staged.span, self._filter_flags)
                )
                sandbox.demand([*staged.placing(), *memory.mapping(), (limits + filtering, _CANNOT_SET_UP)])
                return work(staged)

        return self._in_sandbox(seconds, set_up_and_work)

    def _in_sandbox(self, seconds: float, work: Callable[[Sandbox], Any]) -> dict[str, Any]:
        """`ended` has the exit code, or None if it had to be stopped."""
        sandbox, is_late = Sandbox(self._room, seconds), False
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
