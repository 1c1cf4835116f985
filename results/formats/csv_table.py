"""Our CSV: a row for each figure, which repeats what is known of its form and of the run."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from opbench.results.formats.spreadsheet import Row, Sheet, as_text, read_rows
from opbench.results.records import run_json
from opbench.results.records.checked import checked
from opbench.results.records.readings import figures_of
from opbench.results.records.run import (
    FORMAT,
    Example,
    Figure,
    FormResult,
    Gap,
    Latency,
    LatencyKind,
    Origin,
    Probed,
    Run,
    Status,
    Throughput,
)
from opbench.results.records.run_json import Json
from opbench.results.records.text import ports_text, printable
from opbench.targets.errors import InputError

_FIGURE = "figure from to variant kind cycles spread stable samples also breaker trapped note machine"
_FORM = "status reason extension llvm_opcode example bytes instructions uops"
_FORM += " ports ports_reason issue_slots traits"
_RUN = "run label target cpu core about origin emulated partial created format"
COLUMNS = ("form", *_FIGURE.split(), *_FORM.split(), *_RUN.split())

_NATURE = ("origin", "emulated", "partial")
"""What says how far a run can be trusted. It is in every row, since any row may be deleted."""
_GAP, _STRUCTURE = "gap", "structure"
_PROBED = "value", "unit", "probe"
"""Columns that only a run with a structure has. The last holds the rest of a value, as JSON."""
_OF_RUN = "run", "label", "target", "cpu", "core", "format", *_NATURE
_Found = Figure | Gap | None
_Cells = dict[str, str | float | None]


def write(run: Run) -> str:
    host = run.host
    rows = [row for form in run.forms for row in _rows(form)] + list(map(_probed_row, run.structure))
    common: _Cells = {"run": run.id, "label": run.label, "created": run.created, "format": FORMAT}
    common |= {"target": host.target, "cpu": host.cpu, "core": host.core}
    common |= {"origin": run.origin.value, "emulated": host.emulated, "partial": run.partial}
    if rows:
        rows[0]["about"] = json.dumps({"rows": len(rows), **run_json.summary_to_json(run)})
    output = io.StringIO()
    writer, columns = csv.writer(output, lineterminator="\n"), COLUMNS + _PROBED * bool(run.structure)
    writer.writerow(columns)
    for row in rows:
        writer.writerow(list(map(_cell, map((row | common).get, columns))))
    return output.getvalue()


@lru_cache(4096, typed=True)  # Most cells are as in the row before.
def _cell(value: str | float | None) -> str | float | None:
    if isinstance(value, bool):
        return "yes" if value else "no"  # A spreadsheet would translate TRUE and FALSE.
    return as_text(_harmless(value)) if isinstance(value, str) else value


def _harmless(text: str) -> str:
    """With a terminal's codes spelt out. The csv module leaves a lone carriage return unquoted."""
    if text.isprintable():
        return text
    return re.sub(r"[^\t\n]+", lambda part: printable(part[0]), text.replace("\r", "\n"))


def _rows(form: FormResult) -> Iterator[_Cells]:
    common: _Cells = {
        "form": form.form,
        "status": form.status.value,
        "reason": form.reason,
        "extension": form.extension,
        "llvm_opcode": form.llvm_opcode,
        "example": form.example.text if form.example else None,
        # Without the prefix, a spreadsheet takes 0f58 for text but 4801 and 66e9 for numbers.
        "bytes": f"0x{form.example.bytes}" if form.example else None,
        "instructions": form.instructions,
        "uops": form.uops,
        "ports": ports_text(form.ports),
        "ports_reason": form.ports_reason,
        "issue_slots": form.issue_slots,
        "traits": "; ".join(form.traits),
    }
    for name, figure in figures_of(form).items():
        row = common | {"figure": name}
        for column in ("variant", "cycles", "spread", "stable", "samples", "note", "machine"):
            row[column] = getattr(figure, column)
        row["also"] = json.dumps(figure.also) if figure.also else None  # A spreadsheet leaves a list alone.
        if isinstance(figure, Latency):
            row |= {"from": figure.source, "to": figure.destination, "kind": figure.kind.value}
        elif isinstance(figure, Throughput):
            row |= {"breaker": figure.breaker, "trapped": figure.trapped}
        yield row
    for gap in form.gaps:
        yield common | {"figure": gap.figure, "kind": _GAP, "note": gap.reason}
    if not (form.latency or form.throughput or form.gaps):
        yield common


def _probed_row(value: Probed) -> _Cells:
    rest = msgspec.to_builtins(value)
    cells = {column: rest.pop(column) for column in ("value", "unit", "stable", "note")}
    return cells | {"form": rest.pop("name"), "figure": _STRUCTURE, "probe": json.dumps(rest)}


