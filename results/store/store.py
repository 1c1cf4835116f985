"""The runs that a user keeps. Each method is one transaction, so a crash loses none of the earlier ones."""

import json
import operator
import os
import random
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple, Self

import msgspec
from msgspec.structs import replace

from opbench.results.records import run_json
from opbench.results.records.readings import FormFigures, readings_of
from opbench.results.records.run import FormResult, Run
from opbench.results.store import checksums, form_rows, schema_1, snippet_rows
from opbench.results.store.database import Database
from opbench.targets.errors import InputError
from opbench.targets.home import data_folder

# Consonants spell no word, and a spreadsheet takes an id that starts with one for no number or date.
_ID_LETTERS = "bcdfghjkmnpqrstvwxz"
_ID = re.compile(f"[{_ID_LETTERS}][{_ID_LETTERS}2-9]{{7}}")

_UNREADABLE = (msgspec.DecodeError, LookupError, TypeError, ValueError, zlib.error)


@dataclass(frozen=True, slots=True)
class RunSummary:
    id: str
    header: Run
    """The run with no forms."""
    measured: int
    skipped: int
    failed: int

    @property
    def forms(self) -> int:
        return self.measured + self.skipped + self.failed


class _Row(NamedTuple):
    number: int
    summary: RunSummary


def default_path() -> Path:
    """For a user with no home it starts with `~`, and so reads as empty and cannot be written."""
    if chosen := os.environ.get("OPBENCH_STORE"):
        return Path(os.path.expanduser(chosen))
    return (data_folder() or Path("~/.local/share/opbench")) / "store.sqlite"


def check_label(label: str | None) -> None:
    """Refuse a new label that could never select its run."""
    if meaning := {"latest": "the newest measured run", "-": "standard input"}.get(label or ""):
        raise InputError(f"{label!r} cannot be a label, since it always means {meaning}; choose another")


