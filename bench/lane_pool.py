"""Lanes in child processes, one for each core. Run as a module, it is such a child."""

import pickle
import select
from collections.abc import Sequence
from dataclasses import replace

from opbench.bench.lane import Lane, Options, Outcome
from opbench.snippets.child import Child, ChildError, serve
from opbench.targets.errors import OpbenchError
from opbench.targets.model import Form


class LanePool:
    def __init__(self, options: Options, cpus: Sequence[int]) -> None:
        self._options = {Child(__spec__.name, cpu=cpu): replace(options, cpu=cpu) for cpu in cpus}
        self.idle = list(self._options)
        self.busy: dict[Child, Sequence[Form]] = {}

    def close(self) -> None:
        for child in self._options:
            child.close()

    def send(self, batch: Sequence[Form], insists: bool) -> None:
        """Gives a batch to the lane that has been idle longest."""
        child = self.idle.pop(0)
        self.busy[child] = batch
        child.send(pickle.dumps((self._options[child], [form.name for form in batch], insists)))

    def receive(self) -> tuple[Sequence[Form], list[Outcome]]:
        """The next batch to come back, and what `Lane.measure` made of it."""
        child = select.select(list(self.busy), [], [])[0][0]
        try:
            outcomes = pickle.loads(child.receive())
        except ChildError as error:
            raise OpbenchError(f"the process on CPU {self._options[child].cpu} ended: {error}") from None
        if isinstance(outcomes, OpbenchError):
            raise outcomes
        self.idle.append(child)
        return self.busy.pop(child), outcomes


class _Server:
    _lane: Lane | None = None

    def answer(self, request: bytes) -> bytes:
        options, names, insists = pickle.loads(request)
        try:
            lane = self._lane = self._lane or Lane(options)
            forms = [form for name in names if (form := lane.target.form(name))]
            return pickle.dumps(list(lane.measure(forms, insists)))
        except OpbenchError as error:
            return pickle.dumps(error)


if __name__ == "__main__":
    serve(_Server().answer)
