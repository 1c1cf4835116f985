"""The table `forms` of schema 1, which has a row for each form. A run is read there until it is migrated."""

import zlib
from collections.abc import Sequence
from sqlite3 import Connection

import msgspec

from opbench.results.records.run import FormResult, form_without_snippets


def runs(connection: Connection) -> list[int]:
    if not _exists(connection):
        return []
    query = "SELECT number FROM runs WHERE EXISTS (SELECT 1 FROM forms WHERE run = number)"
    return [number for (number,) in connection.execute(query)]


def has(connection: Connection, run: int) -> bool:
    """Whether this is where the run's forms are."""
    if connection.execute("PRAGMA user_version").fetchone() == (1,):
        return True
    query = "SELECT 1 FROM forms WHERE run = ?"
    return _exists(connection) and bool(connection.execute(query, (run,)).fetchone())


def read(
    connection: Connection, run: int, snippets: bool = True, names: Sequence[str] | None = None
) -> tuple[FormResult, ...]:
    query = "SELECT record FROM forms WHERE run = ?"
    if names is None:
        rows = connection.execute(f"{query} ORDER BY position", (run,)).fetchall()
    else:
        rows = [row for name in names for row in connection.execute(f"{query} AND name = ?", (run, name))]
    decode = msgspec.json.Decoder(FormResult, strict=False).decode  # A count could be written as 1.0.
    forms = (decode(zlib.decompress(record)) for (record,) in rows)
    return tuple(forms if snippets else map(form_without_snippets, forms))


def remove(connection: Connection, run: int) -> None:
    """The table goes with its last run."""
    if _exists(connection):
        connection.execute("DELETE FROM forms WHERE run = ?", (run,))
        if not connection.execute("SELECT 1 FROM forms LIMIT 1").fetchall():
            connection.execute("DROP TABLE forms")


def _exists(connection: Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'forms'").fetchall())
