"""The store's SQLite file: its schema, its version, and transactions whose failures are messages."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

from opbench.results.store import checksums
from opbench.targets.errors import InputError, OpbenchError

SCHEMA_VERSION = 3
APPLICATION_ID = int.from_bytes(b"opbn")
LOCK_WAIT_SECONDS = 120
_LEAST_PAGE_BYTES = 512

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
    (
        *(f"ALTER TABLE {table} ADD COLUMN checksum INTEGER" for table in checksums.COLUMNS),
        *map(checksums.sealing, checksums.COLUMNS),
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
        self._is_checked = False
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
        with closing(_connect(":memory:")) as empty:
            _upgrade(empty, 0, SCHEMA_VERSION)
            yield empty

    @contextmanager
    def writing(self, least_version: int = SCHEMA_VERSION) -> Iterator[sqlite3.Connection]:
        if self.path.parts[0] == "~":
            raise self._unusable("this user has no home folder")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self._unusable(f"{error.filename}: {error.strerror}") from error
        # Taking the write lock at once makes a second writer wait. Upgrading a read lock would fail it.
        with self._transaction("BEGIN IMMEDIATE") as connection:
            _upgrade(connection, self._version(connection), least_version)
            yield connection

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        try:
            if self._connection is None:
                self._connection = _connect(self.path.absolute())
                # Lets a deletion give its space back. It takes effect only in a file that is still empty.
                if self.path.stat().st_size == 0:
                    self._connection.execute("PRAGMA auto_vacuum = FULL")
            with self._connection as connection:
                connection.execute(begin)
                yield connection
        except sqlite3.Error as error:
            raise self._explain(error) from error
        except (checksums.DamageError, UnicodeDecodeError) as error:
            raise self.damaged(error) from error

    def _version(self, connection: sqlite3.Connection) -> int:
        """0 for a file that is still empty."""
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if application == version == 0 and not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            (page,) = connection.execute("PRAGMA page_size").fetchone()
            if (size := self.path.stat().st_size) > page or 0 < size < _LEAST_PAGE_BYTES:
                raise self.damaged("its first page is lost")
            return 0
        if application != APPLICATION_ID:
            raise InputError(f"{self.path}: another program's database, not an opbench store")
        if version > SCHEMA_VERSION:
            raise InputError(
                f"{self.path}: the store has format {version}, and this opbench reads up to format "
                f"{SCHEMA_VERSION}; upgrade opbench"
            )
        if not self._is_checked:
            self._check(connection, version)
            self._is_checked = True
        return int(version)

    def _check(self, connection: sqlite3.Connection, version: int) -> None:
        """What no row's checksum shows: a changed table, and a run that is lost whole."""
        for table, columns in checksums.COLUMNS.items():
            expected = columns * (version > 1 or table == "runs") + ", checksum" * (version > 2)
            found = ", ".join(name for _, name, *_ in connection.execute(f"PRAGMA table_info({table})"))
            if version < 1 or found != expected:
                raise self.damaged(f"its tables are not those of format {version}")
        (finding,) = connection.execute("PRAGMA integrity_check(runs)").fetchone()
        if finding != "ok":
            raise self.damaged(finding.splitlines()[-1])

    def _explain(self, error: sqlite3.Error) -> OpbenchError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            return InputError(f"{self.path}: not an opbench store; set OPBENCH_STORE to another file")
        # The statements are sound, so these come of the file. Text that is not UTF-8 has no code.
        is_garbled = not code and isinstance(error, sqlite3.OperationalError)
        if is_garbled or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT):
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
            f"{self.path}: the store is damaged ({cause!s:.150}); "
            "restore a copy, or set OPBENCH_STORE to a new file"
        )


def _connect(path: str | Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=LOCK_WAIT_SECONDS, isolation_level=None)
    connection.create_function("checksum", -1, checksums.checksum)
    return connection


def _upgrade(connection: sqlite3.Connection, version: int, wanted: int) -> None:
    if version < wanted:
        for statement in chain(*_STEPS[version:wanted]):
            connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {wanted}")
