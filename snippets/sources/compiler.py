"""Has the user's own compiler turn a C or C++ file into assembly."""

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from opbench.snippets.sources.source import shortened
from opbench.targets.errors import InputError

# For each suffix, the variable that names its compiler, and the usual one.
_COMPILERS = {
    **dict.fromkeys((".c", ".i"), ("CC", "cc")),
    **dict.fromkeys((".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".CPP", ".ii"), ("CXX", "c++")),
}
_SECONDS = 120
_LOST_MARKER = re.compile(r"^[ \t]*(?://|/\*)[ \t#]*((?:LLVM-MCA|OSACA|LLVM-EXEGESIS)-[-A-Z]+)", re.M)


def is_program_text(path: str) -> bool:
    return Path(path).suffix in _COMPILERS


def command_for(path: str, compiler: str | None, flags: str | None, is_native: bool) -> list[str]:
    """The user's flags follow `-O2`, and so overrule it. With none, the code is for this CPU."""
    variable, usual = _COMPILERS[Path(path).suffix]
    compiler = compiler or os.environ.get(variable) or usual
    try:
        words = [compiler] if os.path.isfile(compiler) else shlex.split(compiler)
        chosen = ["-march=native"] * is_native if flags is None else shlex.split(flags)
    except ValueError as error:
        raise InputError(f"--cc or --cflags: {str(error).lower()}") from None
    return [*words, *["-O2"] * (not any(flag.startswith("-O") for flag in chosen)), *chosen]


def check_markers(text: str, path: str) -> None:
    if found := _LOST_MARKER.search(text):
        raise InputError(f'{path}: the compiler drops comments; write __asm__ volatile("# {found[1]} ...");')


def compile_to(output: Path, path: str, command: Sequence[str]) -> None:
    """Assembly, since an object would lose the markers and the labels."""
    arguments = [*command, "-g0", "-fno-lto", "-S", "-o", str(output), os.path.join(".", path)]
    try:
        done = subprocess.run(
            arguments, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"{path}: {command[0]} had not finished after {_SECONDS} s") from None
    except OSError as error:
        raise InputError(
            f"{path}: cannot run {command[0]}: {error.strerror}; name a compiler with --cc"
        ) from None
    if done.returncode or not output.exists():
        said = done.stderr.splitlines()
        cause = next((line for line in said if "error" in line), said[0] if said else "it wrote no assembly")
        raise InputError(f"{path}: `{shlex.join(command)}` failed: {shortened(cause, 400)}")
