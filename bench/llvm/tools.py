"""Finds and runs the user's own LLVM programs."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from opbench.targets.errors import InputError, OpbenchError

TIME_LIMIT_SECONDS = 120

# A run may come from anyone, and a directive such as `.include` would make LLVM read other files.
_NOT_ONE_INSTRUCTION = re.compile(r'[^ -~\t]|[;"]|/\*|(^|:)\s*\.|LLVM-MCA')


def is_one_instruction(text: str) -> bool:
    return bool(text.strip()) and not _NOT_ONE_INSTRUCTION.search(text)


def find_tool(name: str) -> str | None:
    """`name` if it is on PATH, or else the newest of those that Debian calls `name-19` and so on."""
    numbered = (path.name for folder in os.get_exec_path() for path in Path(folder).glob(f"{name}-[0-9]*"))
    versions = {found: int(suffix) for found in numbered if (suffix := found.rpartition("-")[2]).isdecimal()}
    candidates = (name, *sorted(versions, key=versions.__getitem__, reverse=True))
    return next((candidate for candidate in candidates if shutil.which(candidate)), None)


def require_tool(name: str, chosen: str | None) -> str:
    """The program given with the option `--NAME`, or else the one on PATH."""
    program = find_tool(name) if chosen is None else chosen
    if program and shutil.which(program):
        return program
    problem = f"{name} is not on PATH" if chosen is None else f"--{name}: cannot run {chosen!r}"
    raise InputError(
        f"{problem}. It comes with LLVM: install that (`apt install llvm` or `dnf install llvm`), "
        f"or give the path of your own build with --{name}"
    )


def run_tool(program: str, options: list[str], source: str = "") -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(
            [program, *options],
            input=source,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=TIME_LIMIT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise OpbenchError(f"{program} gave no answer in {TIME_LIMIT_SECONDS} s") from None
    except OSError as error:
        raise InputError(f"cannot run {program}: {error.strerror}") from error
