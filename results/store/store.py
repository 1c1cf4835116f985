"""The runs that a user keeps. Each method is one transaction, so a crash loses none of the earlier ones."""

import hashlib
import json
import os
import random
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from sqlite3 import Connection
from typing import Self

from opbench.results.records import run_json
from opbench.results.records.readings import Reading, Readings, readings_of
from opbench.results.records.run import FormResult, Run
from opbench.results.store.database import Database
from opbench.targets.errors import InputError

# Consonants spell no word, and a spreadsheet takes an id that starts with one for no number or date.
_ID_LETTERS = "bcdfghjkmnpqrstvwxz"
_ID = re.compile(f"[{_ID_LETTERS}][{_ID_LETTERS}2-9]{{7}}")


@dataclass(frozen=True, slots=True)
class RunSummary:
    id: str
    header: Run
    """The run with no forms."""
    measured: int
    skipped: int
    failed: int


def default_path() -> Path:
    if chosen := os.environ.get("OPBENCH_STORE"):
        return Path(os.path.expanduser(chosen))
    import platformdirs

    return platformdirs.user_data_path("opbench") / "store.sqlite"


class Store:
    def __init__(self, path: str | Path | None = None) -> None:
        self.path = default_path() if path is None else Path(path)
        self._database = Database(self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    def begin(self, run: Run) -> str:
        """Store a run as partial, to be filled by `add`. Returns its id."""
        return self.save(replace(run, partial=True))

    def add(self, run_id: str, forms: Iterable[FormResult]) -> None:
        """Commit more forms. One that is there already is replaced, and keeps its place."""
        rows = _rows(forms)
        with self._database.writing() as connection:
            _put_forms(connection, self._find(connection, run_id)[0], rows)

    def finish(self, run_id: str, partial: bool = False) -> None:
        with self._database.writing() as connection:
            number, header = self._find(connection, run_id)
            _put_header(connection, number, replace(header, partial=partial))

    def save(self, run: Run) -> str:
        """Store a whole run, dated now if it has no date. It keeps its id if that is free."""
        rows = _rows(run.forms)
        with self._database.writing() as connection:
            return _insert(connection, run, rows)

    def save_once(self, run: Run, label: str | None = None) -> tuple[str, bool]:
        """Store a run unless it is there already, as `label` if given. Returns its id, and if it is new."""
        digest = hashlib.sha256(run_json.dumps(replace(run, id=None)).encode()).hexdigest()
        rows = _rows(run.forms)
        with self._database.writing() as connection:
            found = connection.execute("SELECT id FROM runs WHERE source_digest = ?", (digest,)).fetchone()
            if twin := (found[0] if found else self._twin(connection, run)):
                return twin, False
            return _insert(connection, replace(run, label=label or run.label), rows, digest), True

    def update(self, run: Run) -> None:
        """Replace the header and all the forms of the stored run that has this one's id."""
        rows = _rows(run.forms)
        with self._database.writing() as connection:
            number, old = self._find(connection, run.id or "")
            _put_header(connection, number, replace(run, created=run.created or old.created))
            connection.execute("DELETE FROM forms WHERE run = ?", (number,))
            _put_forms(connection, number, rows)

    def amend(self, run: Run) -> None:
        """Like `update`, but keep the stored forms that this run lacks."""
        rows = _rows(run.forms)
        with self._database.writing() as connection:
            number, _ = self._find(connection, run.id or "")
            _put_header(connection, number, run)
            _put_forms(connection, number, rows)

    def delete(self, *run_ids: str) -> None:
        """Delete all of these runs, or none if one is not there."""
        with self._database.reading() as connection:
            numbers = [(self._find(connection, run_id)[0],) for run_id in run_ids]
        with self._database.writing() as connection:
            connection.executemany("DELETE FROM forms WHERE run = ?", numbers)
            connection.executemany("DELETE FROM runs WHERE number = ?", numbers)

    def runs(self) -> list[RunSummary]:
        """Every run, oldest first."""
        query = "SELECT id, header, measured, skipped, failed FROM runs ORDER BY started, number"
        with self._database.reading() as connection:
            rows = connection.execute(query).fetchall()
        return [RunSummary(run_id, self._header(header), *counts) for run_id, header, *counts in rows]

    def load(self, run_id: str, snippets: bool = True) -> Run:
        with self._database.reading() as connection:
            number, header = self._find(connection, run_id)
            return replace(header, forms=self._forms(connection, number, snippets))

    def forms(self, run_id: str, names: Iterable[str]) -> tuple[FormResult, ...]:
        """Those of these forms that a run has, without reading the rest."""
        query = "SELECT record FROM forms WHERE run = ? AND name = ?"
        with self._database.reading() as connection:
            number, _ = self._find(connection, run_id)
            rows = [row for name in names for row in connection.execute(query, (number, name))]
        with self._decoding():
            return tuple(run_json.form_from_json(json.loads(zlib.decompress(record))) for (record,) in rows)

    def readings(self, run_id: str) -> Readings:
        """Only the numbers of a run, in a small part of the time that `load` takes."""
        with self._database.reading() as connection:
            query = "SELECT name, readings FROM forms WHERE run = ? ORDER BY position"
            rows = connection.execute(query, (self._find(connection, run_id)[0],)).fetchall()
        with self._decoding():
            decoded = json.loads(f"[{','.join(text for _, text in rows)}]")
            return {
                form: {name: Reading._make(values) for name, values in figures.items()}
                for (form, _), figures in zip(rows, decoded, strict=True)
            }

    def _find(self, connection: Connection, run_id: str) -> tuple[int, Run]:
        query = "SELECT number, header FROM runs WHERE id = ?"
        row = connection.execute(query, (run_id,)).fetchone() if run_id.isascii() else None
        if row is None:
            raise InputError(f"there is no run {run_id!r} in {self.path}; `opbench runs` lists them")
        return row[0], self._header(row[1])

    def _twin(self, connection: Connection, run: Run) -> str | None:
        """The stored run that this one is an export of, perhaps in a format that holds less."""
        if run.created is None:
            return None
        query = "SELECT number, header FROM runs WHERE started = ?"
        for number, text in connection.execute(query, (_started(run),)).fetchall():
            stored = replace(self._header(text), forms=self._forms(connection, number, snippets=True))
            if _essence(stored) == _essence(run):
                return stored.id
        return None

    def _header(self, text: str) -> Run:
        with self._decoding():
            return run_json.from_json({**json.loads(text), "forms": []}, "a run's header")

    def _forms(self, connection: Connection, number: int, snippets: bool) -> tuple[FormResult, ...]:
        rows = connection.execute("SELECT record FROM forms WHERE run = ? ORDER BY position", (number,))
        with self._decoding():
            records = json.loads(b"[%s]" % b",".join(zlib.decompress(record) for (record,) in rows))
            if not snippets:
                for record in records:
                    for figure in (*record["latency"], *record["throughput"]):
                        figure["snippet"] = None
            return tuple(map(run_json.form_from_json, records))

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except (InputError, TypeError, ValueError, zlib.error) as error:
            raise self._database.damaged(error) from error


_Row = tuple[str, str, str, bytes]


def _compact(data: object) -> str:
    return json.dumps(data, separators=(",", ":"), allow_nan=False)


def _rows(forms: Iterable[FormResult]) -> list[_Row]:
    return [
        (
            form.form,
            form.status.value,
            _compact(readings_of([form])[form.form]),
            zlib.compress(_compact(run_json.form_to_json(form)).encode()),
        )
        for form in forms
    ]


def _essence(run: Run) -> object:
    host = run.host
    machine = (host.target, host.cpu, host.core, host.name, host.microcode, host.kernel)
    details = {form.form: (form.status, form.uops, form.ports or ()) for form in run.forms}
    return machine, run.label, run.origin, run.partial, details, readings_of(run.forms)


def _started(run: Run) -> float:
    return run_json.moment(run.created or "").timestamp()


def _header_text(run: Run) -> str:
    # A command-line argument that is not UTF-8 arrives with surrogates, which could not be read back.
    text = json.dumps(run_json.header_to_json(run), ensure_ascii=False)
    return text.encode(errors="replace").decode()


def _insert(connection: Connection, run: Run, rows: list[_Row], digest: str | None = None) -> str:
    run_id = run.id or ""
    taken = "SELECT 1 FROM runs WHERE id = ?"
    while not _ID.fullmatch(run_id) or connection.execute(taken, (run_id,)).fetchone():
        run_id = "".join(random.SystemRandom().choices(_ID_LETTERS + "23456789", k=8))
    run = replace(run, id=run_id, created=run.created or datetime.now(UTC).isoformat(timespec="seconds"))
    connection.execute(
        "INSERT INTO runs (id, started, header, source_digest) VALUES (?, ?, ?, ?)",
        (run_id, _started(run), _header_text(run), digest),
    )
    (number,) = connection.execute("SELECT last_insert_rowid()").fetchone()
    _put_forms(connection, number, rows)
    return run_id


def _put_header(connection: Connection, number: int, run: Run) -> None:
    connection.execute(
        "UPDATE runs SET started = ?, header = ? WHERE number = ?", (_started(run), _header_text(run), number)
    )


def _put_forms(connection: Connection, number: int, rows: list[_Row]) -> None:
    connection.executemany(
        """INSERT INTO forms (run, name, status, readings, record) VALUES (?, ?, ?, ?, ?)
           ON CONFLICT (run, name) DO UPDATE
           SET status = excluded.status, readings = excluded.readings, record = excluded.record""",
        [(number, *row) for row in rows],
    )
    connection.execute(
        """UPDATE runs SET (measured, skipped, failed) = (
               SELECT total(status = 'measured'), total(status = 'skipped'), total(status = 'failed')
               FROM forms WHERE run = :number
           ) WHERE number = :number""",
        {"number": number},
    )
