"""Our CSV: a row for each figure, which repeats what is known of its form and of the run."""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import chain

import msgspec
from msgspec.structs import replace

from opbench.results.formats.spreadsheet import Row, as_text, read_rows
from opbench.results.records import run_json
from opbench.results.records.readings import figures_of
from opbench.results.records.run import (
    FORMAT,
    FormResult,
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
    writer = csv.DictWriter(output, COLUMNS + _PROBED * bool(run.structure), lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow({column: _cell(value) for column, value in (row | common).items()})
    return output.getvalue()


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
    holder = None
    forms: dict[str, Json] = {}
    structure: list[Json] = []
    seen: set[tuple[str, str]] = set()
    for row in chain([first], rows):
        holder = holder or (row if row["about"] else None)
        for column in ("run", "label", "target", "cpu", "core", "format", *_NATURE):
            if row[column] != first[column]:
                raise row.error(column, f"{first[column]!r} as in the first row, since a file holds one run")
        if (row["form"], row["figure"]) in seen:
            raise InputError(f"{row.place}: {row['figure']!r} of {row['form']!r} is there twice")
        seen.add((row["form"], row["figure"]))
        if row["figure"] == _STRUCTURE:
            structure.append(_probed(row))
            continue
        if row["form"] not in forms:
            forms[row["form"]] = _form(row)
        _add_figure(forms[row["form"]], row)
    header = _header(first, row, holder, len(seen))
    run = run_json.from_json({**header, "structure": structure, "forms": list(forms.values())}, place)
    return replace(run, id=first["run"] or None)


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
    if not holder and "format" in first.cells and (lost := [x for x in _NATURE if not first[x]]):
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


def _form(row: Row) -> Json:
    if not row["form"]:
        raise row.error("form", "a form's name")
    status = row["status"].lower() or Status.MEASURED
    if status not in tuple(Status):
        raise row.error("status", f"one of {', '.join(Status)}")
    example = {"text": row["example"], "bytes": row["bytes"].lower().removeprefix("0x")}
    return {
        **{
            column: row[column] or None
            for column in ("form", "reason", "extension", "llvm_opcode", "ports_reason")
        },
        "status": status,
        "example": example if row["example"] else None,
        "instructions": row.number("instructions"),
        "uops": row.number("uops"),
        "ports": _ports(row),
        "issue_slots": row.number("issue_slots"),
        "traits": row["traits"].split("; ") if row["traits"] else [],
        "latency": [],
        "throughput": [],
        "gaps": [],
    }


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


def _add_figure(form: Json, row: Row) -> None:
    kind = row["kind"].lower()
    if kind == _GAP:
        form["gaps"].append({"figure": row["figure"], "reason": row["note"]})
        return
    if not row["figure"] and not row["cycles"]:
        return
    name = re.fullmatch(r"(?:throughput|latency (.+?) -> (.+?))(?: \((.*)\))?", row["figure"], re.DOTALL)
    if not name:
        raise row.error("figure", "a name such as 'throughput' or 'latency op2 -> op1'")
    if kind and kind not in tuple(LatencyKind):
        raise row.error("kind", f"one of {', '.join(LatencyKind)}, {_GAP}")
    if not row["cycles"] and not (name[1] and kind == LatencyKind.INDEPENDENT):
        form["gaps"].append({"figure": row["figure"], "reason": "its cell in the imported CSV was empty"})
        return
    figure = {
        "variant": name[3],
        "stable": row.flag("stable", default=True),
        **{column: row.number(column) for column in ("cycles", "spread", "samples")},
        "also": _speeds(row),
        **{column: row[column] or None for column in ("note", "machine")},
    }
    if name[1]:
        form["latency"].append(figure | {"from": name[1], "to": name[2], "kind": kind or None})
    else:
        form["throughput"].append(figure | {x: row.flag(x, default=False) for x in ("breaker", "trapped")})
