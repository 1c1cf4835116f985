"""Runs a command with its output on a pseudo-terminal."""

import os
import pty
import re
import subprocess
import sys
import termios
from contextlib import suppress

_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def in_terminal(
    *arguments, columns=80, typed="", command=(sys.executable, "-m", "opbench.bench"), **variables
):
    """All that it wrote to standard output and standard error, with any terminal codes."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    kept = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "NO_COLOR")}
    environment = kept | {"TERM": "xterm", "PYTHONIOENCODING": "utf-8"} | variables
    written = b""
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(
        [*command, *map(str, arguments)], env=environment, start_new_session=True, **streams
    ):
        os.close(theirs)
        os.write(ours, typed.encode())
        with suppress(OSError):  # Linux ends a terminal's output with an error.
            while piece := os.read(ours, 1 << 16):
                written += piece
    os.close(ours)
    return written.decode().replace("\r\n", "\n")


def widest(text):
    return max(map(len, re.split("[\r\n]", _CODES.sub("", text))))
