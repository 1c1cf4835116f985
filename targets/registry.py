"""Finds a target by its name, and loads only that one."""

import difflib
import importlib
import importlib.util
import platform
import sys
from functools import cache

from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.target import Target

# Each target, with its usual other spellings.
_SPELLINGS = {
    "x86-64": ("x86_64", "x64", "amd64", "x86"),
    "aarch64": ("arm64", "armv8", "a64"),
    "riscv64": ("riscv", "risc-v", "rv64"),
    "arm": ("arm32", "aarch32", "armv7", "armhf", "thumb"),
    "mips": ("mips64", "mipsel", "mips64el"),
    "powerpc": ("ppc", "ppc64", "ppc64le", "ppc64el", "powerpc64", "powerpc64le", "power"),
    "systemz": ("s390x", "s390"),
    "sparc": ("sparc64", "sparcv9"),
    "hexagon": (),
    "bpf": ("ebpf", "bpfel"),
    "avr": (),
    "msp430": (),
    "lanai": (),
    "xcore": (),
    "arc": (),
    "webassembly": ("wasm", "wasm32", "wasm64"),
    "amdgpu": ("amdgcn", "gcn"),
    "r600": (),
    "nvptx": ("ptx", "nvptx64"),
    "spirv": ("spir-v", "spirv32", "spirv64"),
}
NAMES = tuple(_SPELLINGS)
_BY_SPELLING = {spelling: name for name, others in _SPELLINGS.items() for spelling in (name, *others)}


def canonical_name(spelling: str) -> str:
    wanted = spelling.strip().lower()
    if wanted in _BY_SPELLING:
        return _BY_SPELLING[wanted]
    nearest = difflib.get_close_matches(wanted, _BY_SPELLING, n=1)
    hint = f"Did you mean {_BY_SPELLING[nearest[0]]}?" if nearest else f"There are: {', '.join(NAMES)}."
    raise InputError(f"unknown target {spelling!r}. {hint}")


def load(spelling: str) -> Target:
    return _load(canonical_name(spelling))


@cache
def _load(name: str) -> Target:
    """A target with a package of its own has `create()` there; the rest are LLVM's tables alone."""
    package = f"{__package__}.{name.replace('-', '_')}"
    if importlib.util.find_spec(package):
        target: Target = importlib.import_module(package).create()
        return target
    from opbench.targets.llvm.target import LlvmTarget

    return LlvmTarget(name)


def native_name() -> str | None:
    return _BY_SPELLING.get(platform.machine().lower())


def native() -> Target:
    """The target of this machine's ISA, whether or not it can be measured."""
    if name := native_name():
        return load(name)
    raise OpbenchError(
        f"there is no model of this machine's ISA ({platform.machine()}); name one with --target"
    )


def named_or_native(spelling: str | None) -> Target:
    return native() if spelling is None else load(spelling)


def host() -> Target:
    """The target of this machine, if opbench can measure on it."""
    check_system()
    if native().harness:
        return native()
    raise _cannot_measure()


def check_system() -> None:
    """As much of `host` as can be told without loading a target."""
    if sys.platform != "linux" or sys.maxsize <= 2**32 or not native_name():
        raise _cannot_measure()


def _cannot_measure() -> OpbenchError:
    return OpbenchError(
        "measuring needs 64-bit Linux on x86-64 or aarch64, and this is "
        f"{sys.maxsize.bit_length() + 1}-bit {platform.system()} on {platform.machine()}. "
        "The commands that run no code, such as describe and compare, work here."
    )