class Store:
    def __init__(self, path: str | Path | None = None) -> None:
        self.path = default_path() if path is None else Path(path)
        self._database = Database(self.path)
        self._is_migrated = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    def begin(self, run: Run) -> str:
        """Store a run as partial, to be filled by `add`. Returns its id."""
        check_label(run.label)
        return self.save(replace(run, partial=True))

    def add(self, run_id: str, forms: Iterable[FormResult]) -> None:
        """Commit more forms. One that is there already is replaced, and keeps its place."""
        rows = form_rows.prepare(forms)
        with self._writing() as connection:
            self._put(connection, self._find(connection, run_id).number, rows)

    def finish(self, run_id: str, partial: bool = False) -> None:
        with self._writing() as connection:
            number, old = self._find(connection, run_id)
            _put_header(connection, number, replace(old.header, partial=partial))

    def save(self, run: Run) -> str:
        """Store a whole run, dated now if it has no date. It keeps its id if that is free."""
        rows = form_rows.prepare(run.forms)
        with self._writing() as connection:
            return _insert(connection, run, rows)

    def save_once(self, run: Run, label: str | None = None) -> tuple[str, bool]:
        """Store a run unless it is there already, as `label` if given. Returns its id, and if it is new.

        One that is there already gets the label too.
        """
        check_label(label)
        digest = _digest(run)
        rows = form_rows.prepare(run.forms)
        with self._writing() as connection:
            found = self._rows(connection, "WHERE source_digest = ?", digest)
            twin = found[0] if found else self._twin(connection, run, label)
            if not twin:
                return _insert(connection, replace(run, label=label or run.label), rows, digest), True
            number, header = twin.number, twin.summary.header
            if label and label != header.label:
                # Under its old label the file would no longer be known for a copy.
                query = "UPDATE runs SET source_digest = coalesce(source_digest, ?) WHERE number = ?"
                connection.execute(query, (digest, number))
                _put_header(connection, number, replace(header, label=label))
            if any(rows.snippets) and not form_rows.has_snippets(connection, number):
                self._put(connection, number, rows)  # It came from an export that left them out.
            return twin.summary.id, False

    def update(self, run: Run) -> None:
        """Replace the header and all the forms of the stored run that has this one's id."""
        rows = form_rows.prepare(run.forms)
        with self._writing() as connection:
            number, old = self._find(connection, run.id or "")
            _put_header(connection, number, replace(run, created=run.created or old.header.created))
            _remove_forms(connection, number)
            form_rows.put(connection, number, rows)

    def arrange(self, run: Run, names: Sequence[str]) -> None:
        """Replace the header of a run whose forms have been added, and put those in this order."""
        with self._writing() as connection, self._decoding():
            number, old = self._find(connection, run.id or "")
            _put_header(connection, number, replace(run, created=run.created or old.header.created))
            count = old.measured + old.skipped + old.failed
            form_rows.compact(connection, number, count, names)

    def amend(self, run: Run) -> None:
        """Like `update`, but keep the stored forms that this run lacks. With no forms, it sets the header."""
        rows = form_rows.prepare(run.forms)
        with self._writing() as connection:
            number, old = self._find(connection, run.id or "")
            _put_header(connection, number, replace(run, created=run.created or old.header.created))
            self._put(connection, number, rows)

    def delete(self, *run_ids: str) -> None:
        """Delete all of these runs, damaged or not, or none if one is not there."""
        if not run_ids:
            return
        with self._database.reading() as connection:
            known = dict(connection.execute("SELECT id, number FROM runs"))
            numbers = [known.get(run_id) or self._find(connection, run_id).number for run_id in run_ids]
        # No migration comes first: it would need time and space for runs that are about to go.
        with self._database.writing(least_version=2) as connection:
            for number in numbers:
                _remove_forms(connection, number)
                connection.execute("DELETE FROM runs WHERE number = ?", (number,))
            snippet_rows.remove_unused(connection)

    def runs(self) -> list[RunSummary]:
        """Every run, oldest first."""
        with self._database.reading() as connection:
            return [row.summary for row in self._rows(connection, "ORDER BY started, number")]

    def ids(self) -> list[str]:
        """Those of runs whose header is damaged too."""
        with self._database.reading() as connection:
            return [run_id for (run_id,) in connection.execute("SELECT id FROM runs")]

    def load(self, run_id: str, snippets: bool = True) -> Run:
        with self._database.reading() as connection:
            row = self._find(connection, run_id)
            return replace(row.summary.header, forms=self._forms(connection, row, snippets))

    def forms(self, run_id: str, names: Iterable[str], snippets: bool = True) -> tuple[FormResult, ...]:
        """Those of these forms that a run has, without reading the rest."""
        with self._database.reading() as connection:
            return self._forms(connection, self._find(connection, run_id), snippets, list(names))

    def figures(self, run_id: str) -> Iterator[Sequence[FormFigures | FormResult]]:
        """A run's figures, a few forms at a time. A form that comes again counts as its last copy.

        Those who are done with each lot while it is still in the CPU's cache take half the time of `load`.
        """
        with self._database.reading() as connection:
            row = self._find(connection, run_id)
            if schema_1.has(connection, row.number):
                yield self._forms(connection, row, snippets=False)
            else:
                with self._decoding(run_id):
                    yield from form_rows.figures(connection, row.number, row.summary.forms)

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        if not self._is_migrated:
            self._migrate()
            self._is_migrated = True
        with self._database.writing() as connection:
            yield connection

    def _migrate(self) -> None:
        """A transaction for each run, so that a crash loses little work and other commands get their turn."""
        with self._database.writing() as connection:
            older = schema_1.runs(connection)
        if len(older) > 5:
            print(f"opbench: {self.path}: making {len(older)} older runs smaller, once", file=sys.stderr)
        for number, count in older:
            # A damaged run stays as it is, where it can be deleted, and does not keep new runs out.
            with suppress(InputError, *_UNREADABLE):
                with self._database.reading() as connection:
                    is_old = schema_1.has(connection, number)
                    forms = schema_1.read(connection, number, count) if is_old else ()
                rows = form_rows.prepare(forms)
                with self._database.writing() as connection:
                    if schema_1.has(connection, number):  # Another command may have been quicker.
                        schema_1.remove(connection, number)
                        form_rows.put(connection, number, rows)

    def _put(self, connection: Connection, number: int, rows: form_rows.Rows) -> None:
        if schema_1.has(connection, number):
            raise self._database.damaged("a run could not be migrated")
        with self._decoding():
            form_rows.put(connection, number, rows)

    def _find(self, connection: Connection, run_id: str) -> _Row:
        if run_id.isascii() and (rows := self._rows(connection, "WHERE id = ?", run_id)):
            return rows[0]
        raise InputError(f"there is no run {run_id!r} in {self.path}; `opbench runs` lists them")

    def _twin(self, connection: Connection, run: Run, label: str | None) -> _Row | None:
        """The stored run that this one is an export of, perhaps in a format that holds less."""
        for row in self._rows(connection, "WHERE started = ?", _started(run)) if run.created else ():
            stored = replace(row.summary.header, forms=self._forms(connection, row, snippets=False))
            if stored.label in (run.label, label or run.label) and _essence(stored) == _essence(run):
                return row
        return None

    def _rows(self, connection: Connection, clause: str, *values: object) -> list[_Row]:
        found = []
        for (run_id,) in connection.execute(f"SELECT id FROM runs {clause}", values).fetchall():
            with self._decoding(run_id):
                ((number, _, started, text, _, *counts),) = checksums.select(
                    connection, "runs", "WHERE id = ?", run_id
                )
                header = run_json.from_json({**json.loads(text), "forms": []}, "its header")
                # This much can be checked in a schema with no checksums.
                if (header.id, _started(header)) != (run_id, started):
                    raise ValueError("its header is of another run or time")
                found.append(_Row(number, RunSummary(run_id, header, *map(operator.index, counts))))
        return found

    def _forms(
        self, connection: Connection, row: _Row, snippets: bool, names: Sequence[str] | None = None
    ) -> tuple[FormResult, ...]:
        read = schema_1.read if schema_1.has(connection, row.number) else form_rows.read
        with self._decoding(row.summary.id):
            return read(connection, row.number, row.summary.forms, snippets, names)

    @contextmanager
    def _decoding(self, run_id: str | None = None) -> Iterator[None]:
        try:
            yield
        except (InputError, *_UNREADABLE) as error:
            raise self._database.damaged(f"run {run_id}: {error}" if run_id else error) from error


