"""A child process that answers requests, and that ends when its parent does."""

import ctypes
import os
import select
import signal
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

MAX_MESSAGE_BYTES = 1 << 28
_LENGTH = struct.Struct("<I")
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
            # In a session of its own, it misses the terminal's Ctrl-C, which is the parent's to handle.
            self._process = subprocess.Popen(
                self._command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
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
        stdout = self.start().stdout
        assert stdout
        return stdout.fileno()

    def send(self, request: bytes) -> None:
        stdin = self.start().stdin
        assert stdin
        with suppress(BrokenPipeError):  # `receive` says how it died.
            write_message(stdin.fileno(), request)

    def receive(self, timeout: float | None = None) -> bytes:
        try:
            answer = read_message(self.fileno(), None if timeout is None else time.monotonic() + timeout)
        except TimeoutError:
            self.close()
            raise ChildError("timed out") from None
        except BaseException:
            self.close()  # Its answer would be taken for that of the next request.
            raise
        if answer is None:
            raise ChildError(_cause(self.close()))
        return answer

    def ask(self, request: bytes, timeout: float | None = None) -> bytes:
        self.send(request)
        return self.receive(timeout)

    def close(self) -> int:
        process, self._process = self._process, None
        if process is None:
            return 0
        with process:
            process.kill()
        return process.returncode


def _cause(status: int) -> str:
    with suppress(ValueError):
        return signal.Signals(-status).name
    return f"exited with status {status}"


def write_message(descriptor: int, message: bytes) -> None:
    rest = memoryview(_LENGTH.pack(len(message)) + message)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def read_message(descriptor: int, deadline: float | None = None) -> bytes | None:
    """None if the other side has gone. Only one message is ever on its way."""
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    data = bytearray()
    while len(data) < _LENGTH.size or len(data) < _LENGTH.size + _LENGTH.unpack_from(data)[0]:
        if deadline is not None and not poller.poll(max(0, deadline - time.monotonic()) * 1000):
            raise TimeoutError
        piece = os.read(descriptor, 1 << 16)
        if not piece or len(data) > MAX_MESSAGE_BYTES:
            return None
        data += piece
    return bytes(data[_LENGTH.size :])


def serve(answer: Callable[[bytes], bytes], meanwhile: Callable[[], bool] = lambda: False) -> None:
    """The child's main loop. Its own arguments start at `sys.argv[2]`.

    `meanwhile` is called while no request waits, until it returns False.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != int(sys.argv[1]):
        return  # The parent died before that could take effect.
    answers = os.dup(1)
    os.dup2(2, 1)  # Whatever a library prints must not pass for an answer.
    # A parent that is closing its pipes, as after Ctrl-C, has no use for an answer or a traceback.
    with suppress(BrokenPipeError):
        while (request := read_message(0)) is not None:
            write_message(answers, answer(request))
            while not select.select([0], [], [], 0)[0] and meanwhile():
                pass
