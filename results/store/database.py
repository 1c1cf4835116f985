"""The store's SQLite file: its schema, its version, and transactions whose failures are messages."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from opbench.targets.errors import InputError, OpbenchError

SCHEMA_VERSION = 2
APPLICATION_ID = int.from_bytes(b"opbn")
LOCK_WAIT_SECONDS = 120

# The statements that lead from each version to the next. Version 1 also had a table `forms`: see schema_1.py.
_STEPS = (
    (
        """CREATE TABLE runs (
            number INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            started REAL NOT NULL,  -- the header's "created", in seconds since 1970
            header TEXT NOT NULL,  -- the run's JSON without its forms
            source_digest TEXT,  -- of the run as it was imported
            measured INTEGER NOT NULL DEFAULT 0,
            skipped INTEGER NOT NULL DEFAULT 0,
            failed INTEGER NOT NULL DEFAULT 0
        )""",
        f"PRAGMA application_id = {APPLICATION_ID}",
    ),
    (
        """CREATE TABLE batches (
            number INTEGER PRIMARY KEY,
            run INTEGER NOT NULL REFERENCES runs,
            forms BLOB NOT NULL  -- zlib of JSON: a list of forms without their snippets
        )""",
        "CREATE INDEX batches_of_run ON batches (run)",
        """CREATE TABLE packs (
            number INTEGER PRIMARY KEY,
            snippets BLOB NOT NULL  -- zlib of JSON: a list of slots, each a list of a form's snippets
        )""",
        """CREATE TABLE slots (
            digest BLOB PRIMARY KEY,  -- of the slot's JSON
            pack INTEGER NOT NULL REFERENCES packs,
            slot INTEGER NOT NULL
        ) WITHOUT ROWID""",
        """CREATE TABLE entries (
            run INTEGER NOT NULL REFERENCES runs,
            name TEXT NOT NULL,
            status TEXT NOT NULL,
            batch INTEGER NOT NULL REFERENCES batches,  -- the last of the run that has this form
            pack INTEGER REFERENCES packs,  -- null if the form has no snippets
            slot INTEGER,
            PRIMARY KEY (run, name)
        ) WITHOUT ROWID""",
    ),
)


class Database:
    """Made by the first write, so that reading never creates or changes a file.

    It keeps SQLite's rollback journal: a write-ahead log does not work on the network file systems
    that clusters keep home folders on, and a store that is one file can be copied or cached.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None
        if os.path.isdir(path):
            raise InputError(f"{path}: is a folder, but the store is a file")

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        try:
            exists = self.path.exists()
        except OSError as error:
            raise self._unusable(error.strerror) from error
        if exists:
            with self._transaction("BEGIN") as connection:
                if self._version(connection):
                    yield connection
                    return
        empty = sqlite3.connect(":memory:")
        try:
            _upgrade(empty, 0)
            yield empty
        finally:
            empty.close()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self._unusable(f"{error.filename}: {error.strerror}") from error
        # Taking the write lock at once makes a second writer wait. Upgrading a read lock would fail it.
        with self._transaction("BEGIN IMMEDIATE") as connection:
            _upgrade(connection, self._version(connection))
            yield connection

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        try:
            if self._connection is None:
                self._connection = sqlite3.connect(
                    self.path.absolute(), timeout=LOCK_WAIT_SECONDS, isolation_level=None
                )
                # Lets a deletion give its space back. It takes effect only in a file that is still empty.
                if self.path.stat().st_size == 0:
                    self._connection.execute("PRAGMA auto_vacuum = FULL")
            with self._connection as connection:
                connection.execute(begin)
                yield connection
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def _version(self, connection: sqlite3.Connection) -> int:
        """0 for a file that is still empty."""
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if application == version == 0 and not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            return 0
        if application != APPLICATION_ID:
            raise InputError(f"{self.path}: another program's database, not an opbench store")
        if version > SCHEMA_VERSION:
            raise InputError(
                f"{self.path}: the store has format {version}, and this opbench reads up to format "
                f"{SCHEMA_VERSION}; upgrade opbench"
            )
        return int(version)

    def _explain(self, error: sqlite3.Error) -> OpbenchError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            return InputError(f"{self.path}: not an opbench store; set OPBENCH_STORE to another file")
        if code == sqlite3.SQLITE_CORRUPT:
            return self.damaged(error)
        if code == sqlite3.SQLITE_BUSY:
            return OpbenchError(f"{self.path}: another program kept it locked for {LOCK_WAIT_SECONDS} s")
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            return OpbenchError(f"{self.path}: {error}; what was saved before is intact")
        if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM):
            return self._unusable(error)
        return OpbenchError(f"{self.path}: cannot use the store: {error}")

    def _unusable(self, cause: object) -> OpbenchError:
        return OpbenchError(
            f"{self.path}: cannot use the store ({cause}); set OPBENCH_STORE to a file that you may write"
        )

    def damaged(self, cause: object) -> InputError:
        return InputError(
            f"{self.path}: the store is damaged ({cause}); restore a copy, or set OPBENCH_STORE to a new file"
        )


def _upgrade(connection: sqlite3.Connection, version: int) -> None:
    if version < SCHEMA_VERSION:
        for statement in chain(*_STEPS[version:]):
            connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
