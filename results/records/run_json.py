"""A run as JSON, in both directions."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from opbench.results.records.checked import checked
from opbench.results.records.json_cursor import LONGEST_VALUE, Cursor
from opbench.results.records.run import FORMAT, Count, FormResult, Host, Probed, Run, figure_name
from opbench.targets.errors import InputError

Json = dict[str, Any]

_BATCH_CHARACTERS = 1 << 18


class _Version(msgspec.Struct):
    format: Count


def _plain(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    return value.item()  # One of numpy's numbers.


encode = msgspec.json.Encoder(enc_hook=_plain).encode
"""Records as compact JSON, with every key."""


def dumps(run: Run) -> str:
    return "".join(pieces(run))


def pieces(run: Run) -> Iterator[str]:
    """The run's JSON in ASCII, with a line for each form, so that grep and diff work on it."""
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}," for key, value in summary_to_json(run).items()]
    if run.structure:
        lines += ['  "structure": [', ",\n".join(f"    {line_of(value)}" for value in run.structure), "  ],"]
    yield "\n".join(["{", *lines, '  "forms": ['])
    for at, form in enumerate(run.forms):
        yield f"{',' * bool(at)}\n    {line_of(form_to_json(form))}"
    yield "\n  ]\n}" if run.forms else "]\n}"


def line_of(data: object) -> str:
    line = msgspec.json.format(encode(data), indent=0)
    # msgspec is the faster, but it cannot escape other characters, which a Latin-1 terminal needs.
    return line.decode() if line.isascii() else json.dumps(msgspec.json.decode(line))


def to_json(run: Run) -> Json:
    return {**header_to_json(run), "forms": [form_to_json(form) for form in run.forms]}


def header_to_json(run: Run) -> Json:
    """Everything but the forms."""
    header: Json = msgspec.to_builtins(replace(run, forms=()), enc_hook=_plain)
    del header["forms"]
    _leave_out(header, None, "issue_width", "quiet_share")
    if not run.structure:
        del header["structure"]
    return {"format": FORMAT, **header}


def summary_to_json(run: Run) -> Json:
    """The header without the structure, whose curves would swamp a report."""
    return header_to_json(replace(run, structure=()))


def host_to_json(host: Host) -> Json:
    data: Json = msgspec.to_builtins(host, enc_hook=_plain)
    return data


def form_to_json(form: FormResult) -> Json:
    data: Json = msgspec.json.decode(encode(form))
    for figure in data["latency"] + data["throughput"]:
        _leave_out(figure, [], "also")
    for figure in data["throughput"]:
        _leave_out(figure, False, "trapped")
    for use in data["ports"] or ():
        _leave_out(use, 1, "cycles")
    _leave_out(data, None, "instructions", "uops", "ports", "ports_reason", "issue_slots")
    return data


def _leave_out(data: Json, usual: object, *keys: str) -> None:
    for key in keys:
        if data[key] == usual:
            del data[key]


def loads(text: str, place: str) -> Run:
    """Reads a run that anyone may have written, as far as its first fault. `place` names its file."""
    cursor = Cursor(text, place)
    if not cursor.peek():
        raise InputError(f"{place}: the file is empty")
    data: Json = {}
    forms: tuple[FormResult, ...] = ()
    limit = cursor.at + 2 * LONGEST_VALUE
    if cursor.peek() not in "{[":
        cursor.take("{")
    for _ in cursor.members("{", "}") if cursor.peek() == "{" else ():
        if (key := cursor.key()) == "forms" and cursor.peek() == "[":
            if "format" in data:  # A later format may have other forms.
                _check_format(data, place)
            start = cursor.at
            data[key], forms = [], sound(_forms_at(cursor, place), place)
            limit += cursor.at - start
        else:
            data[key] = cursor.value()
        if cursor.at > limit:
            raise cursor.error("not a run: it has too much beside its forms")
    if data:
        cursor.take("")
    return replace(from_json(data, place), forms=forms)


def _forms_at(cursor: Cursor, place: str) -> Iterator[FormResult]:
    """What opbench wrote needs no tidying, and so is read many forms at a time."""
    text, count, tried = cursor.text, 0, 0
    decode = msgspec.json.Decoder(list[FormResult]).decode
    for _ in cursor.members("[", "]"):
        batch = []
        if cursor.at >= tried:
            # A form starts with this key. If a cut before it falls elsewhere, the batch does not parse.
            tried = cursor.at + _BATCH_CHARACTERS
            end = text.rfind(",", cursor.at, max(text.rfind('"form"', cursor.at, tried), 0))
            with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
                if end > 0 and (batch := decode(f"[{text[cursor.at : end]}]")):
                    cursor.at = tried = end
        batch = batch or [checked(cursor.value(), FormResult, place, f"forms[{count}]")]
        count += len(batch)
        yield from batch


def from_json(data: object, place: str) -> Run:
    """As `loads`, for JSON that is parsed already."""
    if not isinstance(data, dict) or "format" not in data:
        raise InputError(f'{place}: not an opbench run: it has no "format" key')
    _check_format(data, place)
    if data.get("forms") is None:
        raise InputError(f'{place}: not a run of instruction forms: it has no "forms" key')
    # What opbench wrote needs no tidying, and a probe's curves are thousands of numbers.
    with suppress(msgspec.ValidationError, UnicodeError, TypeError, RecursionError):
        encode(structure := msgspec.convert(data.get("structure"), tuple[Probed, ...]))
        return _consistent(
            replace(checked(data | {"structure": None}, Run, place), structure=structure), place
        )
    return _consistent(checked(data, Run, place), place)


def _check_format(data: Json, place: str) -> None:
    version = checked({"format": data["format"]}, _Version, place).format
    if not version:
        raise InputError(f"{place}: format: expected a number from 1 up")
    if version > FORMAT:
        raise InputError(
            f"{place}: has format {version}, and this opbench reads up to format {FORMAT}; upgrade opbench"
        )


def moment(created: str) -> datetime:
    """A run's `created` in UTC, which is assumed where it names no zone. Raises ValueError."""
    parsed = datetime.fromisoformat(created)
    try:
        return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)
    except OverflowError as error:
        raise ValueError(created) from error


def form_from_json(data: object, place: str = "a form") -> FormResult:
    return checked(data, FormResult, place)


def _consistent(run: Run, place: str) -> Run:
    """Checks what the types cannot say."""
    try:
        if run.created is not None:
            moment(run.created)
    except ValueError:
        raise InputError(
            f"{place}: created: expected a time in ISO 8601, found {run.created!r:.40}"
        ) from None
    names = [probed.name for probed in run.structure]
    if len(set(names)) < len(names):
        raise InputError(f"{place}: structure: {Counter(names).most_common(1)[0][0]!r} is there twice")
    sound(run.forms, place)
    return run


def sound(forms: Iterable[FormResult], place: str) -> tuple[FormResult, ...]:
    seen: dict[str, FormResult] = {}
    for index, form in enumerate(forms):
        where = f"{place}: forms[{index}]"
        if form.form in seen:
            raise InputError(f"{where}: the form {form.form!r} is there twice")
        seen[form.form] = form
        names: set[str] = set()
        for figure in (*form.latency, *form.throughput):
            name = figure_name(figure)
            if name in names:
                raise InputError(f"{where}: {form.form!r} has {name!r} twice")
            if (figure.cycles or 0) < 0 or figure.spread < 0:
                raise InputError(f"{where}: {name!r} of {form.form!r} is negative")
            names.add(name)
    return tuple(seen.values())
