"""Has the user's own compiler turn a C, C++ or Rust file into assembly."""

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
    ".rs": ("RUSTC", "rustc"),
}
_SECONDS = 120
_LOST_MARKER = re.compile(r"^[ \t]*(?://|/\*)[ \t#]*((?:LLVM-MCA|OSACA|LLVM-EXEGESIS)-[-A-Z]+)", re.M)


def is_program_text(path: str) -> bool:
    return Path(path).suffix in _COMPILERS


def command_for(path: str, compiler: str | None, flags: str | None, is_native: bool) -> list[str]:
    """It optimizes unless the user's flags name a level. With none, the code is for this CPU."""
    variable, usual = _COMPILERS[Path(path).suffix]
    compiler = compiler or os.environ.get(variable) or usual
    try:
        words = [compiler] if os.path.isfile(compiler) else shlex.split(compiler)
        native = ["-Ctarget-cpu=native" if _is_rust(path) else "-march=native"]
        chosen = native * is_native if flags is None else shlex.split(flags)
    except ValueError as error:
        raise InputError(f"--cc or --cflags: {str(error).lower()}") from None
    has_level = any(flag.startswith("-O") or "opt-level" in flag for flag in chosen)
    return [*words, *["-Copt-level=3" if _is_rust(path) else "-O2"] * (not has_level), *chosen]


def _is_rust(path: str) -> bool:
    return Path(path).suffix == ".rs"


def _rust_flags(path: str, command: Sequence[str], folder: Path) -> list[str]:
    is_program = re.search(rb"^\s*(?:pub )?fn main\(", Path(path).read_bytes(), re.M)
    usual = {
        "--crate-type": "bin" if is_program else "lib",
        "--crate-name": re.sub(r"\W|^(?=\d)", "_", Path(path).stem, flags=re.A),
        "--edition": "2021",
    }
    unnamed = (f"{x}={value}" for x, value in usual.items() if not any(y.startswith(x) for y in command))
    # Unless it is incremental, rustc leaves a small function for its callers to compile.
    return [*unnamed, f"-Cincremental={folder}", "-Ccodegen-units=1", "-Cdebuginfo=0", "--emit=asm"]


def check_markers(text: str, path: str) -> None:
    if found := _LOST_MARKER.search(text):
        call = "core::arch::asm!" if _is_rust(path) else "__asm__ volatile"
        raise InputError(f'{path}: the compiler drops comments; write {call}("# {found[1]} ...");')


def compile_to(output: Path, path: str, command: Sequence[str]) -> None:
    """Assembly, since an object would lose the markers and the labels."""
    ours = _rust_flags(path, command, output.parent) if _is_rust(path) else ["-g0", "-fno-lto", "-S"]
    arguments = [*command, *ours, "-o", str(output), os.path.join(".", path)]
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
