"""Finds and runs the user's own LLVM programs."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from opbench.targets.errors import InputError, OpbenchError

TIME_LIMIT_SECONDS = 120

# A run may come from anyone, and a directive such as `.include` would make LLVM read other files.
_NOT_ONE_INSTRUCTION = re.compile(r'[^ -~\t]|[;"]|/\*|(^|:)\s*\.|LLVM-MCA')


def is_one_instruction(text: str) -> bool:
    return bool(text.strip()) and not _NOT_ONE_INSTRUCTION.search(text)


def find_tool(name: str) -> str | None:
    """`name` if it is on PATH, or else the newest of those that Debian calls `name-19` and so on."""
    return next((candidate for candidate in (name, *_numbered(name)) if shutil.which(candidate)), None)


def _numbered(name: str) -> list[str]:
    """The newest first."""
    numbered = (path.name for folder in os.get_exec_path() for path in Path(folder).glob(f"{name}-[0-9]*"))
    versions = {found: int(suffix) for found in numbered if (suffix := found.rpartition("-")[2]).isdecimal()}
    return sorted(filter(shutil.which, versions), key=versions.__getitem__, reverse=True)


def newest_tool(name: str) -> str | None:
    """Of those on PATH. Debian's plain `name` is often years older than its `name-19`."""
    found = [program for program in (name, *_numbered(name)[:1]) if shutil.which(program)]
    return max(found, key=lambda program: int((version_of(program) or "0").partition(".")[0]), default=None)


def tool_beside(program: str, name: str) -> str | None:
    """Another program of the same LLVM, such as llvm-mc-19 for llvm-mca-19; failing that, the newest."""
    path = Path(shutil.which(program) or program)
    suffix = re.search(r"(-\d+)?$", path.name)
    beside = path.with_name(name + (suffix[0] if suffix else ""))
    return shutil.which(str(beside)) or newest_tool(name)


def version_of(program: str) -> str | None:
    found = re.search(r"LLVM version (\d+\.\S+)", run_tool(program, ["--version"]).stdout)
    return found[1] if found else None


def require_tool(name: str, chosen: str | None, find: Callable[[str], str | None] = find_tool) -> str:
    """The program given with the option `--NAME`, or else the one on PATH."""
    program = find(name) if chosen is None else chosen
    if program and shutil.which(program):
        return program
    problem = f"{name} is not on PATH" if chosen is None else f"--{name}: cannot run {chosen!r}"
    raise InputError(
        f"{problem}. It comes with LLVM: install that (`apt install llvm` or `dnf install llvm`), "
        f"or give the path of your own build with --{name}"
    )


def run_tool(
    program: str, options: list[str], source: str = "", seconds: int = TIME_LIMIT_SECONDS
) -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(
            [program, *options],
            input=source,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise OpbenchError(f"{program} gave no answer in {seconds} s") from None
    except OSError as error:
        raise InputError(f"cannot run {program}: {error.strerror}") from error
