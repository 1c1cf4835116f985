"""The process that runs measured code, so that a fault or a hang costs nothing but itself."""

import json
import mmap
import os
import pickle
import resource
import struct
import sys
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any

from opbench.bench.engine import arena
from opbench.bench.engine.backlog import Backlog, Job, Shift
from opbench.bench.engine.counter import Counter, CounterError, Event
from opbench.bench.engine.sampling import CHAIN_LENGTH, Sampler, count_per_pass
from opbench.snippets.child import serve

MAX_CODE_BYTES = 1 << 22
_KEY = struct.Struct("<Q")


class Worker:
    """Each public method is a request. Answers are JSON, since measured code could have written them."""

    def call(self, code: bytes, data: bytes) -> str:
        return arena.call_once(code, data).hex()

    def prepare(self, sync_code: bytes, chain: bytes, canary: bytes, state: bytes) -> float:
        arena.map_fixed_blocks()
        arena.write_inputs(state, None)
        sync = arena.synchronizer(sync_code)
        self._code = arena.CodeRing(MAX_CODE_BYTES, sync)
        self._references = [arena.CodeBuffer(len(code), sync).kernel(code) for code in (chain, canary)]
        self._sampler = Sampler(self._references[0], self._references[1])
        self._sync = sync
        self._clock: Counter | None = None
        self._backlog: Backlog | None = None
        return self._sampler.timer_step

    def prepare_counting(self, code: bytes, call_number: int) -> None:
        around = arena.CodeBuffer(len(code), self._sync).write(code)
        self._open = partial(Counter, call_number=call_number, around=around)

    def try_counter(self, event: Event) -> tuple[float, float]:
        """Its count for one link of the known chain, and the seconds that counting adds to a call."""
        import timeit

        with closing(self._open(event)) as counter:
            chain = counter.counting(self._references[0])
            seconds = min(timeit.repeat(partial(chain, 1), number=1, repeat=20))
            return count_per_pass(chain, 100, 10) / CHAIN_LENGTH, seconds

    def use_counter(self, event: Event) -> None:
        self._clock = self._open(event)
        chain, canary = map(self._clock.counting, self._references)
        self._sampler = Sampler(chain, canary, in_cycles=True)

    def count(self, code: bytes, state: bytes, memory: bytes | None, event: Event) -> float:
        """How often the event happens in a pass."""
        arena.write_inputs(state, memory)
        with closing(self._open(event)) as counter:
            return count_per_pass(counter.counting(self._code.kernel(code)), 2, 3)

    def listen(self, count: int) -> list[tuple[float, float]]:
        return [self._sampler.read() for _ in range(count)]

    def ticks_per_second(self) -> float:
        return self._sampler.ticks_per_second()

    def work(self, jobs: Sequence[Job], shift: Shift, state_bytes: int) -> Any:
        if self._backlog is None:
            os.ftruncate(slate := int(sys.argv[2]), _KEY.size)
            announce = partial(_KEY.pack_into, mmap.mmap(slate, _KEY.size), 0)
            self._backlog = Backlog(self._place, announce, state_bytes)
        return self._backlog.work(self._sampler, jobs, shift)

    def _place(self, code: bytes) -> arena.Kernel:
        kernel = self._code.kernel(code)
        return self._clock.counting(kernel) if self._clock else kernel

    def answer(self, request: bytes) -> bytes:
        method, *arguments = pickle.loads(request)
        try:
            return json.dumps({"result": getattr(self, method)(*arguments)}).encode()
        except CounterError as error:
            return json.dumps({"refused": str(error)}).encode()
        except OSError as error:
            return json.dumps({"error": str(error)}).encode()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    serve(Worker().answer)
