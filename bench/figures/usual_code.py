"""Makes the code that a form's figures will ask for whatever its times are, so that it is in the cache."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from opbench.bench.engine.tasks import Tasks
from opbench.snippets.compiled import CaseKey, PairKey, Shape
from opbench.snippets.form_code import FormCode
from opbench.snippets.snippet import NoSnippetError


def make_usual_code(code: FormCode, tasks: Tasks) -> None:
    def attempt(make: Callable[[], object]) -> None:
        with suppress(NoSnippetError):
            make()

    if not code.outline.skipped:
        tasks.each(attempt, _pieces(code))


def _pieces(code: FormCode) -> Iterator[Callable[[], object]]:
    def chain(case: CaseKey, source: str, destination: str) -> Callable[[], object]:
        return partial(code.chain, PairKey(case, source, destination), Shape())

    outline = code.outline
    yield code.example
    yield from (chain(CaseKey(), pair.source, pair.destination) for pair in outline.overwrites)
    if outline.immediates:
        yield partial(code.varied, 0, outline.immediates)
    for key in map(CaseKey, range(outline.cases)):
        yield partial(code.parallel, key)
    for key in (*map(CaseKey, range(outline.cases)), CaseKey(shared=2)):
        with suppress(NoSnippetError):
            yield from (chain(key, pair.source, pair.destination) for pair in code.case(key).pairs)
