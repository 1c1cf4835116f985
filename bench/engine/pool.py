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
from opbench.bench.engine.engine import AnyEngine
from opbench.bench.engine.runner import check_cpu
from opbench.bench.engine.stopwatch import Phase
from opbench.bench.engine.watch import Patience, Quiet
from opbench.bench.host import topology
from opbench.bench.host.quota import usable_cores
from opbench.snippets.child import Child, ChildError, serve
from opbench.targets import registry
from opbench.targets.errors import OpbenchError

_TURN_SECONDS = 0.05
_STUCK_SECONDS = 0.04
"""After this long without a clean round, a core's work moves to a CPU that is free."""
_MOST_ITEMS = 24
"""In a turn."""
_THINKING_SECONDS = 0.0025
"""After so long at other work, a core looks whether its neighbour has paused."""
PROGRAMS_OF_AN_ITEM = 2
_READY_SHARE = 2
"""A quiet core samples less than a batch only if that is this many times the tasks that could add to it."""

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

    def prepare(self, item: _Item) -> None:
        """Runs as a task, in time that a neighbour makes useless for samples. Any core may get the item."""

    def move_to(self, cpu: int) -> None:
        """Takes its child processes there."""

    def rest(self) -> None:
        """Called when it has no work left, after which its process may be ended."""


class Turn(NamedTuple):
    """What a core is told each time that it reports."""

    cpu: int
    items: Sequence[tuple[int, Any]]
    previews: Sequence[Any]
    """Items that are yet to be given out, for it to prepare."""
    has_more: bool
    """More items are to come, once it has room for them."""
    patience: Patience | None
    """Given with the first turn of a job."""
    programs_each: int
    """How many an item will soon have queued at once. Each takes memory."""


class Progress(NamedTuple):
    results: list[tuple[int, Any]]
    has_room: bool
    has_time: bool
    """It only waits for quiet."""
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
        self._unfinished, self._programs_each = 0, PROGRAMS_OF_AN_ITEM

    def advance(self, turn: Turn) -> Progress:
        engine = self._engine
        if turn.cpu != self._cpu:
            self._cpu = turn.cpu
            self.client.move_to(turn.cpu)
            topology.pin(turn.cpu)
        if turn.patience:
            engine.watch.wait(turn.patience)
        elif engine.watch.is_hurried and not turn.has_more:
            engine.watch.stay_hurried()  # What was given up comes again only when the job has ended.
        self._unfinished += len(turn.items)
        self._programs_each = turn.programs_each
        for entry in turn.items:
            engine.tasks.start(partial(self._work, *entry))
        for item in turn.previews:
            engine.tasks.start(partial(self.client.prepare, item))
        until = time.monotonic() + _TURN_SECONDS
        while self.step() and not (turn.has_more and self._has_room) and time.monotonic() < until:
            pass
        if self._error:
            raise self._error
        if not self._unfinished:
            self.client.rest()
        results, self._results = self._results, []
        is_stuck = engine.watch.seconds_without_quiet > _STUCK_SECONDS
        has_time = not engine.is_quiet and not engine.tasks.ready
        state = self._has_room, has_time, not self._unfinished, is_stuck
        return Progress(results, *state, engine.watch.take(), engine.stopwatch.take())

    def step(self) -> bool:
        """Whether there was anything to do. Tasks run as well beside a neighbour, and samples do not."""
        engine = self._engine
        is_full = engine.backlog >= min(engine.sampler.most_visits, _READY_SHARE * engine.tasks.ready)
        if engine.tasks.ready and not (engine.is_quiet and is_full):
            with engine.stopwatch.timing(Phase.GENERATING):
                engine.tasks.run(time.monotonic() + _THINKING_SECONDS)
            if engine.backlog and engine.tasks.ready and not engine.is_quiet:
                engine.glance()
        elif engine.backlog:
            engine.step()
            if not engine.tasks.ready:
                engine.nap()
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

    @property
    def _has_room(self) -> bool:
        engine = self._engine
        most = engine.sampler.most_programs / (2 if engine.is_quiet else 1)
        # An item that waits for another's result has no program queued yet, but soon will.
        load = max(engine.backlog, self._programs_each * self._unfinished)
        return not engine.tasks.ready and load < most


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

    def start(self, cores: int) -> None:
        """Lets so many cores' processes load while the caller does something else."""
        cores = min(cores, len(self.cpus))
        if cores < 2 or (cores := usable_cores(cores)) < 2:
            return
        for cpu in self.cpus[len(self._children) : cores]:
            self._children.append(child := Child(__spec__.name, cpu=cpu))
            child.start()

    def map(
        self, items: Sequence[_In], patience: Patience, cores: int, programs_each: int = PROGRAMS_OF_AN_ITEM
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

        previewed = 0

        def send(index: int, has_room: bool, has_time: bool = False, first: Patience | None = None) -> None:
            nonlocal previewed
            count = min(_MOST_ITEMS, math.ceil(len(waiting) / len(places))) * has_room
            taken = [waiting.popleft() for _ in range(count)]
            start = max(previewed, len(items) - len(waiting) + _MOST_ITEMS * len(places))
            previews = items[start : start + _MOST_ITEMS * (has_time and not taken)]
            previewed = start + len(previews)
            team.send(index, Turn(places[index], taken, previews, bool(waiting), first, programs_each))

        try:
            for index in places:
                send(index, True, first=patience)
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
                    send(index, progress.has_room, progress.has_time)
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
        child.send(pickle.dumps((self._remote if turn.patience else None, turn)))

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


if __name__ == "__main__":
    from opbench.bench.engine import pool  # What is pickled must be of that module, and not of `__main__`.

    gc.set_threshold(OBJECTS_UNCOLLECTED)
    server = pool._Server()
    serve(server.answer, server.meanwhile)
