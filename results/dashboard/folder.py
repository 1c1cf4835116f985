"""Writes the site's files into a folder that may hold other people's files too.

Each of our files begins with a comment that gives its own path. Only such a file is ever replaced or
deleted, so there is no list to lose when a build is cut short, and a copy under another name is safe.
"""

import errno
import fcntl
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from opbench.targets.errors import InputError, OpbenchError

_SUBFOLDERS = ("assets", "data")
_FULL = (errno.ENOSPC, errno.EDQUOT)
_DRAFT = re.compile(r"\.opbench-[0-9a-f]{12}-[0-9]+\.tmp")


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
    with _alone_in(folder):
        # A build that was killed could not remove its drafts, and they may be what fills the disk.
        for path in _listing(folder):
            if _DRAFT.fullmatch(path.name):
                path.unlink()
        _replace_all(folder, files)
        for path in _listing(folder):
            name = path.relative_to(folder).as_posix()
            if name not in files and _is_ours(folder, name):
                path.unlink()


def _listing(folder: Path) -> list[Path]:
    return [path for place in (".", *_SUBFOLDERS) for path in (folder / place).iterdir()]


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Waits for any other build, whose drafts must stay."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS cannot lock a folder.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _replace_all(folder: Path, files: Mapping[str, str]) -> None:
    """All are written before any is replaced, so that a full disk leaves the earlier site whole."""
    token = os.urandom(6).hex()
    drafts = {name: (folder / name).with_name(f".opbench-{token}-{at}.tmp") for at, name in enumerate(files)}
    try:
        try:
            for name, draft in drafts.items():
                _write(draft, f"{_mark(name)}\n{files[name]}", like=folder / name)
        except OSError as error:
            advice = "make room, or " * (error.errno in _FULL) + "choose another folder"
            raise OpbenchError(f"{folder}: {error.strerror}, so no file was changed; {advice}") from error
        for name, draft in drafts.items():
            draft.replace(folder / name)
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def _write(path: Path, text: str, like: Path) -> None:
    with path.open("xb") as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())
    if like.exists():
        shutil.copymode(like, path)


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
