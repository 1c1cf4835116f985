"""The process that runs measured code, so that a fault or a hang costs nothing but itself."""

import json
import pickle
import resource
from functools import partial
from typing import Any

from opbench.bench import arena
from opbench.bench.sampling import Order, Sampler
from opbench.snippets.child import serve

MAX_CODE_BYTES = 1 << 22


class Worker:
    """Each public method is a request. Answers are JSON, since measured code could have written them."""

    def call(self, code: bytes, data: bytes) -> str:
        return arena.call_once(code, data).hex()

    def prepare(self, sync_code: bytes, chain: bytes, canary: bytes, state: bytes) -> float:
        arena.map_fixed_blocks()
        arena.write_inputs(state, None)
        sync = arena.synchronizer(sync_code)
        self._code = arena.CodeRing(MAX_CODE_BYTES, sync)
        self._sampler = Sampler(*(arena.CodeBuffer(len(code), sync).kernel(code) for code in (chain, canary)))
        return self._sampler.timer_step

    def listen(self, count: int) -> list[tuple[float, float]]:
        return [self._sampler.read() for _ in range(count)]

    def ticks_per_second(self) -> float:
        return self._sampler.ticks_per_second()

    def sample(self, code: bytes, state: bytes, memory: bytes | None, order: Order, saved_bytes: int) -> Any:
        place = partial(self._code.kernel, code)
        arena.write_inputs(state, memory)
        return self._sampler.sample(place(), order, place), arena.read_saved_state(saved_bytes).hex()

    def answer(self, request: bytes) -> bytes:
        method, *arguments = pickle.loads(request)
        try:
            return json.dumps({"result": getattr(self, method)(*arguments)}).encode()
        except OSError as error:
            return json.dumps({"error": str(error)}).encode()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    serve(Worker().answer)
