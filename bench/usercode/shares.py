"""Shares a long list of independent items among the cores, in forks of this process."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from typing import BinaryIO, TypeVar

from msgspec import DecodeError, msgpack

from opbench.bench.engine.forked_child import can_fork
from opbench.bench.host.quota import usable_cores
from opbench.snippets.child import end_with_parent

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

LEAST_SHARE = 500
"""Fewer items do not repay a fork, which starts with empty caches."""


def in_shares(
    work: Callable[[Sequence[_Item]], list[_Result]], items: Sequence[_Item], kind: type[list[_Result]]
) -> list[_Result]:
    """What `work(items)` gives. A share that fails in its fork is done again here, to raise its error."""
    count = len(items) // LEAST_SHARE
    if count < 2 or not can_fork():
        return work(items)
    count = min(count, usable_cores(len(os.sched_getaffinity(0))))
    own, *others = (items[a:b] for a, b in pairwise(len(items) * n // count for n in range(count + 1)))
    with ExitStack() as stack:
        pipes = [stack.enter_context(_forked(partial(work, share))) for share in others]
        results = work(own)
        for pipe, share in zip(pipes, others, strict=True):
            try:
                results += msgpack.decode(pipe.read(), type=kind)
            except DecodeError:
                results += work(share)
    return results


@contextmanager
def _forked(work: Callable[[], object]) -> Iterator[BinaryIO]:
    parent, (reading, writing) = os.getpid(), os.pipe()
    if (pid := os.fork()) == 0:
        try:
            end_with_parent(parent)
            with open(writing, "wb") as answer:
                answer.write(msgpack.encode(work()))
        finally:
            os._exit(0)
    os.close(writing)
    try:
        with open(reading, "rb") as pipe:
            yield pipe
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
