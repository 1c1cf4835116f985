"""A Dask worker's child process, which sweeps a share of the forms a slice at a time.

It starts nothing between requests, so Dask's traffic and the store's writes mostly fall in the pauses.
"""

import fcntl
import os
import pickle
import platform
import signal
import sys
import time
from collections.abc import Iterator

from opbench.bench.fleet.messages import Job, Profile, Request, Share, Slice
from opbench.bench.host.identity import cpu_model
from opbench.bench.host.topology import CPUS, read_text
from opbench.bench.probe.survey import survey
from opbench.bench.sweep.choice import swept_forms
from opbench.bench.sweep.session import Session
from opbench.bench.sweep.sweeper import sweep_settings
from opbench.results.records.run import FormResult
from opbench.snippets.child import serve
from opbench.targets.errors import OpbenchError

_SLICE_SECONDS = 1.0
_LOCK_TRIES = 5


class Agent:
    def __init__(self, lease: int) -> None:
        self._lease = lease
        self._session: Session | None = None
        self._slices: Iterator[Slice] = iter(())

    def answer(self, request: bytes) -> bytes:
        signal.alarm(0)
        try:
            return pickle.dumps(self._answer(pickle.loads(request)))
        except OpbenchError as error:
            return pickle.dumps(error)
        except Exception as error:  # Nobody reads a traceback on a worker.
            return pickle.dumps(OpbenchError(f"{type(error).__name__}: {error}"))

    def _answer(self, request: Request) -> Profile | Slice:
        if isinstance(request, Job):
            self._session = Session(request.options)
            return _profile(self._session, request)
        if isinstance(request, Share):
            assert self._session
            self._slices = _slices(self._session, request)
        piece = next(self._slices)
        if not piece.is_last:
            signal.alarm(self._lease)  # If nobody asks for the rest, this ends it and frees the machine.
        return piece


def _profile(session: Session, job: Job) -> Profile:
    forms = swept_forms(session.target, session.features, job.extensions, job.only)
    return Profile(
        header=session.begin(job.label, sweep_settings(job.extensions, job.only)),
        model=cpu_model(session.cpus[0]),
        features=session.features,
        boot=read_text("/proc/sys/kernel/random/boot_id") or platform.node(),
        forms=tuple(form.name for form in forms),
    )


def _slices(session: Session, share: Share) -> Iterator[Slice]:
    # Any user can lock this folder, and no file is left behind. It keeps two fleets' agents apart.
    machine = os.open(CPUS if CPUS.exists() else "/", os.O_RDONLY)
    results: list[FormResult] = []
    try:
        while not _lock(machine):
            yield Slice(is_waiting=True)
        if share.probes:
            yield Slice(structure=survey((), session.cpus[0], session.options.precision).structure)
        until = time.monotonic() + _SLICE_SECONDS
        session.deadline = time.monotonic() + session.options.max_seconds
        for result in session.measure([name for name in share.forms if session.target.form(name)]):
            results.append(result)
            if time.monotonic() > until:
                yield Slice(tuple(results))
                results, until = [], time.monotonic() + _SLICE_SECONDS
    finally:
        os.close(machine)
    yield Slice(tuple(results), is_last=True, quiet_share=session.pool.quiet.share)


def _lock(descriptor: int) -> bool:
    """Tries for the length of a slice."""
    for _ in range(_LOCK_TRIES):
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(_SLICE_SECONDS / _LOCK_TRIES)
            continue
        except OSError:
            pass  # A sandbox may have no locks.
        return True
    return False


if __name__ == "__main__":
    serve(Agent(lease=int(sys.argv[2])).answer)
