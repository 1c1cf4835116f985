"""A run's forms in the store: compressed in batches, with an entry for each name that says where it is.

Batches are only added. A form that comes again counts as its last copy, in the place of its first.
"""

import zlib
from collections.abc import Iterable, Sequence
from sqlite3 import Connection
from typing import NamedTuple

import msgspec

from opbench.results.records.run import FormResult, form_without_snippets, snippets_of, with_snippets
from opbench.results.records.run_json import encode
from opbench.results.store import snippet_rows

_FORMS_A_BATCH = 64
_SPARE_BATCHES = 16


class Rows(NamedTuple):
    """Forms made ready for `put`, so that the store need not be locked meanwhile."""

    forms: list[FormResult]
    batches: list[bytes]
    snippets: list[bytes | None]


def prepare(forms: Iterable[FormResult]) -> Rows:
    distinct = list({form.form: form for form in forms}.values())
    snippets = [encode(own) if any(own) else None for own in map(snippets_of, distinct)]
    return Rows(distinct, _batches(list(map(form_without_snippets, distinct))), snippets)


def put(connection: Connection, run: int, rows: Rows) -> None:
    batches = _insert(connection, run, rows.batches)
    slots = snippet_rows.put(connection, rows.snippets)
    connection.executemany(
        "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?)",
        # In the order of the key, which fills SQLite's pages.
        sorted(
            (run, form.form, form.status.value, batches[at // _FORMS_A_BATCH], *slots[at])
            for at, form in enumerate(rows.forms)
        ),
    )
    (counts,) = connection.execute(
        """SELECT total(status = 'measured'), total(status = 'skipped'), total(status = 'failed')
           FROM entries WHERE run = ?""",
        (run,),
    )
    query = "UPDATE runs SET (measured, skipped, failed) = (?, ?, ?) WHERE number = ?"
    connection.execute(query, (*counts, run))
    (stored,) = connection.execute("SELECT count(*) FROM batches WHERE run = ?", (run,)).fetchone()
    if stored > 2 * sum(counts) / _FORMS_A_BATCH + _SPARE_BATCHES:
        _compact(connection, run)


def read(
    connection: Connection, run: int, snippets: bool, names: Sequence[str] | None = None
) -> tuple[FormResult, ...]:
    """All of a run's forms, or those of `names` that it has."""
    query = "SELECT name, batch, pack, slot FROM entries WHERE run = ?"
    if names is None:
        forms = _decoded(
            connection.execute("SELECT forms FROM batches WHERE run = ? ORDER BY number", (run,))
        )
        entries = connection.execute(query, (run,)).fetchall() if snippets else []
    else:
        entries = [row for name in names for row in connection.execute(f"{query} AND name = ?", (run, name))]
        nearby = _decoded(
            connection.execute("SELECT forms FROM batches WHERE number = ?", (batch,)).fetchone()
            for batch in sorted({batch for _, batch, _, _ in entries})
        )
        forms = {name: nearby[name] for name, *_ in entries}
    if snippets:
        packs = snippet_rows.read(connection, {pack for _, _, pack, _ in entries if pack})
        forms |= {name: with_snippets(forms[name], packs[pack][at]) for name, _, pack, at in entries if pack}
    return tuple(forms.values())


def has_snippets(connection: Connection, run: int) -> bool:
    return bool(connection.execute("SELECT 1 FROM entries WHERE run = ? AND pack", (run,)).fetchone())


def remove(connection: Connection, run: int) -> None:
    connection.execute("DELETE FROM entries WHERE run = ?", (run,))
    connection.execute("DELETE FROM batches WHERE run = ?", (run,))


def _compact(connection: Connection, run: int) -> None:
    """Drops the copies that later ones replaced, and joins small batches."""
    forms = read(connection, run, snippets=False)
    connection.execute("DELETE FROM batches WHERE run = ?", (run,))
    batches = _insert(connection, run, _batches(forms))
    connection.executemany(
        "UPDATE entries SET batch = ? WHERE run = ? AND name = ?",
        [(batches[at // _FORMS_A_BATCH], run, form.form) for at, form in enumerate(forms)],
    )


def _batches(forms: Sequence[FormResult]) -> list[bytes]:
    texts = [encode(forms[at : at + _FORMS_A_BATCH]) for at in range(0, len(forms), _FORMS_A_BATCH)]
    for text in texts:
        # One form that does not read back, such as with a spread of NaN, would cost the whole run.
        msgspec.json.decode(text, type=list[FormResult])
    return list(map(zlib.compress, texts))


def _insert(connection: Connection, run: int, batches: Iterable[bytes]) -> list[int | None]:
    query = "INSERT INTO batches (run, forms) VALUES (?, ?)"
    return [connection.execute(query, (run, batch)).lastrowid for batch in batches]


def _decoded(rows: Iterable[tuple[bytes]]) -> dict[str, FormResult]:
    decode = msgspec.json.Decoder(list[FormResult]).decode
    return {form.form: form for (batch,) in rows for form in decode(zlib.decompress(batch))}
