"""A child process that keeps its CPU busy from a `start` request until the next one."""

import threading

from opbench.snippets.child import serve

_is_spinning = threading.Event()


def _spin() -> None:
    while _is_spinning.wait():
        pass


def _answer(request: bytes) -> bytes:
    (_is_spinning.set if request == b"start" else _is_spinning.clear)()
    return b""


if __name__ == "__main__":
    threading.Thread(target=_spin, daemon=True).start()
    serve(_answer)
