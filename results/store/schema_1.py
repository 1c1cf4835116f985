"""The table `forms` of schema 1, which has a row for each form. A run is read there until it is migrated."""

import zlib
from collections.abc import Sequence
from sqlite3 import Connection

import msgspec

from opbench.results.records.run import FormResult, form_without_snippets
from opbench.results.store.checksums import DamageError


def runs(connection: Connection) -> list[tuple[int, int]]:
    """The number of each, and how many forms it has."""
    if not _exists(connection):
        return []
    query = """SELECT number, measured + skipped + failed FROM runs
               WHERE EXISTS (SELECT 1 FROM forms WHERE run = number)"""
    return connection.execute(query).fetchall()


def has(connection: Connection, run: int) -> bool:
    """Whether this is where the run's forms are."""
    if connection.execute("PRAGMA user_version").fetchone() == (1,):
        return True
    query = "SELECT 1 FROM forms WHERE run = ?"
    return _exists(connection) and bool(connection.execute(query, (run,)).fetchone())


def read(
    connection: Connection, run: int, count: int, snippets: bool = True, names: Sequence[str] | None = None
) -> tuple[FormResult, ...]:
    query = "SELECT name, record FROM forms WHERE run = ? ORDER BY position"
    records = dict(connection.execute(query, (run,)))
    if len(records) != count:
        raise DamageError("some of a run's forms are lost")
    wanted = list(records) if names is None else [name for name in names if name in records]
    decode = msgspec.json.Decoder(FormResult, strict=False).decode  # A count could be written as 1.0.
    forms = [decode(zlib.decompress(records[name])) for name in wanted]
    if [form.form for form in forms] != wanted:
        raise DamageError("a form is there under another name")
    return tuple(forms if snippets else map(form_without_snippets, forms))


def remove(connection: Connection, run: int) -> None:
    """The table goes with its last run."""
    if _exists(connection):
        connection.execute("DELETE FROM forms WHERE run = ?", (run,))
        if not connection.execute("SELECT 1 FROM forms LIMIT 1").fetchall():
            connection.execute("DROP TABLE forms")


def _exists(connection: Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'forms'").fetchall())
