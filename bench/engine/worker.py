"""The process that runs measured code, so that a fault or a hang costs nothing but itself."""

import ctypes
import json
import mmap
import os
import pickle
import resource
from array import array
from collections.abc import Sequence

from opbench.bench.engine import arena, counter
from opbench.bench.engine.script import CALL_BYTES, RESULT_BYTES
from opbench.snippets.child import serve
from opbench.targets import layout


class Worker:
    """Each public method is a request. Answers are JSON, since measured code could have written them."""

    def call(self, code: bytes, data: bytes) -> str:
        return arena.call_once(code, data).hex()

    def prepare(self, sync_code: bytes, sampler_code: bytes, kernels: Sequence[bytes]) -> dict[str, object]:
        """The addresses that a script needs."""
        arena.map_fixed_blocks()
        self._sampler = arena.SAMPLER(arena.sealed(sampler_code))
        return {
            "copy": arena.c_function("memcpy"),
            "read": arena.c_function("read"),
            "sync": arena.sealed(sync_code) if sync_code else 0,
            "code": arena.map_memory(arena.CODE_BYTES, executable=True),
            "line": arena.map_memory(layout.PAGE_BYTES),
            "kernels": arena.sealed_together(kernels),
        }

    def share(self, descriptor: int) -> int:
        """Maps the file that holds the scripts, what they copy, and their results."""
        self._shared, self._frames = mmap.mmap(descriptor, 0), arena.SpareFrames()
        return ctypes.addressof(ctypes.c_char.from_buffer(self._shared))

    def run(self, script: int, results: int, count: int) -> None:
        """A script in that file."""
        self._frames.swap()
        self._sampler(script, results, count)

    def run_own(self, script: bytes) -> list[int]:
        """The results of a short script, which needs no file."""
        return self._sample(script)[0].tolist()

    def _sample(self, script: bytes) -> tuple["array[int]", int]:
        results = array("q", bytes(len(script) // CALL_BYTES * RESULT_BYTES))
        return results, int(self._sampler(arena.address_of(script), *results.buffer_info()))

    def open_counter(self, kind: int, config: int, call_number: int) -> int:
        return counter.open_counter(counter.Event(kind, config), call_number)

    def close(self, descriptor: int) -> None:
        os.close(descriptor)

    def answer(self, request: bytes) -> bytes:
        method, *arguments = pickle.loads(request)
        try:
            return json.dumps({"result": getattr(self, method)(*arguments)}).encode()
        except counter.CounterError as error:
            return json.dumps({"refused": str(error)}).encode()
        except OSError as error:
            return json.dumps({"error": str(error)}).encode()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    serve(Worker().answer)
