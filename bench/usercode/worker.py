"""The process that forks a sandbox for each request, and directs it. It runs none of the user's code itself.

A fork starts from memory that no snippet has touched, and is gone before the next one starts.
"""

import ctypes
import os
import resource
import signal
import struct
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

    def pilot(
        self, program: Framed, stage: Stage, seconds: float, pages: Pages, counts: Sequence[int]
    ) -> Any:
        """The ticks of a run of each of these numbers of passes. With those, `first_visit` must come next."""

        def work(sandbox: Sandbox) -> Any:
            self._piloted = sandbox, (staged := self._set_up(sandbox, program, stage, pages))
            return staged.runs(counts)

        return _outcome(Sandbox(self._room, seconds), work, is_kept=True)

    def first_visit(self, order: Order) -> Any:
        """In the pilot's sandbox, since starting one takes longer than a visit."""
        sandbox, staged = self._piloted
        return _outcome(sandbox, lambda _: _visited(staged, order))

    def visit(self, program: Framed, stage: Stage, seconds: float, pages: Pages, order: Order) -> Any:
        return _outcome(
            Sandbox(self._room, seconds), lambda x: _visited(self._set_up(x, program, stage, pages), order)
        )

    def _set_up(self, sandbox: Sandbox, program: Framed, stage: Stage, pages: Pages) -> StagedCode:
        with closing(Memory(sandbox.shared, stage)) as memory:
            staged, flags = StagedCode(sandbox, memory, program, stage), self._filter_flags
            limits = sandbox.limiting(memory.declared_bytes + MEMORY_HEADROOM)
            filtering = b"" if flags is None else seccomp.installing(sandbox, staged.span, flags)
            sandbox.demand([*staged.placing(), *memory.mapping(), (limits + filtering, _CANNOT_SET_UP)])
        staged.supply(pages)
        return staged


def _visited(staged: StagedCode, order: Order) -> Any:
    return staged.visit(order).tobytes().hex(), staged.state.hex(), staged.pages


def _outcome(sandbox: Sandbox, work: Callable[[Sandbox], Any], is_kept: bool = False) -> dict[str, Any]:
    """It ends the sandbox, unless that `is_kept` and all went well.

    `ended` has the exit code, or None if it had to be stopped.
    """
    is_late = lives_on = False
    try:
        result, lives_on = work(sandbox), is_kept
        return {"result": result}
    except TrapError as error:
        return {"trap": error.trap}
    except OSError as error:
        return {"error": str(error)}
    except EndedError as error:
        is_late = error.is_late
    except (ArithmeticError, struct.error):
        pass  # The code has written over its own times.
    finally:
        status = 0 if lives_on else sandbox.close()
    return {"ended": None if is_late else status}


if __name__ == "__main__":
    lower_limit(resource.RLIMIT_CORE, 0)
    serve(SandboxWorker().answer)
