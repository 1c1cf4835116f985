"""Shares work out among cores, each with an engine of its own. Run as a module, it is one core's process."""

import gc
import math
import pickle
import select
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from opbench.bench import OBJECTS_UNCOLLECTED
from opbench.bench.engine.budget import Quiet, TimeBudget
from opbench.bench.engine.engine import AnyEngine
from opbench.bench.engine.forked_child import ForkedChild, can_fork
from opbench.bench.engine.runner import check_cpu
from opbench.bench.engine.stopwatch import Phase
from opbench.bench.host import topology
from opbench.bench.host.quota import usable_cores
from opbench.snippets.child import Child, ChildError, serve
from opbench.targets import registry
from opbench.targets.errors import OpbenchError

_TURN_SECONDS = 0.05
_STUCK_SECONDS = 0.04
"""After this long without a clean round, a core's work moves to a CPU that is free."""
_THINKING_SECONDS = 0.0025
"""After so long at other work, a core looks whether a batch is due."""

_Item = TypeVar("_Item", contravariant=True)
_Result = TypeVar("_Result", covariant=True)
_In = TypeVar("_In")
_Out = TypeVar("_Out")


class Client(Protocol[_Item, _Result]):
    """A user of one core's engine."""

    @property
    def engine(self) -> AnyEngine: ...

    def work(self, item: _Item) -> _Result:
        """Runs as a task."""

    def move_to(self, cpu: int) -> None:
        """Takes its child processes there."""

    def rest(self) -> None:
        """Called when it has no work left, after which its process may be ended."""


class Portion(NamedTuple):
    """How many items a core has."""

    in_a_turn: int = 24
    at_once: int = 256
    """Each takes memory while it is under way."""
    planning: float = math.inf
    """How many of those may be waiting for first timings on a quiet core. They have yet to grow."""


_USUAL_PORTION = Portion()


class Turn(NamedTuple):
    """What a core is told each time that it reports."""

    cpu: int
    items: Sequence[tuple[int, Any]]
    has_more: bool
    """More items are to come, once it has room for them."""
    budget: TimeBudget | None
    """Given with the first turn of a job."""
    portion: Portion


class Progress(NamedTuple):
    results: list[tuple[int, Any]]
    has_room: bool
    is_idle: bool
    is_stuck: bool
    quiet: Quiet
    seconds: dict[Phase, float]


class CoreWorker:
    """Runs a client's tasks and its engine by turns on one CPU, so that neither disturbs the other."""

    def __init__(self, client: Client[Any, Any]) -> None:
        self.client, self._engine = client, client.engine
        self._cpu: int | None = None
        self._results: list[tuple[int, Any]] = []
        self._error: Exception | None = None
        self._unfinished = 0

    def advance(self, turn: Turn) -> Progress:
        engine = self._engine
        if turn.cpu != self._cpu:
            self._cpu = turn.cpu
            self.client.move_to(turn.cpu)
            topology.pin(turn.cpu)
        if turn.budget:
            engine.watch.begin(turn.budget)
        self._unfinished += len(turn.items)
        for entry in turn.items:
            engine.tasks.start(partial(self._work, *entry))
        until = time.monotonic() + _TURN_SECONDS
        while self.step(may_wait=True) and not self._wants_more(turn) and time.monotonic() < until:
            pass
        if self._error:
            raise self._error
        if not self._unfinished:
            self.client.rest()
        results, self._results = self._results, []
        is_stuck = engine.watch.seconds_without_quiet > _STUCK_SECONDS
        state = self._wants_more(turn), not self._unfinished, is_stuck
        return Progress(results, *state, engine.watch.take(), engine.stopwatch.take())

    def step(self, may_wait: bool = False) -> bool:
        """Whether there was anything to do. Tasks run as well beside a neighbour, and samples do not."""
        engine = self._engine
        backlog = engine.backlog
        if engine.tasks.ready and not (engine.is_quiet and backlog >= engine.sampler.most_programs):
            with engine.stopwatch.timing(Phase.PLANNING):
                engine.tasks.run(time.monotonic() + _THINKING_SECONDS)
        elif backlog or (may_wait and not engine.is_idle):
            engine.step()
        else:
            return False
        return True

    def _work(self, index: int, item: object) -> None:
        try:
            result = self.client.work(item)
        except Exception as error:
            self._error = error
        else:
            self._results.append((index, result))
            self._unfinished -= 1

    def _wants_more(self, turn: Turn) -> bool:
        engine = self._engine
        has_room = turn.has_more and self._unfinished < turn.portion.at_once and not engine.tasks.ready
        has_room &= engine.planning < turn.portion.planning or not engine.is_quiet
        return has_room and engine.backlog < engine.sampler.most_programs * (1 if engine.is_quiet else 4)


def usable_cpus(chosen: int | None) -> list[int]:
    """The CPU that the user chose, or else one from each core of the fastest kind."""
    registry.check_system()  # Other systems lack the calls that list CPUs.
    return topology.cores_like(topology.default_cpu()) if chosen is None else [check_cpu(chosen)]


