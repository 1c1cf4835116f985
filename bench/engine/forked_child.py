"""A child that is a fork of this process, and so has no modules to load."""

import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Pipe
from typing import Any, Self

from opbench.snippets.child import Child


def can_fork() -> bool:
    """A fork could inherit a lock that another thread holds, as in a notebook."""
    return sys.platform == "linux" and threading.active_count() == 1


class _Fork:
    """As much of `subprocess.Popen` as a `Child` uses."""

    def __init__(self, main: Callable[[], None], stdin: int, stdout: int) -> None:
        parent, self.returncode = os.getpid(), 0
        self.pid = os.fork()
        if self.pid:
            return
        try:
            os.setsid()  # The terminal's Ctrl-C is the parent's to handle.
            gc.freeze()  # A collection would copy every page that the parent has.
            os.dup2(stdin, 0)
            os.dup2(stdout, 1)
            sys.argv = ["", str(parent)]
            main()
        except Exception:
            traceback.print_exc()
            os._exit(1)
        finally:
            os._exit(0)

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.returncode = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


class ForkedChild(Child):
    _process: Any

    def __init__(self, main: Callable[[], None], cpu: int) -> None:
        """`main` is what the module of another child would run."""
        super().__init__(main.__module__, cpu=cpu)
        self._main = main

    def start(self) -> Any:
        if self._process is None:
            requests, self._requests = Pipe(duplex=False)
            self._answers, answers = Pipe(duplex=False)
            with requests, answers:
                self._process = _Fork(self._main, requests.fileno(), answers.fileno())
            if self._cpu is not None:
                self.move_to(self._cpu)
        return self._process
