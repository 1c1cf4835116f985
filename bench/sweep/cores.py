"""Finds out by timing which CPUs are separate cores, since a hypervisor may hide that two are one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from opbench.bench.engine.runner import Runner
from opbench.bench.engine.sampler import Sampler
from opbench.snippets.child import Child

_MOST_CORES = 8
"""Each is tried against all the others, so more would take long."""
_ROUNDS = 4


@contextmanager
def _busy(spinner: Child) -> Iterator[None]:
    spinner.ask(b"start")
    yield
    spinner.ask(b"stop")


def _is_separate(listeners: Sequence[Runner], cpu: int, quiet_share: Callable[[Runner], float]) -> bool:
    """Whether all the listeners still find their cores quiet while `cpu` is busy. In doubt, no."""
    idle, busy = [0.0] * len(listeners), [0.0] * len(listeners)
    with closing(Child("opbench.bench.sweep.spinner", cpu=cpu)) as spinner:
        spinner.ask(b"stop")
        for _ in range(_ROUNDS):
            for index, listener in enumerate(listeners):
                idle[index] += quiet_share(listener) / _ROUNDS
                with _busy(spinner):
                    busy[index] += quiet_share(listener) / _ROUNDS
    return all(during > max(0.1, without / 2) for without, during in zip(idle, busy, strict=True))


def separate_cores(runner: Runner, cpus: Sequence[int], quiet_share: Callable[[Runner], float]) -> list[int]:
    """The first CPU, which `runner` is on, and others that can all measure at the same time."""
    chosen, listeners = [cpus[0]], [runner]
    with ExitStack() as stack:
        for other in cpus[1 : 2 * _MOST_CORES]:
            if len(chosen) < _MOST_CORES and _is_separate(listeners, other, quiet_share):
                chosen.append(other)
                listeners.append(stack.enter_context(closing(Sampler(other))).runner)
    return chosen