def _digest(run: Run) -> str:
    digest = sha256()
    for piece in run_json.pieces(replace(run, id=None)):
        digest.update(piece.encode())
    return digest.hexdigest()


def _essence(run: Run) -> object:
    host = run.host
    machine = (host.target, host.cpu, host.core, host.name, host.microcode, host.kernel)
    details = {form.form: (form.status, form.uops, form.ports or ()) for form in run.forms}
    return machine, run.origin, run.partial, details, readings_of(run.forms), run.structure


def _started(run: Run) -> float:
    return run_json.moment(run.created or "").timestamp()


def _header_text(run: Run) -> str:
    # A command-line argument that is not UTF-8 arrives with surrogates, which could not be read back.
    text = json.dumps(run_json.header_to_json(run), ensure_ascii=False, allow_nan=False)
    return text.encode(errors="replace").decode()


def _insert(connection: Connection, run: Run, rows: form_rows.Rows, digest: str | None = None) -> str:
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
    form_rows.put(connection, number, rows)
    return run_id


def _put_header(connection: Connection, number: int, run: Run) -> None:
    connection.execute(
        "UPDATE runs SET started = ?, header = ? WHERE number = ?", (_started(run), _header_text(run), number)
    )
    connection.execute(f"{checksums.sealing('runs')} WHERE number = ?", (number,))


def _remove_forms(connection: Connection, number: int) -> None:
    schema_1.remove(connection, number)
    form_rows.remove(connection, number)
