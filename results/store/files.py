"""Reading a user's text file however it was saved, and writing files atomically."""

import gzip
import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader, RawIOBase
from pathlib import Path
from typing import Any, TypeVar

from opbench.targets.errors import InputError, OpbenchError

MAX_BYTES = 256 << 20
_SMALL_BYTES = 4 << 20
"""Whatever so much text holds, it can be parsed in little time and memory."""
_USUAL_LINE = 4096
_MOST_RATIO = 250
"""Of a gzip file's text to its size. Sweeps reach 25, and deflate itself 1,032."""

_T = TypeVar("_T")


class _Counted:
    def __init__(self, file: BufferedReader) -> None:
        self._file, self.size = file, 0

    def read(self, size: int = -1) -> bytes:
        self.size += len(data := self._file.read(size))
        return data

    def seek(self, offset: int) -> int:
        return self._file.seek(offset)


class _Unpacked(RawIOBase):
    """Refuses a small file that would fill the memory, or take minutes, with what is no record at all."""

    def __init__(self, file: BufferedReader, place: str) -> None:
        self._packed, self._place = _Counted(file), place
        self._gzip = gzip.GzipFile(fileobj=self._packed, mode="rb")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._gzip.tell() > max(2 * _SMALL_BYTES, _MOST_RATIO * self._packed.size):
            raise InputError(
                f"{self._place}: unpacks to over {_MOST_RATIO} times its size, which is the limit"
            )
        return self._gzip.readinto(memoryview(buffer)[: 1 << 20])


def place_of(path: str | Path) -> str:
    """What to call the file in a message."""
    return "standard input" if path == "-" else str(path)


@contextmanager
def opened(path: str | Path) -> Iterator[BufferedReader]:
    """The bytes of a file, or of standard input for "-", unpacked as they are read if they are gzip."""
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            # No text starts with this byte, and one byte is all that a pipe is sure to show.
            is_packed = file.peek(1).startswith(b"\x1f")
            yield BufferedReader(_Unpacked(file, place_of(path))) if is_packed else file
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{place_of(path)}: the gzip file is damaged or cut off") from error
    except OSError as error:
        raise InputError(f"{place_of(path)}: {error.strerror}") from error


def read_text(path: str | Path, limit: int = MAX_BYTES) -> str:
    """The text of a file, or of standard input for "-", with "\\n" for every kind of line end."""
    with opened(path) as file:
        return _text_of(file.read(limit + 1), place_of(path), limit)


def parsed(file: BufferedReader, place: str, parse: Callable[[str], _T]) -> _T:
    """What `parse` makes of a file's text. A large file with a fault near its start is not read further."""
    content = file.read(_SMALL_BYTES)
    if len(content) == _SMALL_BYTES:
        # A fault that comes of the cut moves with it.
        faults = []
        for size in (1 << 16, 1 << 20):
            while size and content[size] > 0x7F:  # Not within a character.
                size -= 2
            try:
                start = _text_of(content[:size], place)
                parse(start[: start.rfind("\n", -_USUAL_LINE) + 1] or start)
                break
            except InputError as error:
                faults.append(error)
        if len(faults) == 2 and str(faults[0]) == str(faults[1]):
            raise faults[0]
        content += file.read(MAX_BYTES + 1 - len(content))
    text = _text_of(content, place)
    del content
    return parse(text)


def _text_of(content: bytes, place: str, limit: int = MAX_BYTES) -> str:
    if len(content) > limit:
        size = f"{limit >> 20} MiB" if limit >> 20 else f"{limit} bytes"
        raise InputError(f"{place}: larger than the limit of {size}")
    text = _decode(content).replace("# \0\n", "#\n")  # clang -g puts raw bytes in its comments.
    if "\0" in text:
        raise InputError(f"{place}: not a text file in UTF-8, Windows-1252, or UTF-16 with a byte order mark")
    # Ctrl-Z is how DOS tools end a file.
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _decode(content: bytes) -> str:
    if content.isascii():  # Importing the library would take a tenth of a short command's time.
        return content.decode()
    import logging

    from bs4.dammit import UnicodeDammit

    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # It would warn of each file that is no text.
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def check_writable(path: str | Path) -> None:
    """Refuse a path that `write_atomically` could not write, before any long work starts."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path}: is a folder, where a file's name is needed")
    if _is_stream(path):
        return
    folder = Path(os.path.realpath(path)).parent
    if not folder.is_dir():
        raise InputError(f"{path}: the folder {folder} does not exist")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"{path}: no permission to write it")


def write_atomically(path: str | Path, content: str | bytes) -> None:
    """Replace a file in one step, so that a reader or a crash sees the old one or the new one.

    A name that ends in .gz gets gzip.
    """
    check_writable(path)
    data = content.encode() if isinstance(content, str) else content
    if Path(path).suffix.lower() == ".gz":
        data = gzip.compress(data, compresslevel=6, mtime=0)
    if _is_stream(Path(path)):
        Path(path).write_bytes(data)
        return
    final = Path(os.path.realpath(path))
    temporary = final.with_name(f".opbench-{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if final.exists():
                os.fchmod(file.fileno(), stat.S_IMODE(final.stat().st_mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, final)
    except OSError as error:
        raise OpbenchError(f"{path}: {error.strerror}; nothing was written") from error
    finally:
        temporary.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """A pipe or a device such as /dev/stdout must be written to, never replaced."""
    return path.exists() and not path.is_file()
