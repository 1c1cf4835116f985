"""A run as JSON, in both directions."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from opbench.results.records.checked import checked
from opbench.results.records.run import FORMAT, Count, FormResult, Host, Run, figure_name
from opbench.targets.errors import InputError

Json = dict[str, Any]


class _Version(msgspec.Struct):
    format: Count


class _Outline(msgspec.Struct):
    """What the JSON of a run must have, though `Run` does not ask for it."""

    format: Literal[1]
    forms: list[msgspec.Raw]


def _plain(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    return value.item()  # One of numpy's numbers.


encode = msgspec.json.Encoder(enc_hook=_plain).encode
"""Records as compact JSON, with every key."""


def dumps(run: Run) -> str:
    """The run's JSON in ASCII, with a line for each form, so that grep and diff work on it."""
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}," for key, value in header_to_json(run).items()]
    forms = ",\n    ".join(_line(form_to_json(form)) for form in run.forms)
    return "\n".join(["{", *lines, f'  "forms": [\n    {forms}\n  ]' if forms else '  "forms": []', "}"])


def _line(data: Json) -> str:
    line = msgspec.json.format(encode(data), indent=0)
    # msgspec is the faster, but it cannot escape other characters, which a Latin-1 terminal needs.
    return line.decode() if line.isascii() else json.dumps(data)


def to_json(run: Run) -> Json:
    return {**header_to_json(run), "forms": [form_to_json(form) for form in run.forms]}


def header_to_json(run: Run) -> Json:
    """Everything but the forms."""
    header: Json = msgspec.to_builtins(replace(run, forms=()), enc_hook=_plain)
    del header["forms"]
    _leave_out(header, None, "issue_width", "quiet_share")
    return {"format": FORMAT, **header}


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
    # What opbench wrote needs no tidying, and so is read in one step. All else gets the fuller messages.
    with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
        msgspec.json.decode(text, type=_Outline)
        return _consistent(msgspec.json.decode(text, type=Run), place)
    if not text.strip():
        raise InputError(f"{place}: the file is empty")
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        cut_off = error.msg.startswith("Unterminated") or not text[error.pos :].strip()
        problem = "the JSON is cut off" if cut_off else f"not valid JSON ({error.msg})"
        raise InputError(f"{place}: line {error.lineno}, column {error.colno}: {problem}") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{place}: not a run: its JSON is nested too deeply or has a huge number") from error
    return from_json(data, place)


def from_json(data: object, place: str) -> Run:
    """Read a run that anyone may have written. `place` names its file in messages."""
    if not isinstance(data, dict) or "format" not in data:
        raise InputError(f'{place}: not an opbench run: it has no "format" key')
    version = checked({"format": data["format"]}, _Version, place).format
    if not version:
        raise InputError(f"{place}: format: expected a number from 1 up")
    if version > FORMAT:
        raise InputError(
            f"{place}: has format {version}, and this opbench reads up to format {FORMAT}; upgrade opbench"
        )
    if data.get("forms") is None:
        raise InputError(f'{place}: not a run of instruction forms: it has no "forms" key')
    return _consistent(checked(data, Run, place), place)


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
    _check_forms(run.forms, place)
    return run


def _check_forms(forms: Iterable[FormResult], place: str) -> None:
    seen: set[str] = set()
    for index, form in enumerate(forms):
        where = f"{place}: forms[{index}]"
        if form.form in seen:
            raise InputError(f"{where}: the form {form.form!r} is there twice")
        seen.add(form.form)
        names: set[str] = set()
        for figure in (*form.latency, *form.throughput):
            name = figure_name(figure)
            if name in names:
                raise InputError(f"{where}: {form.form!r} has {name!r} twice")
            if (figure.cycles or 0) < 0 or figure.spread < 0:
                raise InputError(f"{where}: {name!r} of {form.form!r} is negative")
            names.add(name)
