"""The command line: runs a command, and turns errors into messages."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TextIO

from opbench.bench import OBJECTS_UNCOLLECTED, usage
from opbench.results.reports.terminal import RESPELL, tell
from opbench.targets.errors import OpbenchError


def main(argv: Sequence[str] | None = None) -> int:
    _prepare_streams()
    # numpy would start a thread on each core, and they would spin beside the measured code.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(OBJECTS_UNCOLLECTED)
    atexit.register(gc.freeze)
    try:
        try:
            return _execute(list(sys.argv[1:] if argv is None else argv))
        finally:
            sys.stdout.flush()
    except OpbenchError as error:
        return _fail(str(error), error.exit_status)
    except KeyboardInterrupt:
        return _fail("interrupted", 128 + signal.SIGINT)
    except BrokenPipeError:
        return _fail("", 128 + signal.SIGPIPE)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        place = place or ("" if _flushes(sys.stdout) else "standard output: ")
        return _fail(f"{place}{error.strerror or error}", 1)


def _execute(argv: list[str]) -> int:
    if sys.platform == "win32":  # The commands' modules do not even load there.
        raise OpbenchError("Windows is not supported: measuring needs 64-bit Linux, and WSL 2 will do")
    if "_ARGCOMPLETE" in os.environ:
        from opbench.bench.commands.completion import complete

        complete(usage.parser_for("".join(os.environ.get("COMP_LINE", "").split()[1:2])))
    args = usage.parse(argv)
    if getattr(args, "markdown", False) and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors=RESPELL)  # It is for a site, whatever the locale.
    status: int = args.execute(args)
    return status


def _prepare_streams() -> None:
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            # This takes the closed stream's number, which would otherwise go to the store or to a pipe.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
            os.set_inheritable(getattr(sys, name).fileno(), True)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=RESPELL)


def _fail(message: str, status: int) -> int:
    if message:
        with suppress(OSError):
            tell(message)
    for stream in sys.stdout, sys.stderr:
        if not _flushes(stream):
            # Python flushes it again at exit, which would print a second error and change the status.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status


def _flushes(stream: TextIO) -> bool:
    try:
        stream.flush()
    except OSError:
        return False
    return True