class Pool(Generic[_In, _Out]):
    """A core takes items as it has room for them, so the quiet cores get the work."""

    def __init__(
        self, local: Client[_In, _Out], remote: Callable[[int], Client[_In, _Out]], cpus: Sequence[int]
    ) -> None:
        """`local` does a job that is worth one core. `remote` is pickled, and makes a CPU's client."""
        self._local, self._remote, self.cpus = local, remote, list(cpus)
        self._children: list[Child] = []
        self.quiet = Quiet()
        self.seconds: Counter[Phase] = Counter()
        """Added up over the cores."""
        self.most_cores = 1

    def close(self) -> None:
        while self._children:
            self._children.pop().close()

    def start(self, cores: int) -> bool:
        """Lets so many cores' processes load while the caller does something else. Returns whether any do."""
        cores = min(cores, len(self.cpus))
        if cores < 2 or (cores := usable_cores(cores)) < 2:
            return False
        for cpu in self.cpus[len(self._children) : cores]:
            child = ForkedChild(serve_core, cpu) if can_fork() else Child(__spec__.name, cpu=cpu)
            self._children.append(child)
            child.start()
        return True

    def map(
        self, items: Sequence[_In], budget: TimeBudget, cores: int, portion: Portion = _USUAL_PORTION
    ) -> Iterator[list[tuple[int, _Out]]]:
        """Results as they come, each with its item's index. Processes that have started are used again."""
        self.start(cores)
        self.most_cores = max(self.most_cores, len(self._children))
        waiting = deque(enumerate(items))
        team: _Here | _Children = (
            _Children(self._children, self._remote) if self._children else _Here(CoreWorker(self._local))
        )
        places = dict(enumerate(self.cpus[: len(self._children) or 1]))
        spare = deque(self.cpus[len(places) :])

        def send(index: int, has_room: bool, first: TimeBudget | None = None) -> None:
            count = min(portion.in_a_turn, math.ceil(len(waiting) / len(places))) * has_room
            taken = [waiting.popleft() for _ in range(count)]
            team.send(index, Turn(places[index], taken, bool(waiting), first, portion))

        try:
            for index in places:
                send(index, True, budget)
            while places:
                index, progress = team.receive()
                self.quiet = self.quiet.plus(progress.quiet)
                self.seconds.update(progress.seconds)
                if progress.is_idle and not waiting:
                    spare.append(places.pop(index))
                else:
                    if progress.is_stuck:
                        spare.append(places[index])
                        places[index] = spare.popleft()
                    send(index, progress.has_room)
                yield progress.results
        finally:
            team.leave()
            if places:  # It was stopped, and what is under way must not turn up in the next job.
                self.close()
                self._local.engine.clear()


class _Here:
    def __init__(self, worker: CoreWorker) -> None:
        self._worker, self._allowed = worker, topology.allowed_cpus()
        self._thresholds = gc.get_threshold()
        gc.set_threshold(OBJECTS_UNCOLLECTED)

    def send(self, index: int, turn: Turn) -> None:
        self._turn = turn

    def receive(self) -> tuple[int, Progress]:
        return 0, self._worker.advance(self._turn)

    def leave(self) -> None:
        topology.pin(*self._allowed)
        gc.set_threshold(*self._thresholds)


class _Children:
    def __init__(self, children: Sequence[Child], remote: Callable[[int], Client[Any, Any]]) -> None:
        self._children, self._remote = children, remote
        self._busy: list[Child] = []

    def send(self, index: int, turn: Turn) -> None:
        self._busy.append(child := self._children[index])
        child.send(pickle.dumps((self._remote if turn.budget else None, turn)))

    def receive(self) -> tuple[int, Progress]:
        """The next core to report, and what it did with its turn."""
        child = select.select(self._busy, [], [])[0][0]
        self._busy.remove(child)
        try:
            progress = pickle.loads(child.receive())
        except ChildError as error:
            raise OpbenchError(f"a core's process ended: {error}") from None
        if isinstance(progress, OpbenchError):
            raise progress
        return self._children.index(child), progress

    def leave(self) -> None:
        pass


class _Server:
    _worker: CoreWorker | None = None
    _error: OpbenchError | None = None

    def answer(self, request: bytes) -> bytes:
        remote, turn = pickle.loads(request)
        try:
            self._worker = self._worker or CoreWorker(remote(turn.cpu))
            return pickle.dumps(self._error or self._worker.advance(turn))
        except OpbenchError as error:
            return pickle.dumps(error)

    def meanwhile(self) -> bool:
        """Samples while the parent is busy with the last results."""
        try:
            return bool(self._worker and self._worker.step())
        except OpbenchError as error:
            self._error = error
            return False


def serve_core() -> None:
    gc.set_threshold(OBJECTS_UNCOLLECTED)
    server = _Server()
    serve(server.answer, server.meanwhile)


if __name__ == "__main__":
    from opbench.bench.engine import pool  # What is pickled must be of that module, and not of `__main__`.

    pool.serve_core()