def _probed(row: Row) -> Json:
    try:
        rest = dict(json.loads(row["probe"] or "{}"))
    except (ValueError, TypeError, RecursionError):
        raise row.error("probe", "the JSON that opbench wrote there") from None
    own = {
        "name": row["form"],
        "value": row.number("value"),
        "unit": row["unit"],
        "note": row["note"] or None,
    }
    return rest | own | {"stable": row.flag("stable", default=True)}


def read(text: str, place: str) -> Run | None:
    """None if the text is not our CSV."""
    rows = read_rows(
        text,
        place,
        ("form", "figure", "cycles", "target"),
        ("cycles", "spread", "instructions", "uops", "value"),
    )
    if rows is None:
        return None
    if (first := next(rows, None)) is None:
        raise InputError(f"{place}: there are no rows below the header")
    holder, sheet = None, first.sheet
    forms: dict[str, _Form] = {}
    structure: dict[str, Json] = {}
    reader, of_run, of_row = _Reader(sheet), sheet.picker(*_OF_RUN), sheet.picker("form", "figure", "about")
    usual, last, count = of_run(first.cells), None, 0
    for count, row in enumerate(chain([first], rows), start=1):  # noqa: B007
        name, figure, about = of_row(row.cells)
        if about and not holder and row["about"]:
            holder = row
        if of_run(row.cells) != usual:
            _check_run(row, first)
        if (figure := sys.intern(row["figure"])) == _STRUCTURE:
            _check_new(row, row["form"] in structure)
            structure[row["form"]] = _probed(row)
            continue
        if name != last:
            last = name
            form = forms.get(row["form"]) or forms.setdefault(row["form"], _Form(reader.form(row), {}))
        _check_new(row, figure in form.figures)
        form.figures[figure] = reader.figure(row)
    header = _header(first, row, holder, count)
    run = run_json.from_json({**header, "structure": list(structure.values()), "forms": []}, place)
    return replace(
        run, id=first["run"] or None, forms=run_json.sound(map(_Form.whole, forms.values()), place)
    )


class _Form(NamedTuple):
    head: FormResult
    figures: dict[str, _Found]

    def whole(self) -> FormResult:
        found = self.figures.values()
        return replace(
            self.head,
            latency=tuple([x for x in found if isinstance(x, Latency)]),
            throughput=tuple([x for x in found if isinstance(x, Throughput)]),
            gaps=tuple([x for x in found if isinstance(x, Gap)]),
        )


class _Reader:
    """A sweep has few kinds of form and figure, and few different numbers. Each is read and checked once."""

    def __init__(self, sheet: Sheet) -> None:
        self._kind = sheet.picker("figure", "kind", "stable", "also", "breaker", "trapped", "note", "machine")
        self._numbers = sheet.picker("cycles", "spread", "samples")
        self._form = sheet.picker(*(x for x in _FORM.split() if x not in ("llvm_opcode", "example", "bytes")))
        self._forms: dict[tuple[str, ...], FormResult] = {}
        self._kinds: dict[tuple[str, ...], Figure] = {}
        self._known: dict[str, float] = {}

    def form(self, row: Row) -> FormResult:
        if not (name := row["form"]):
            raise row.error("form", "a form's name")
        like = self._forms.get(kind := self._form(row.cells)) or self._forms.setdefault(kind, _form(row))
        example = Example(text, row["bytes"].lower().removeprefix("0x")) if (text := row["example"]) else None
        return replace(like, form=name, llvm_opcode=row["llvm_opcode"] or None, example=example)

    def figure(self, row: Row) -> _Found:
        kind, numbers = self._kind(row.cells), self._numbers(row.cells)
        if like := self._kinds.get(kind):
            cycles, spread, samples = map(self._known.get, numbers)
            if cycles is not None and spread is not None and isinstance(samples, int):
                return replace(like, cycles=float(cycles), spread=float(spread), samples=samples)
        if isinstance(found := _figure(row), Figure) and found.cycles is not None:
            self._kinds[kind] = found
            for cell, number in zip(numbers, (found.cycles, found.spread, found.samples), strict=True):
                if cell.strip():
                    self._known[cell] = int(number) if number == int(number) else number
        return found


def _check_run(row: Row, first: Row) -> None:
    for column in _OF_RUN:
        if row[column] != first[column]:
            raise row.error(column, f"{first[column]!r} as in the first row, since a file holds one run")


def _check_new(row: Row, is_known: bool) -> None:
    if is_known:
        raise InputError(f"{row.place}: {row['figure']!r} of {row['form']!r} is there twice")


