"""What a user may choose about the data that code runs on, and the loop that it runs in."""

import os
import re
from typing import NamedTuple

from opbench.bench.usercode.inputs import read_bytes
from opbench.snippets.blocks.values import RANDOM, ZEROS, Data
from opbench.snippets.sources.source import MAX_DATA_BYTES, shortened, size_text
from opbench.targets.errors import InputError

_LEAST_WORKING_SET, _MOST_WORKING_SET = 4 << 10, 1 << 30
_MOST_COPIES = 4096
_SIZE = re.compile(r"(\d{1,15}(?:\.\d{1,15})?) ?(?:([kmgt])i?)?b?", re.I | re.A)


class Conditions(NamedTuple):
    data: Data | None = None
    """With None it is random, and zeros too if the time may depend on it."""
    working_set: int = 0
    unroll: int | None = None
    explains: bool = False
    """Each instruction's part in the limits is wanted too."""


USUAL = Conditions()


def conditions_of(
    data: str | os.PathLike[str] | None,
    working_set: int | str | None,
    unroll: int | None,
    explains: bool = False,
) -> Conditions:
    """Raises InputError."""
    if unroll is not None and not (isinstance(unroll, int) and 1 <= unroll <= _MOST_COPIES):
        raise InputError(f"--unroll is a whole number from 1 to {_MOST_COPIES:,}, not {unroll!r}")
    size = 0 if working_set is None else _size(str(working_set))
    return Conditions(None if data is None else _data(data), size, unroll, explains)


def _data(given: str | os.PathLike[str]) -> Data:
    if named := next((x for x in (RANDOM, ZEROS) if x.name == given), None):
        return named
    path = os.fspath(given)
    if path != "-" and not os.path.exists(path):
        raise InputError(f"--data is zeros, random or a file, and there is no file {shortened(path)!r}")
    if not (content := read_bytes(path, MAX_DATA_BYTES)):
        raise InputError(f"--data: {path} is empty")
    return Data(path, content)


def _size(text: str) -> int:
    if not (found := _SIZE.fullmatch(text.strip())):
        raise InputError(f"--working-set is a size such as 512K or 64M, not {shortened(text)!r}")
    size = int(float(found[1]) * 1024 ** " kmgt".index((found[2] or " ").lower()))
    if not _LEAST_WORKING_SET <= size <= _MOST_WORKING_SET:
        limits = f"{size_text(_LEAST_WORKING_SET)} to {size_text(_MOST_WORKING_SET)}"
        raise InputError(f"--working-set {text} is outside the limits of {limits}")
    return size
