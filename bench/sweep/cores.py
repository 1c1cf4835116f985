"""Finds out by timing which CPUs are separate cores, since a hypervisor may hide that two are one."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from opbench.bench.engine.runner import Runner
from opbench.bench.host.topology import other_cores
from opbench.snippets.child import Child
from opbench.targets.target import Target

MOST_CORES = 8
_ROUNDS = 4
_READINGS = 300


def clean_share(runner: Runner, limit: float, readings: int = _READINGS) -> float:
    return sum(reading.canary <= limit for reading in runner.listen(readings)) / readings


@contextmanager
def _busy(spinner: Child) -> Iterator[None]:
    spinner.ask(b"start")
    yield
    spinner.ask(b"stop")


def is_separate(listeners: Sequence[Runner], cpu: int, limit: float) -> bool:
    """Whether all the listeners still find their cores quiet while `cpu` is busy. In doubt, no."""
    idle, busy = [0.0] * len(listeners), [0.0] * len(listeners)
    with closing(Child("opbench.bench.sweep.spinner", cpu=cpu)) as spinner:
        spinner.ask(b"stop")
        for _ in range(_ROUNDS):
            for index, listener in enumerate(listeners):
                idle[index] += clean_share(listener, limit) / _ROUNDS
                with _busy(spinner):
                    busy[index] += clean_share(listener, limit) / _ROUNDS
    return all(during > max(0.1, without / 2) for without, during in zip(idle, busy, strict=True))


def separate_cores(target: Target, runner: Runner, cpu: int, limit: float) -> list[int]:
    """`cpu`, which `runner` is on, and others that can measure at the same time as it and each other."""
    chosen, listeners = [cpu], [runner]
    with ExitStack() as stack:
        for other in other_cores(cpu)[: 2 * MOST_CORES]:
            if len(chosen) < MOST_CORES and is_separate(listeners, other, limit):
                chosen.append(other)
                listeners.append(stack.enter_context(closing(Runner(target, other))))
    return chosen
