"""A child process that answers requests, and that ends when its parent does."""

import ctypes
import os
import select
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

MAX_MESSAGE_BYTES = 1 << 28
_PR_SET_PDEATHSIG = 1


class ChildError(Exception):
    """The child died or took too long. The message is the signal's name, or says which."""


class Child:
    """Starts `module` at the first request, and again after it has died."""

    def __init__(
        self,
        module: str,
        *arguments: str,
        cpu: int | None = None,
        sealed: Mapping[str, str] | None = None,
        descriptors: Sequence[int] = (),
    ) -> None:
        """A child that is `sealed` has that for its whole environment, and lacks our standard error."""
        self._sealed, self._descriptors = sealed, descriptors
        self._command = [sys.executable, "-P", "-m", module, str(os.getpid()), *arguments]
        self._cpu = cpu
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            requests, self._requests = Pipe(duplex=False)
            self._answers, answers = Pipe(duplex=False)
            with requests, answers:
                # In a session of its own, it misses the terminal's Ctrl-C, which is the parent's to handle.
                self._process = subprocess.Popen(
                    self._command,
                    stdin=requests.fileno(),
                    stdout=answers.fileno(),
                    stderr=None if self._sealed is None else subprocess.DEVNULL,
                    env=self._sealed,
                    start_new_session=True,
                    pass_fds=self._descriptors,
                )
            if self._cpu is not None:
                os.sched_setaffinity(self._process.pid, {self._cpu})
        return self._process

    def move_to(self, cpu: int) -> None:
        self._cpu = cpu
        if self._process:
            os.sched_setaffinity(self._process.pid, {cpu})

    def fileno(self) -> int:
        self.start()
        return self._answers.fileno()

    def send(self, request: bytes) -> None:
        self.start()
        with suppress(BrokenPipeError):  # `receive` says how it died.
            self._requests.send_bytes(request)

    def receive(self, timeout: float | None = None) -> bytes:
        self.start()
        try:
            if timeout is None or self._answers.poll(max(timeout, 0)):
                return self._answers.recv_bytes(MAX_MESSAGE_BYTES)
        except (EOFError, OSError):
            raise ChildError(_cause(self.close())) from None
        except BaseException:
            self.close()  # Its answer would be taken for that of the next request.
            raise
        self.close()
        raise ChildError("timed out")

    def ask(self, request: bytes, timeout: float | None = None) -> bytes:
        self.send(request)
        return self.receive(timeout)

    def close(self) -> int:
        process, self._process = self._process, None
        if process is None:
            return 0
        with process, self._requests, self._answers:
            process.kill()
        return process.returncode


def _cause(status: int) -> str:
    with suppress(ValueError):
        return signal.Signals(-status).name
    return f"exited with status {status}"


def end_with_parent(parent: int) -> None:
    """Has this process killed when the thread that started it ends."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(0)  # The parent died before that could take effect.


def serve(answer: Callable[[bytes], bytes], meanwhile: Callable[[], bool] = lambda: False) -> None:
    """The child's main loop. Its own arguments start at `sys.argv[2]`.

    `meanwhile` is called while no request waits, until it returns False.
    """
    end_with_parent(int(sys.argv[1]))
    requests, answers = Connection(0, writable=False), Connection(os.dup(1), readable=False)
    os.dup2(2, 1)  # Whatever a library prints must not pass for an answer.
    while True:
        try:
            request = requests.recv_bytes(MAX_MESSAGE_BYTES)
        except (EOFError, OSError):
            return
        try:
            answers.send_bytes(answer(request))
        except BrokenPipeError:
            return  # A parent that is closing its pipes, as after Ctrl-C, has no use for a traceback.
        while not select.select([requests], [], [], 0)[0] and meanwhile():
            pass
