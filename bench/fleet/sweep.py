"""Runs a fleet's sweep from start to end, and stops it in good order on Ctrl-C."""

import asyncio
import gc
import logging
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, closing, contextmanager
from dataclasses import dataclass

from opbench.bench.fleet.cluster import Cluster
from opbench.bench.fleet.coordinator import Coordinator
from opbench.bench.fleet.messages import Job
from opbench.bench.fleet.report import Report
from opbench.results.store.store import RunSummary, Store
from opbench.targets.errors import OpbenchError

OpenCluster = Callable[[Report], AbstractAsyncContextManager[Cluster]]


@dataclass(frozen=True, slots=True)
class Outcome:
    runs: list[RunSummary]
    exit_status: int


def sweep_fleet(open_cluster: OpenCluster, job: Job, each_host: bool, timeout: float) -> Outcome:
    with _without_dask_chatter(), Store() as store, closing(Report()) as report:
        store.runs()  # A store that cannot be used is found out before any machine is woken.
        coordinator = Coordinator(job, each_host, timeout, store, report)
        stopped_by = asyncio.run(_sweep(open_cluster, coordinator, report))
        if stopped_by:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # All that is left is to say what was kept.
        stored = {run.id: run for run in store.runs()}
        runs = [stored[group.id] for group in coordinator.groups.values() if group.id in stored]
    return Outcome(runs, 128 + stopped_by if stopped_by else int(report.has_failure))


@contextmanager
def _without_dask_chatter() -> Iterator[None]:
    """Dask logs a traceback for each fault that is reported here in a line."""
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        gc.collect()  # Abandoned tasks speak up when they are freed.
        logging.disable(logging.NOTSET)


async def _sweep(open_cluster: OpenCluster, coordinator: Coordinator, report: Report) -> int | None:
    """Gives the signal that stopped it, if one did."""
    task, signals = asyncio.current_task(), list[int]()

    def stop(number: int) -> None:
        # A second Ctrl-C must not cut the cleaning up short. Each step of it has a time limit.
        if task and not signals:
            signals.append(number)
            task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop, number)
    try:
        async with open_cluster(report) as cluster:
            await coordinator.sweep(cluster)
    except asyncio.CancelledError:
        if not signals:
            raise
    except OpbenchError as error:
        if not coordinator.groups:
            raise
        report.fail(str(error))
    if signals:
        report.note("interrupted")
    return signals[0] if signals else None