def _header(first: Row, last: Row, holder: Row | None, count: int) -> Json:
    """`holder` is the row that has the cell `about`."""
    about: Json = {"host": {}, "created": first["created"] or None}
    if holder:
        try:
            about = json.loads(holder["about"])
            expected, about["host"] = int(about["rows"]), dict(about["host"])
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            raise holder.error("about", "the JSON that opbench wrote there") from None
        if count < expected:
            raise InputError(
                f"{last.place}: the file ends after {count} of its {expected} rows. "
                'If rows were removed on purpose, empty the "about" cell'
            )
    if not first["target"]:
        raise first.error("target", "an instruction set such as x86-64")
    host = about["host"] | {column: first[column] for column in ("target", "cpu", "core")}
    if not holder and "format" in first.sheet.columns and (lost := [x for x in _NATURE if not first[x]]):
        raise InputError(
            f'{first.place}: with no "about" cell, nothing says what kind of run this is. Fill in '
            f"{', '.join(lost)} in every row: origin is one of {', '.join(Origin)}; the others are yes or no"
        )
    host["emulated"] = first.flag("emulated", default=host.get("emulated", False))
    about |= {"origin": _origin(first, about), "partial": first.flag("partial", about.get("partial", False))}
    # A spreadsheet turns a label such as 6.10 or 2026-03-01 into a number or a date, and writes it anew.
    written = about.get("label")
    was_number = isinstance(written, str) and re.fullmatch(r"[\d\W]+(e\d+)?", written, re.IGNORECASE)
    was_spelt = isinstance(written, str) and _harmless(written) == first["label"]
    label = written if was_number or was_spelt else first["label"] or None
    return about | {"format": first.number("format") or FORMAT, "label": label, "host": host}


def _origin(row: Row, about: Json) -> object:
    origin = row["origin"].lower()
    if origin and origin not in tuple(Origin):
        raise row.error("origin", f"one of {', '.join(Origin)}")
    # Figures of unknown origin must not join the history of a real CPU.
    return origin or about.get("origin", Origin.REFERENCE.value)


def _form(row: Row) -> FormResult:
    status = row["status"].lower() or Status.MEASURED
    if status not in tuple(Status):
        raise row.error("status", f"one of {', '.join(Status)}")
    form = {
        **{column: row[column] or None for column in ("form", "reason", "extension", "ports_reason")},
        "status": status,
        "instructions": row.number("instructions"),
        "uops": row.number("uops"),
        "ports": _ports(row),
        "issue_slots": row.number("issue_slots"),
        "traits": row["traits"].split("; ") if row["traits"] else [],
    }
    return checked(form, FormResult, row.place)


def _ports(row: Row) -> list[Json] | None:
    if row["ports"] in ("", "none"):
        return [] if row["ports"] else None
    spelling = r"([0-9]{1,9})\*(\S*)(?: \(([1-9][0-9]{0,8}) cycles\))?"
    uses = [re.fullmatch(spelling, use.strip()) for use in row["ports"].split("+")]
    if not all(uses):
        raise row.error("ports", "port sets such as 1*a/b + 2*c (4 cycles)")
    return [
        {"count": int(use[1]), "ports": use[2].split("/") if use[2] else [], "cycles": int(use[3] or 1)}
        for use in uses
        if use
    ]


def _speeds(row: Row) -> list[float]:
    try:
        return [float(number) for number in row["also"].strip("[]").split(",") if number]
    except ValueError:
        raise row.error("also", "a list of numbers such as [6.5, 7.5]") from None


def _figure(row: Row) -> _Found:
    kind = row["kind"].lower()
    if kind == _GAP:
        return checked({"figure": row["figure"], "reason": row["note"]}, Gap, row.place)
    if not row["figure"] and not row["cycles"]:
        return None
    name = re.fullmatch(r"(?:throughput|latency (.+?) -> (.+?))(?: \((.*)\))?", row["figure"], re.DOTALL)
    if not name:
        raise row.error("figure", "a name such as 'throughput' or 'latency op2 -> op1'")
    if kind and kind not in tuple(LatencyKind):
        raise row.error("kind", f"one of {', '.join(LatencyKind)}, {_GAP}")
    if not row["cycles"] and not (name[1] and kind == LatencyKind.INDEPENDENT):
        return Gap(row["figure"], "its cell in the imported CSV was empty")
    figure = {
        "variant": name[3],
        "stable": row.flag("stable", default=True),
        **{column: row.number(column) for column in ("cycles", "spread", "samples")},
        "also": _speeds(row),
        **{column: row[column] or None for column in ("note", "machine")},
    }
    if name[1]:
        return checked(figure | {"from": name[1], "to": name[2], "kind": kind or None}, Latency, row.place)
    flags = {x: row.flag(x, default=False) for x in ("breaker", "trapped")}
    return checked(figure | flags, Throughput, row.place)
