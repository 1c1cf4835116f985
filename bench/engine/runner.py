"""The parent's side of a worker: frames code in a timing loop, and has it sampled on one CPU."""

import ctypes
import io
import json
import os
import pickle
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from opbench.bench.engine.backlog import Job, Shift
from opbench.bench.engine.counter import CounterError, Event
from opbench.bench.engine.sampling import CANARY_LENGTH, CHAIN_LENGTH, Reading, Sample
from opbench.snippets.child import Child, ChildError
from opbench.snippets.dataflow import Usage, usage
from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.model import Instruction
from opbench.targets.registers import Register
from opbench.targets.target import Target
from opbench.targets.values import Content

_SETUP_SECONDS = 60.0
SNIPPET_SECONDS = 5.0
"""How long one request to sample may take before the snippet counts as hung."""


class FaultError(Exception):
    """The code killed its worker or hung. The message is the signal's name, or `timed out`."""


class Program(NamedTuple):
    """Code in its timing loop, with all that it starts from."""

    code: bytes
    state: bytes
    memory: Content | None


def check_cpu(cpu: int) -> int:
    allowed = sorted(os.sched_getaffinity(0))
    if cpu not in allowed:
        raise InputError(f"there is no CPU {cpu} for this process; it may use {', '.join(map(str, allowed))}")
    return cpu


class Runner:
    def __init__(self, target: Target, cpu: int, child: Child | None = None) -> None:
        self._target = target
        self._slate = io.FileIO(os.memfd_create("last job"), "r+")
        """Where the worker notes which job it runs. It outlives the worker."""
        weakref.finalize(self, self._slate.close)
        slate = self._slate.fileno()
        self._child = child or Child(
            "opbench.bench.engine.worker", str(slate), cpu=check_cpu(cpu), descriptors=[slate]
        )
        self._is_prepared = False
        self._can_count = False
        self.cycle_event: Event | None = None
        self.timer_step = 0.0
        self._child.start()  # It loads while the harness's module does.
        assert target.harness
        self.harness = target.harness(self)

    def close(self) -> None:
        self._child.close()
        self._is_prepared = False

    def move_to(self, cpu: int) -> None:
        self._child.move_to(cpu)

    @property
    def pid(self) -> int:
        return self._child.start().pid

    def _ask(self, timeout: float, *request: object) -> Any:
        try:
            answer = json.loads(self._child.ask(pickle.dumps(request), timeout))
        except BaseException:
            self.close()
            raise
        if "refused" in answer:
            raise CounterError(answer["refused"])
        if "error" in answer:
            self.close()
            raise OpbenchError(f"this host does not let opbench run code: {answer['error']}")
        return answer["result"]

    def _ask_own(self, *request: object) -> Any:
        """A request that runs only opbench's own code, which must not fail."""
        try:
            return self._ask(_SETUP_SECONDS, *request)
        except ChildError as error:
            raise OpbenchError(f"the timing loop does not run on this host: {error}") from None

    def call(self, code: bytes, data: bytes) -> bytes:
        return bytes.fromhex(self._ask_own("call", code, data))

    def auxiliary(self, key: int) -> int:
        getauxval = ctypes.CDLL(None).getauxval
        getauxval.restype = ctypes.c_ulong
        return int(getauxval(ctypes.c_ulong(key)))

    def _repeated(self, instruction: Instruction, count: int) -> bytes:
        code = self._target.encode(instruction)
        assert code
        return self.harness.frame(code * count, *usage([instruction]))

    def _prepare(self) -> None:
        if not self._is_prepared:
            harness = self.harness
            chain, canary = (
                self._repeated(harness.cycle, CHAIN_LENGTH),
                self._repeated(harness.canary or harness.filler, CANARY_LENGTH),
            )
            self.timer_step = self._ask_own(
                "prepare", harness.sync_code, chain, canary, harness.pack_state({})
            )
            self._is_prepared = True
            self._can_count = False
            if self.cycle_event:
                self._ask_counting("use_counter", self.cycle_event)

    def _ask_counting(self, *request: object) -> Any:
        self._prepare()
        if not self._can_count:
            self._ask_own("prepare_counting", self.harness.counting_code(), self.harness.perf_event_open)
            self._can_count = True
        return self._ask_own(*request)

    def try_counter(self, event: Event) -> tuple[float, float]:
        """Its count for one link of the known chain, and the seconds that it takes. Raises CounterError."""
        count, seconds = self._ask_counting("try_counter", event)
        return count, seconds

    def use_counter(self, event: Event) -> None:
        """From now on, times are this event's counts."""
        self._ask_counting("use_counter", event)
        self.cycle_event = event

    def count(self, program: Program, event: Event) -> float:
        """How often the event happens in one pass. The program must be known to run."""
        return float(self._ask_counting("count", *program, event))

    def listen(self, count: int) -> list[Reading]:
        """Readings of the clock and the canary, with nothing else between them."""
        self._prepare()
        return [Reading(*reading) for reading in self._ask_own("listen", count)]

    def ticks_per_second(self) -> float:
        self._prepare()
        return float(self._ask_own("ticks_per_second"))

    def program(
        self,
        body: bytes,
        used: Usage,
        contents: Mapping[Register, Content],
        memory: Content | None,
        entry: int = 0,
    ) -> Program:
        return Program(self.harness.frame(body, *used, entry), self.harness.pack_state(contents), memory)

    def work(self, jobs: Sequence[Job], shift: Shift) -> tuple[list[tuple[int, list[Sample], bytes]], float]:
        """Adds jobs to the worker's queue. Gives those that it finished, and the seconds that it waited."""
        self._prepare()
        try:
            done, waited = self._ask(
                SNIPPET_SECONDS + shift.seconds, "work", jobs, shift, self.harness.state_bytes
            )
        except ChildError as error:
            raise FaultError(str(error)) from None
        return [(key, [Sample(*x) for x in rows], bytes.fromhex(saved)) for key, rows, saved in done], waited

    def last_job(self) -> int:
        """The key of the job that ran last, even if it killed the worker."""
        return int.from_bytes(os.pread(self._slate.fileno(), 8, 0), "little")
