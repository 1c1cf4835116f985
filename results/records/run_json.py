"""A run as JSON, in both directions."""

import json
from collections.abc import Iterable
from dataclasses import fields
from datetime import UTC, datetime
from typing import Any

from opbench.results.records.fields import Fields
from opbench.results.records.run import (
    FORMAT,
    Example,
    Figure,
    FormResult,
    Gap,
    Host,
    Latency,
    LatencyKind,
    Origin,
    PortUse,
    Run,
    Status,
    Throughput,
    figure_name,
)
from opbench.targets.errors import InputError

Json = dict[str, Any]


def dumps(run: Run) -> str:
    """The run's JSON with a line for each form, so that grep and diff work on it."""
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}," for key, value in header_to_json(run).items()]
    forms = ",\n".join(f"    {json.dumps(form_to_json(form))}" for form in run.forms)
    return "\n".join(["{", *lines, f'  "forms": [\n{forms}\n  ]' if forms else '  "forms": []', "}"])


def to_json(run: Run) -> Json:
    return {**header_to_json(run), "forms": [form_to_json(form) for form in run.forms]}


def header_to_json(run: Run) -> Json:
    """Everything but the forms."""
    header = {
        "format": FORMAT,
        "id": run.id,
        "label": run.label,
        "created": run.created,
        "origin": run.origin.value,
        "partial": run.partial,
        "settings": dict(run.settings),
        "host": host_to_json(run.host),
    }
    if run.issue_width is not None:
        header["issue_width"] = run.issue_width
    if run.quiet_share is not None:
        header["quiet_share"] = run.quiet_share
    return header


def host_to_json(host: Host) -> Json:
    values = {field.name: getattr(host, field.name) for field in fields(host)}
    return values | {"mitigations": dict(host.mitigations), "details": dict(host.details)}


def form_to_json(form: FormResult) -> Json:
    data: Json = {
        "form": form.form,
        "status": form.status.value,
        "reason": form.reason,
        "extension": form.extension,
        "llvm_opcode": form.llvm_opcode,
        "example": form.example and {"text": form.example.text, "bytes": form.example.bytes},
        "latency": [
            {"from": one.source, "to": one.destination, "kind": one.kind.value, **_figure_to_json(one)}
            for one in form.latency
        ],
        "throughput": [{**_figure_to_json(one), "breaker": one.breaker} for one in form.throughput],
        "gaps": [{"figure": gap.figure, "reason": gap.reason} for gap in form.gaps],
        "traits": list(form.traits),
    }
    if form.instructions is not None:
        data["instructions"] = form.instructions
    if form.uops is not None:
        data["uops"] = form.uops
    if form.ports is not None:
        data["ports"] = [
            {
                "count": use.count,
                "ports": list(use.ports),
                **({"cycles": use.cycles} if use.cycles > 1 else {}),
            }
            for use in form.ports
        ]
    if form.ports_reason is not None:
        data["ports_reason"] = form.ports_reason
    if form.issue_slots is not None:
        data["issue_slots"] = form.issue_slots
    return data


def _figure_to_json(figure: Figure) -> Json:
    return {
        "variant": figure.variant,
        "cycles": figure.cycles,
        "spread": figure.spread,
        "stable": figure.stable,
        "samples": figure.samples,
        **({"also": list(figure.also)} if figure.also else {}),
        "note": figure.note,
        "machine": figure.machine,
        "snippet": figure.snippet,
    }


