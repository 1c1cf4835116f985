"""Lets plain functions take turns in one thread, so that many measurements can wait for samples at once."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Generic, TypeVar

from greenlet import getcurrent, greenlet

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")


class Promise(Generic[_Value]):
    """A value, or an error, that is yet to come."""

    value: _Value

    def __init__(self) -> None:
        self.is_kept = False
        self.error: Exception | None = None
        self.waiting: list[greenlet] = []


class Tasks:
    def __init__(self, make_progress: Callable[[], object]) -> None:
        """`make_progress` is called, again and again, while code outside any task waits for a promise."""
        self._make_progress = make_progress
        self._new = deque[tuple[Callable[[], Any], Promise[Any]]]()
        self._woken = deque[greenlet]()
        self._deferred = deque[greenlet]()
        self._fibers: set[greenlet] = set()
        self._spare: list[greenlet] = []

    def clear(self) -> None:
        """Ends every task."""
        while self._fibers:
            self._fibers.pop().throw()
        for waiting in (self._new, self._woken, self._deferred, self._spare):
            waiting.clear()

    def start(self, work: Callable[[], _Value]) -> Promise[_Value]:
        promise: Promise[_Value] = Promise()
        self._new.append((work, promise))
        return promise

    def each(self, work: Callable[[_Item], _Value], items: Iterable[_Item]) -> list[_Value]:
        """Like `map`, but all at once. An error is raised only when all have ended."""
        items = list(items)
        if len(items) == 1:
            return [work(items[0])]
        promises = [self.start(partial(work, item)) for item in items]
        for promise in promises:
            self._wait(promise)
        return [self.result(promise) for promise in promises]

    def defer(self) -> None:
        """Lets every other task run first, so that work which they all need can be done in one go."""
        if getcurrent() in self._fibers:
            self._deferred.append(getcurrent())
            _give_way()

    def keep(self, promise: Promise[_Value], outcome: _Value | Exception) -> None:
        if isinstance(outcome, Exception):
            promise.error = outcome
        else:
            promise.value = outcome
        promise.is_kept = True
        self._woken.extend(promise.waiting)

    def result(self, promise: Promise[_Value]) -> _Value:
        self._wait(promise)
        if promise.error:
            raise promise.error
        return promise.value

    @property
    def ready(self) -> int:
        """How many could go on."""
        return len(self._woken) + len(self._new) + len(self._deferred)

    def run(self, until: float = math.inf) -> None:
        """Until every task has ended or waits, or `time.monotonic` is past that."""
        while (self._woken or self._new or self._deferred) and time.monotonic() < until:
            if self._woken:
                self._woken.popleft().switch()
            elif self._new:
                # A fiber is used again, since making one maps memory.
                fiber = self._spare.pop() if self._spare else greenlet(self._serve)
                self._fibers.add(fiber)
                fiber.switch()
            else:
                self._woken, self._deferred = self._deferred, self._woken

    def _serve(self) -> None:
        while True:
            work, promise = self._new.popleft()
            try:
                self.keep(promise, work())
            except Exception as error:
                self.keep(promise, error)
            del work, promise
            self._spare.append(getcurrent())
            _give_way()

    def _wait(self, promise: Promise[Any]) -> None:
        if promise.is_kept:
            return
        if getcurrent() in self._fibers:
            promise.waiting.append(getcurrent())
            _give_way()
            return
        self.run()
        while not promise.is_kept:
            self._make_progress()
            self.run()


def _give_way() -> None:
    parent = getcurrent().parent
    assert parent is not None
    parent.switch()
