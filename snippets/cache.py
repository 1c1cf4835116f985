"""Keeps generated code on disk for the next sweep. It holds no figures, and a fault costs only time."""

import hashlib
import importlib.util
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from msgspec import MsgspecError, Raw, msgpack

from opbench.snippets.snippet import NoSnippetError
from opbench.targets.harness import Harness
from opbench.targets.home import cache_folder

MAX_BYTES = 256 << 20
_PAGE_BYTES = 4096
_UNSAVED = 64
"""Entries that wait for one transaction."""
_LOCK_SECONDS = 0.2
_SHAPED_BY = (
    "opbench.snippets",
    "opbench.targets",
    "iced_x86",
    "keystone",
    "llvmlite",
    "capstone",
    "msgspec",
)

_Piece = TypeVar("_Piece")


def default_path() -> Path | None:
    folder = cache_folder()
    return folder and folder / "code.sqlite"


def fingerprint(target: str, harness: Harness) -> str:
    """Of all that shapes the code: the generator, the assemblers and decoders, and the CPU's features."""
    digest = hashlib.sha256(repr((target, sorted(harness.features), harness.vector_bits)).encode())
    digest.update(harness.pack_state({}))
    for package in _SHAPED_BY:
        spec = importlib.util.find_spec(package)
        folder = Path(spec.origin).parent if spec and spec.origin else None
        # A library is replaced whole, so its first file stands for it. Our own source may be edited.
        files = (
            folder.rglob("*")
            if folder and package.startswith("opbench")
            else [folder and folder / "__init__.py"]
        )
        for path in sorted(x for x in files if x and x.suffix not in ("", ".pyc")):
            status = path.stat()
            digest.update(f"{path} {status.st_size} {status.st_mtime_ns}".encode())
    return digest.hexdigest()[:16]


@cache
def _decoder(kind: Any) -> msgpack.Decoder[Any]:
    return msgpack.Decoder(tuple[kind | None, str | None])


class CacheEntry:
    """Pieces that are read and written together, such as one form's. They are in memory only while in use."""

    def __init__(self, name: str, read: Callable[[str], dict[bytes, Raw]]) -> None:
        self.name, self._read = name, read
        self._stored: dict[bytes, Raw] | None = None
        self.is_changed = False

    @property
    def stored(self) -> dict[bytes, Raw]:
        if self._stored is None:
            self._stored = self._read(self.name)
        return self._stored

    def release(self) -> None:
        self._stored, self.is_changed = None, False

    def piece(self, key: object, kind: type[_Piece], make: Callable[[], _Piece]) -> _Piece:
        """Raises NoSnippetError if `make` did."""
        packed = msgpack.encode(key)
        if (piece := self.get(packed, kind)) is None:
            try:
                piece = make()
            except NoSnippetError as error:
                self.put(packed, None, str(error))
                raise
            self.put(packed, piece)
        return piece

    def get(self, key: bytes, kind: type[_Piece]) -> _Piece | None:
        """Raises NoSnippetError if there can be no such piece."""
        try:
            piece, reason = _decoder(cast(Any, kind)).decode(self.stored[key])
        except (KeyError, MsgspecError):
            return None
        if reason is not None:
            raise NoSnippetError(reason)
        return cast(_Piece, piece)

    def put(self, key: bytes, piece: object, reason: str | None = None) -> None:
        self.stored[key], self.is_changed = Raw(msgpack.encode((piece, reason))), True


class Cache:
    def __init__(self, path: Path | None, key: str = "") -> None:
        """With no path, nothing is kept."""
        self._path, self._key = path, key
        self._connection: sqlite3.Connection | None = None
        self._unsaved: dict[str, bytes] = {}

    def close(self) -> None:
        self.flush()
        self._disconnect()

    def entry(self, name: str) -> CacheEntry:
        return CacheEntry(name, self._read)

    def _read(self, name: str) -> dict[bytes, Raw]:
        data = self._unsaved.get(name)
        if not data:
            with self._database() as connection:
                query = "SELECT data FROM entries WHERE key = ? AND name = ?"
                (data,) = (connection and connection.execute(query, (self._key, name)).fetchone()) or (None,)
        # zlib checks the contents, and these name their own row.
        with suppress(zlib.error, MsgspecError, TypeError):
            key, own_name, stored = msgpack.decode(
                zlib.decompress(data or b""), type=tuple[str, str, dict[bytes, Raw]]
            )
            if (key, own_name) == (self._key, name):
                return stored
        return {}

    def save(self, entry: CacheEntry) -> None:
        if entry.is_changed and self._path:
            self._unsaved[entry.name] = zlib.compress(
                msgpack.encode((self._key, entry.name, entry.stored)), 1
            )
            if len(self._unsaved) >= _UNSAVED:
                self.flush()
        entry.release()

    def flush(self) -> None:
        rows, self._unsaved = [(self._key, *row) for row in self._unsaved.items()], {}
        if rows:
            with self._database() as connection:
                if connection:
                    with connection:
                        connection.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection | None]:
        with self._surviving():
            if self._path and not self._connection:
                self._connection = _connect(self._path)
        with self._surviving():
            yield self._connection

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            # SQLite's message about a damaged schema quotes it, and so may be no text.
            unknown = sqlite3.SQLITE_CANTOPEN if isinstance(error, OSError) else sqlite3.SQLITE_CORRUPT
            code = getattr(error, "sqlite_errorcode", unknown) & 0xFF
            if code == sqlite3.SQLITE_BUSY or not self._path:
                return
            self._disconnect()
            # One that is full or damaged starts afresh. One that cannot be written is done without.
            if code in (
                sqlite3.SQLITE_FULL,
                sqlite3.SQLITE_CORRUPT,
                sqlite3.SQLITE_NOTADB,
                sqlite3.SQLITE_ERROR,
            ):
                with suppress(OSError):
                    self._path.unlink()
            elif code != sqlite3.SQLITE_READONLY or self._path.exists():
                self._path = None

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None


def _connect(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    connection = sqlite3.connect(path, timeout=_LOCK_SECONDS)
    try:
        connection.executescript(
            f"""PRAGMA page_size = {_PAGE_BYTES}; PRAGMA max_page_count = {MAX_BYTES // _PAGE_BYTES};
            PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY;
            CREATE TABLE IF NOT EXISTS entries (key TEXT, name TEXT, data BLOB, PRIMARY KEY (key, name));"""
        )
    except BaseException:
        connection.close()
        raise
    return connection
