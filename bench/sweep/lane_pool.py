"""Lanes in child processes, one for each core. Run as a module, it is such a child."""

import pickle
import select
from collections.abc import Sequence
from dataclasses import replace

from opbench.bench.sweep.lane import Lane, Options, Progress, Turn
from opbench.snippets.child import Child, ChildError, serve
from opbench.targets.errors import OpbenchError


class OneLane:
    """A pool's ways, for a lane in this process."""

    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self.cpus = [lane.cpu]

    def close(self) -> None:
        self._lane.abandon()

    def send(self, index: int, turn: Turn) -> None:
        self._turn = turn

    def receive(self) -> tuple[int, Progress]:
        return 0, self._lane.advance(self._turn)


class LanePool:
    def __init__(self, options: Options, cpus: Sequence[int]) -> None:
        self.cpus = list(cpus)
        """Where each lane starts."""
        self._options = options
        self._children = [Child(__spec__.name, cpu=cpu) for cpu in cpus]
        self._busy: list[Child] = []

    def close(self) -> None:
        for child in self._children:
            child.close()

    def send(self, index: int, turn: Turn) -> None:
        child = self._children[index]
        self._busy.append(child)
        child.send(pickle.dumps((replace(self._options, cpu=turn.cpu), turn)))

    def receive(self) -> tuple[int, Progress]:
        """The next lane to report, and what it did with its turn."""
        child = select.select(self._busy, [], [])[0][0]
        self._busy.remove(child)
        index = self._children.index(child)
        try:
            progress = pickle.loads(child.receive())
        except ChildError as error:
            raise OpbenchError(f"the process for CPU {self.cpus[index]} ended: {error}") from None
        if isinstance(progress, OpbenchError):
            raise progress
        return index, progress


class _Server:
    _lane: Lane | None = None

    def answer(self, request: bytes) -> bytes:
        options, turn = pickle.loads(request)
        try:
            lane = self._lane = self._lane or Lane(options)
            return pickle.dumps(lane.advance(turn))
        except OpbenchError as error:
            return pickle.dumps(error)


if __name__ == "__main__":
    serve(_Server().answer)