def loads(text: str, place: str) -> Run:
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
    top = Fields(data, place)
    version = top.count("format")
    if not version:
        raise top.error("format", "expected a number from 1 up")
    if version > FORMAT:
        raise InputError(
            f"{place}: has format {version}, and this opbench reads up to format {FORMAT}; upgrade opbench"
        )
    if not top.has("forms"):
        raise InputError(f'{place}: not a run of instruction forms: it has no "forms" key')
    created = top.text("created")
    try:
        if created is not None:
            moment(created)
    except ValueError:
        raise top.error("created", f"expected a time in ISO 8601, found {created!r:.40}") from None
    run = Run(
        host=_host(top.object("host")),
        forms=tuple(map(_form, top.objects("forms"))),
        id=top.text("id"),
        label=top.text("label"),
        created=created,
        origin=top.choice("origin", Origin.MEASURED),
        partial=top.flag("partial"),
        settings=top.mapping("settings"),
        issue_width=top.count("issue_width"),
        quiet_share=top.number("quiet_share"),
    )
    _check_forms(run.forms, top)
    return run


def moment(created: str) -> datetime:
    """A run's `created` in UTC, which is assumed where it names no zone. Raises ValueError."""
    parsed = datetime.fromisoformat(created)
    try:
        return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)
    except OverflowError as error:
        raise ValueError(created) from error


def form_from_json(data: object, place: str = "a form") -> FormResult:
    return _form(Fields(data, place))


def _check_forms(forms: Iterable[FormResult], top: Fields) -> None:
    seen: set[str] = set()
    for index, form in enumerate(forms):
        where = f"forms[{index}]"
        if form.form in seen:
            raise top.error(where, f"the form {form.form!r} is there twice")
        seen.add(form.form)
        names: set[str] = set()
        for figure in (*form.latency, *form.throughput):
            name = figure_name(figure)
            if name in names:
                raise top.error(where, f"{form.form!r} has {name!r} twice")
            if (figure.cycles or 0) < 0 or figure.spread < 0:
                raise top.error(where, f"{name!r} of {form.form!r} is negative")
            names.add(name)


def _host(host: Fields) -> Host:
    return Host(
        target=host.name("target"),
        cpu=host.text("cpu") or "",
        core=host.text("core") or "",
        clock=host.text("clock") or "",
        name=host.text("name"),
        microcode=host.text("microcode"),
        kernel=host.text("kernel"),
        hypervisor=host.text("hypervisor"),
        smt=host.text("smt"),
        store_bypass=host.text("store_bypass"),
        mitigations=host.mapping("mitigations"),
        opbench=host.text("opbench"),
        emulated=host.flag("emulated"),
        vector_bits=host.count("vector_bits"),
        details=host.mapping("details"),
    )


def _form(form: Fields) -> FormResult:
    example = form.object("example") if form.has("example") else None
    ports = tuple(
        PortUse(use.count("count") or 0, use.texts("ports"), use.count("cycles") or 1)
        for use in form.objects("ports")
    )
    return FormResult(
        form=form.name("form"),
        status=form.choice("status", Status.MEASURED),
        reason=form.text("reason"),
        extension=form.text("extension"),
        llvm_opcode=form.text("llvm_opcode"),
        example=Example(example.text("text") or "", example.text("bytes") or "") if example else None,
        latency=tuple(
            Latency(
                source=one.name("from"),
                destination=one.name("to"),
                kind=one.choice("kind", LatencyKind.EXACT),
                **_figure(one),
            )
            for one in form.objects("latency")
        ),
        throughput=tuple(
            Throughput(breaker=one.flag("breaker"), **_figure(one)) for one in form.objects("throughput")
        ),
        gaps=tuple(Gap(gap.name("figure"), gap.text("reason") or "") for gap in form.objects("gaps")),
        traits=form.texts("traits"),
        instructions=form.number("instructions"),
        uops=form.number("uops"),
        ports=ports if form.has("ports") else None,
        ports_reason=form.text("ports_reason"),
        issue_slots=form.count("issue_slots"),
    )


def _figure(figure: Fields) -> Json:
    return {
        "cycles": figure.number("cycles"),
        "variant": figure.text("variant"),
        "spread": figure.number("spread") or 0.0,
        "stable": figure.flag("stable", default=True),
        "samples": figure.count("samples") or 0,
        "also": figure.numbers("also"),
        "note": figure.text("note"),
        "snippet": figure.text("snippet"),
        "machine": figure.text("machine"),
    }
