"""Lanes in child processes, one for each core. Run as a module, it is such a child."""

import pickle
import select
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opbench.bench.lane import Lane, Options, Outcome
from opbench.snippets.child import Child, ChildError, serve
from opbench.targets.errors import OpbenchError
from opbench.targets.model import Form


class LanePool:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._lanes: dict[Child, Options] = {}

    def _lane_on(self, cpu: int) -> Child:
        child = next((child for child, options in self._lanes.items() if options.cpu == cpu), None)
        child = child or Child(__spec__.name, cpu=cpu)
        self._lanes[child] = replace(self._options, cpu=cpu)
        return child

    def close(self) -> None:
        for child in self._lanes:
            child.close()

    def measure(
        self, batches: Sequence[Sequence[Form]], cpus: Sequence[int], is_revisit: bool
    ) -> Iterator[Outcome]:
        """Outcomes as they arrive."""
        waiting = list(reversed(batches))
        idle, busy = [self._lane_on(cpu) for cpu in cpus], list[Child]()
        while waiting or busy:
            while waiting and idle:
                busy.append(child := idle.pop())
                child.send(
                    pickle.dumps((self._lanes[child], [form.name for form in waiting.pop()], is_revisit))
                )
            for child in select.select(busy, [], [])[0]:
                try:
                    outcomes = pickle.loads(child.receive())
                except ChildError as error:
                    raise OpbenchError(
                        f"the process on CPU {self._lanes[child].cpu} ended: {error}"
                    ) from None
                if isinstance(outcomes, OpbenchError):
                    raise outcomes
                busy.remove(child)
                idle.append(child)
                yield from outcomes


class _Server:
    _lane: Lane | None = None

    def answer(self, request: bytes) -> bytes:
        options, names, is_revisit = pickle.loads(request)
        try:
            lane = self._lane = self._lane or Lane(options)
            forms = [form for name in names if (form := lane.target.form(name))]
            return pickle.dumps(list(lane.measure(forms, is_revisit)))
        except OpbenchError as error:
            return pickle.dumps(error)


if __name__ == "__main__":
    serve(_Server().answer)
