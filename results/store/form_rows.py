"""A run's forms in the store: compressed in batches, with an entry for each name that says where it is.

Batches are only added. A form that comes again counts as its last copy, in the place of its first.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from sqlite3 import Connection
from typing import NamedTuple

import msgspec

from opbench.results.records.readings import FormFigures
from opbench.results.records.run import FormResult, form_without_snippets, snippets_of, with_snippets
from opbench.results.records.run_json import encode
from opbench.results.store import checksums, snippet_rows
from opbench.results.store.checksums import DamageError

_FORMS_A_BATCH = 64
_SPARE_BATCHES = 16
_LOST = "some of a run's forms are lost"


class _Named(msgspec.Struct):
    form: str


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
    batches = checksums.append(connection, "batches", [(run, batch) for batch in rows.batches])
    slots = snippet_rows.put(connection, rows.snippets)
    entries = (
        (run, form.form, form.status.value, batches[at // _FORMS_A_BATCH], *slots[at])
        for at, form in enumerate(rows.forms)
    )
    # In the order of the key, which fills SQLite's pages.
    checksums.insert(connection, "entries", sorted(entries), "REPLACE")
    (counts,) = connection.execute(
        """SELECT total(status = 'measured'), total(status = 'skipped'), total(status = 'failed')
           FROM entries WHERE run = ?""",
        (run,),
    )
    query = "UPDATE runs SET (measured, skipped, failed) = (?, ?, ?) WHERE number = ?"
    connection.execute(query, (*counts, run))
    connection.execute(f"{checksums.sealing('runs')} WHERE number = ?", (run,))
    (stored,) = connection.execute("SELECT count(*) FROM batches WHERE run = ?", (run,)).fetchone()
    if stored > 2 * sum(counts) / _FORMS_A_BATCH + _SPARE_BATCHES:
        compact(connection, run, int(sum(counts)))


def read(
    connection: Connection, run: int, count: int, snippets: bool, names: Sequence[str] | None = None
) -> tuple[FormResult, ...]:
    """All of a run's `count` forms, or those of `names` that it has."""
    if names is None:
        forms = _decoded(_all_batches(connection, run))
        if len(forms) != count:
            raise DamageError(_LOST)
        entries = _entries(connection, run, count) if snippets else []
    else:
        clause = "WHERE run = ? AND name = ?"
        entries = [x for name in names for x in checksums.select(connection, "entries", clause, run, name)]
        if len(entries) < len(names):  # Only all the entries show that a name is not among them.
            known = {entry[1]: entry for entry in _entries(connection, run, count)}
            entries = [known[name] for name in names if name in known]
        nearby = _decoded(
            checksums.select(connection, "batches", "WHERE number = ?", batch)[0]
            for batch in sorted({entry[3] for entry in entries})
        )
        forms = {name: nearby[name] for _, name, *_ in entries}
    if snippets:
        packed = [(name, pack, at) for _, name, _, _, pack, at in entries if (pack, at) != (None, None)]
        packs = snippet_rows.read(connection, {pack for _, pack, _ in packed})
        forms |= {name: with_snippets(forms[name], packs[pack][at]) for name, pack, at in packed}
    return tuple(forms.values())


def figures(connection: Connection, run: int, count: int) -> Iterator[list[FormFigures]]:
    """A batch at a time, with the copies of a form that later ones replace."""
    decode, names = msgspec.json.Decoder(list[FormFigures]).decode, set()
    for _, _, batch in _all_batches(connection, run):
        forms = decode(zlib.decompress(batch))
        names.update([form.form for form in forms])
        yield forms
    if len(names) != count:
        raise DamageError(_LOST)


def _all_batches(connection: Connection, run: int) -> list[checksums.Row]:
    batches = checksums.select(connection, "batches", "WHERE run = ? ORDER BY number", run)
    # With a batch lost, an earlier copy of its forms would stand in.
    needed = connection.execute("SELECT DISTINCT batch FROM entries WHERE run = ?", (run,))
    if not {x for (x,) in needed} <= {number for number, _, _ in batches}:
        raise DamageError(_LOST)
    return batches


def _entries(connection: Connection, run: int, count: int) -> list[checksums.Row]:
    entries = checksums.select(connection, "entries", "WHERE run = ?", run)
    if len({entry[1] for entry in entries}) != count:
        raise DamageError(_LOST)
    return entries


def has_snippets(connection: Connection, run: int) -> bool:
    return bool(connection.execute("SELECT 1 FROM entries WHERE run = ? AND pack", (run,)).fetchone())


def remove(connection: Connection, run: int) -> None:
    connection.execute("DELETE FROM entries WHERE run = ?", (run,))
    connection.execute("DELETE FROM batches WHERE run = ?", (run,))


def compact(connection: Connection, run: int, count: int, order: Sequence[str] = ()) -> None:
    """Drops the copies that later ones replaced, and joins small batches. The forms in `order` come last."""
    places, entries = {name: at for at, name in enumerate(order)}, _entries(connection, run, count)
    texts: dict[str, msgspec.Raw] = {}
    for _, _, batch in _all_batches(connection, run):
        text = zlib.decompress(batch)
        names = (x.form for x in msgspec.json.decode(text, type=list[_Named]))
        texts.update(zip(names, msgspec.json.decode(text, type=list[msgspec.Raw]), strict=True))
    if len(texts) != count:
        raise DamageError(_LOST)
    forms = sorted(texts, key=lambda name: places.get(name, -1))
    connection.execute("DELETE FROM batches WHERE run = ?", (run,))
    batches = checksums.append(
        connection, "batches", [(run, x) for x in _compressed(_texts([texts[x] for x in forms]))]
    )
    moved = {form: batches[at // _FORMS_A_BATCH] for at, form in enumerate(forms)}
    checksums.insert(connection, "entries", [(*x[:3], moved[x[1]], *x[4:]) for x in entries], "REPLACE")


def _texts(forms: Sequence[FormResult | msgspec.Raw]) -> list[bytes]:
    return [encode(forms[at : at + _FORMS_A_BATCH]) for at in range(0, len(forms), _FORMS_A_BATCH)]


def _batches(forms: Sequence[FormResult]) -> list[bytes]:
    for text in (texts := _texts(forms)):
        # One form that does not read back, such as with a spread of NaN, would cost the whole run.
        msgspec.json.decode(text, type=list[FormResult])
    return _compressed(texts)


def _compressed(texts: Iterable[bytes]) -> list[bytes]:
    return [zlib.compress(text, snippet_rows.LEVEL) for text in texts]


def _decoded(rows: Iterable[checksums.Row]) -> dict[str, FormResult]:
    decode = msgspec.json.Decoder(list[FormResult]).decode
    return {form.form: form for _, _, batch in rows for form in decode(zlib.decompress(batch))}
