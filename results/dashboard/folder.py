"""Writes the site's files into a folder that may hold other people's files too.

Each of our files begins with a comment that gives its own path. Only such a file is ever replaced or
deleted, so there is no list to lose when a build is cut short, and a copy under another name is safe.
"""

from collections.abc import Mapping
from pathlib import Path

from opbench.results.store.files import write_atomically
from opbench.targets.errors import InputError

_SUBFOLDERS = ("assets", "data")


def check_folder(folder: Path) -> None:
    """Refuse a place that cannot hold a site, before any long work starts."""
    for path in (*folder.parents, folder, *(folder / name for name in _SUBFOLDERS)):
        if not path.is_dir() and (path.exists() or path.is_symlink()):
            raise InputError(f"{path}: is a file, where the site needs a folder")
    _refuse_foreign(folder, "index.html")


def write_site(folder: Path, files: Mapping[str, str]) -> None:
    """Write `files` in their order, and delete those of an earlier site that this one does not have."""
    check_folder(folder)
    for name in files:
        _refuse_foreign(folder, name)
    for subfolder in _SUBFOLDERS:
        (folder / subfolder).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        write_atomically(folder / name, f"{_mark(name)}\n{text}")
    for path in [path for place in (".", *_SUBFOLDERS) for path in (folder / place).iterdir()]:
        name = path.relative_to(folder).as_posix()
        if name not in files and _is_ours(folder, name):
            path.unlink()


def _mark(name: str) -> str:
    words = f"opbench dashboard wrote {name}, and will replace it."
    return f"<!-- {words} -->" if name.endswith(".html") else f"/* {words} */"


def _is_ours(folder: Path, name: str) -> bool:
    path, mark = folder / name, _mark(name).encode(errors="replace")
    if path.is_symlink() or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return file.read(len(mark)) == mark
    except PermissionError:
        return False


def _refuse_foreign(folder: Path, name: str) -> None:
    path = folder / name
    if (path.exists() or path.is_symlink()) and not _is_ours(folder, name):
        raise InputError(
            f"{path}: opbench did not write this, and will not replace it; choose another folder"
        )
