"""Each row of the store ends in a checksum of its other columns, since SQLite checks none of them."""

import zlib
from collections.abc import Iterable, Sequence
from sqlite3 import Connection
from typing import Any

from msgspec import msgpack

COLUMNS = {
    "runs": "number, id, started, header, source_digest, measured, skipped, failed",
    "batches": "number, run, forms",
    "packs": "number, snippets",
    "slots": "digest, pack, slot",
    "entries": "run, name, status, batch, pack, slot",
}

Row = tuple[Any, ...]


class DamageError(ValueError):
    """What was read is not what was written."""


def checksum(*values: object) -> int:
    return zlib.crc32(msgpack.encode(values))


def select(connection: Connection, table: str, clause: str = "", *values: object) -> list[Row]:
    """Whole rows, checked unless the schema is one from before checksums."""
    cursor = connection.execute(f"SELECT * FROM {table} {clause}", values)
    if cursor.description[-1][0] != "checksum":
        return cursor.fetchall()
    rows = []
    for row in cursor:
        rows.append(own := row[:-1])
        if zlib.crc32(msgpack.encode(own)) != row[-1]:
            raise DamageError(f"a row of its {table} fails its checksum")
    return rows


def insert(
    connection: Connection, table: str, rows: Iterable[Sequence[object]], verb: str = "INSERT"
) -> None:
    places = "?, " * len(COLUMNS[table].split(","))
    connection.executemany(f"{verb} INTO {table} VALUES ({places}?)", ((*x, checksum(*x)) for x in rows))


def append(connection: Connection, table: str, rows: Sequence[Sequence[object]]) -> range:
    """Inserts rows that lack their first column, and returns the numbers that they got for it."""
    (last,) = connection.execute(f"SELECT coalesce(max(number), 0) FROM {table}").fetchone()
    insert(connection, table, ((number, *row) for number, row in enumerate(rows, start=last + 1)))
    return range(last + 1, last + 1 + len(rows))


def sealing(table: str) -> str:
    """The statement that gives rows their checksums as they are now. A WHERE may follow."""
    return f"UPDATE {table} SET checksum = checksum({COLUMNS[table]})"
