"""A user's copy of LLVM's source, which is only ever read."""

import re
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from opbench.bench.llvm.tools import version_of
from opbench.targets.errors import InputError
from opbench.targets.llvm.backends import BACKENDS, Backend

OLDEST_LLVM = 19
"""The first whose llvm-tblgen says where each record is defined."""


@dataclass(frozen=True)
class Checkout:
    root: Path
    backend: Backend
    version: str
    includes: Path
    """llvm/include, which a patched copy shares with its original."""

    @property
    def folder(self) -> Path:
        return self.root / "llvm/lib/Target" / self.backend.name

    @cached_property
    def files(self) -> dict[str, Path]:
        """The back end's TableGen files, by the bare names that llvm-tblgen gives them."""
        return {path.name: path for path in sorted(self.folder.rglob("*.td"))}

    def path_of(self, name: str) -> str:
        """From the root, as in a patch."""
        return self.files[name].relative_to(self.root).as_posix() if name in self.files else name


def open_checkout(folder: str, target: str) -> Checkout:
    if target not in BACKENDS:
        raise InputError(f"--llvm-source reads the models of {' and '.join(BACKENDS)}, not of {target}")
    root, backend = Path(folder).expanduser(), BACKENDS[target]
    for needed in (f"llvm/lib/Target/{backend.name}/{backend.name}.td", "llvm/include/llvm/Target/Target.td"):
        if not (root / needed).is_file():
            inside = next((up for up in root.resolve().parents if (up / needed).is_file()), None)
            advice = f"Give {inside}" if inside else "Give the folder that holds llvm/, as llvm-project does"
            raise InputError(f"--llvm-source: {folder} is no checkout of LLVM: it has no {needed}. {advice}")
    version = _version(root)
    if _major(version) < OLDEST_LLVM:
        raise InputError(
            f"--llvm-source: {folder} holds LLVM {version}, whose llvm-tblgen does not say where a class is "
            f"defined. Use LLVM {OLDEST_LLVM} or newer, or leave the option out to ask llvm-mca"
        )
    return Checkout(root, backend, version, root / "llvm/include")


def _version(root: Path) -> str:
    names = ("cmake/Modules/LLVMVersion.cmake", "llvm/CMakeLists.txt")
    text = "".join((root / name).read_text("utf-8", "replace") for name in names if (root / name).is_file())
    numbers = re.findall(r"set\(LLVM_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)\)", text)
    if not numbers:
        raise InputError(
            f"--llvm-source: {root} has no {names[0]} to give its version; check that file out too"
        )
    return ".".join(numbers[:3])


def _major(version: str) -> int:
    return int(version.partition(".")[0])


def find_tblgen(checkout: Checkout, chosen: str | None) -> str:
    """It must be of the checkout's own version, since each knows only its own release's classes."""
    major = _major(checkout.version)
    advice = (
        f"Install that version (`apt install llvm-{major}`), or build it from the checkout "
        "(`ninja llvm-tblgen`) and give its path with --llvm-tblgen"
    )
    problem = "llvm-tblgen is not on PATH" if chosen is None else f"--llvm-tblgen: cannot run {chosen!r}"
    for program in filter(
        shutil.which, [f"llvm-tblgen-{major}", "llvm-tblgen"] if chosen is None else [chosen]
    ):
        version = version_of(program)
        if version and _major(version) == major:
            return program
        problem = f"{program} is of LLVM {version}" if version else f"{program} is not llvm-tblgen"
    raise InputError(f"{problem}, and {checkout.root} holds LLVM {checkout.version}. {advice}")
