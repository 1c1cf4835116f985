"""A form's snippets as assembly text, for `generate`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from opbench.snippets.assembler import Assembler
from opbench.snippets.dataflow import usage
from opbench.snippets.listing import listing, listing_body
from opbench.snippets.plan import Plan, plan
from opbench.snippets.settings import Settings, values_for
from opbench.snippets.snippet import NoSnippetError, Snippet
from opbench.targets.errors import InputError
from opbench.targets.figure_names import name_of
from opbench.targets.model import Form, Value
from opbench.targets.target import Target

_BATCH = 64


@dataclass(frozen=True)
class GeneratedSnippet:
    figure: str
    """The figure that it is for, such as `latency op2 -> op1`. A throughput is the best of several."""
    strategy: str | None = None
    instances: int | None = None
    """How many times the text runs the form."""
    text: str | None = None
    reason: str | None = None
    """Why there is no text."""


@dataclass(frozen=True)
class GeneratedForm:
    form: str
    snippets: tuple[GeneratedSnippet, ...] = ()
    reason: str | None = None
    """Why there are no snippets."""


def generate_forms(
    target: Target, forms: Sequence[Form], settings: Settings = (), alignment: bool = False
) -> Iterator[GeneratedForm]:
    if not target.idioms:
        raise InputError(f"{target.name} can be described but not generated for; see `opbench targets`")
    with closing(Assembler(target)) as assembler:
        for start in range(0, len(forms), _BATCH):
            batch = forms[start : start + _BATCH]
            plans = [_plan(target, form, values_for(target, form, settings), alignment) for form in batch]
            assembler.forget()
            assembler.prepare(x for made in plans if isinstance(made, Plan) for x in made.instructions())
            for made in plans:
                yield _written(target, assembler, made) if isinstance(made, Plan) else made


def _plan(target: Target, form: Form, values: Mapping[str, Value], alignment: bool) -> Plan | GeneratedForm:
    assert target.idioms
    try:
        return plan(target.idioms, form, values, alignment)
    except NoSnippetError as error:
        return GeneratedForm(form.name, reason=str(error))


def _written(target: Target, assembler: Assembler, made: Plan) -> GeneratedForm:
    dialect = target.dialect_of(made.form)
    snippets = []
    for figure, snippet in _figures(made):
        if isinstance(snippet, str):
            snippets.append(GeneratedSnippet(figure, reason=snippet))
        else:
            lines = assembler.lines(snippet.code)
            body = listing_body(dialect, snippet, usage(snippet.code).touched_units, lines)
            text = listing(dialect, f"{made.form.name}: {figure}", snippet.strategy, body)
            snippets.append(GeneratedSnippet(figure, snippet.strategy.name.lower(), snippet.instances, text))
    return GeneratedForm(made.form.name, tuple(snippets))


def _figures(made: Plan) -> Iterator[tuple[str, Snippet | str]]:
    for case in made.cases:
        name = name_of(None, case.subject.case.variant)
        yield from ((name, x) for x in ([case.parallel] if isinstance(case.parallel, str) else case.parallel))
    pairs = [pair for case in made.cases for pair in case.pairs]
    for pair in (*pairs, *filter(None, [made.same_register])):
        name = name_of((pair.source.name, pair.destination.name), pair.subject.case.variant)
        yield name, pair.chain if isinstance(pair.chain, str) else pair.chain.snippet
