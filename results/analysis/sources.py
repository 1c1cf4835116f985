"""Runs that are read only as far as needed, since hundreds of sweeps do not fit in memory."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from opbench.results.records import run_json
from opbench.results.records.named import named_in
from opbench.results.records.readings import FormFigures, Readings
from opbench.results.records.run import PROBES_ONLY, FormResult, Run
from opbench.results.store.lookup import is_file, resolve, stored_id
from opbench.results.store.store import Store


@dataclass(frozen=True, slots=True, eq=False)
class Source:
    name: str
    """Its id, or its file's name."""
    header: Run
    bare_forms: Callable[[], Sequence[FormResult]]
    """All of its forms, which may lack their snippets."""
    forms: Callable[[Collection[str]], Sequence[FormResult]]
    """Those of the named forms that the run has, in full."""
    figures: Callable[[], Iterable[Sequence[FormFigures | FormResult]]]
    """The least that a history needs, as `Store.figures` gives it."""


def sources(store: Store, references: Sequence[str]) -> list[Source]:
    """The runs named, or with none named, every run in the store."""
    needs_store = not references or not all(map(is_file, references))
    stored = {
        run.id: Source(
            run.id,
            run.header,
            partial(_bare_forms, store, run.id),
            partial(store.forms, run.id),
            partial(store.figures, run.id),
        )
        for run in (store.runs() if needs_store else ())
    }
    if not references:
        return list(stored.values())
    return [_file(name) if is_file(name) else stored[stored_id(store, name)] for name in references]


def _bare_forms(store: Store, run_id: str) -> Sequence[FormResult]:
    return store.load(run_id, snippets=False).forms


def source_of(run: Run, name: str = "", load: Callable[[], Run] | None = None) -> Source:
    """With `load`, the run is not kept, but read again each time."""
    read = load or partial(replace, run)

    def forms(names: Collection[str]) -> list[FormResult]:
        wanted = set(names)
        return [form for form in read().forms if form.form in wanted] if wanted else []

    return Source(run.id or name, replace(run, forms=()), lambda: read().forms, forms, lambda: [read().forms])


def narrowed(runs: Sequence[Source], what: Sequence[str]) -> list[Source]:
    """Runs of one ISA with only the forms named. A name means the same in all, and one must have it."""
    contents = [run.bare_forms() for run in runs]
    opcodes: dict[str, str | None] = {}
    for form in (form for forms in contents for form in forms):
        opcodes[form.form] = opcodes.get(form.form) or form.llvm_opcode
    chosen = named_in(runs[0].header.host.target, opcodes, what, "the runs have no")
    return [
        source_of(
            replace(run.header, structure=(), forms=tuple(x for x in forms if x.form in chosen)), run.name
        )
        for run, forms in zip(runs, contents, strict=True)
    ]


def _file(path: str) -> Source:
    # A pipe can be read only once.
    load = partial(resolve, path) if path != "-" and os.path.isfile(path) else None
    return source_of(resolve(path), os.path.basename(path), load)


def began(run: Run) -> datetime:
    """An undated run counts as older than any other."""
    return run_json.moment(run.created) if run.created else datetime.min.replace(tzinfo=UTC)


def is_narrowed(run: Run) -> bool:
    """Whether it was asked for only some forms."""
    return not run.settings.keys().isdisjoint(("only", "extension", PROBES_ONLY))


def is_twin(one: Run, other: Run) -> bool:
    """Whether their headers are those of one measurement, as of a stored run and its export."""
    if one.id and other.id:
        return one.id == other.id
    return (one.created, one.label, one.host) == (other.created, other.label, other.host)


def is_same_run(one: Run, ours: Readings, other: Run, theirs: Readings) -> bool:
    """An edited copy is another run."""
    return is_twin(one, other) and all(
        figures[name] == theirs[form][name]
        for form, figures in ours.items()
        for name in figures.keys() & theirs.get(form, {}).keys()
    )
