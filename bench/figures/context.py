"""What the measuring of one form works with."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from opbench.bench.engine.program import Doubt
from opbench.bench.figures.helper_costs import HelperCosts
from opbench.bench.figures.snippet_timer import SnippetTimer
from opbench.results.records.run import Figure
from opbench.snippets.compiled import Code
from opbench.snippets.form_code import FormCode
from opbench.snippets.listing import listing
from opbench.targets.target import Target

_Figure = TypeVar("_Figure", bound=Figure, covariant=True)


class Measured(NamedTuple, Generic[_Figure]):
    figure: _Figure
    doubt: Doubt | None


@dataclass(frozen=True, slots=True)
class Context:
    target: Target
    timer: SnippetTimer
    costs: HelperCosts
    code: FormCode

    def listing(self, figure: str, code: Code, remark: str = "") -> str:
        return listing(
            self.target.dialect, f"{self.code.name}: {figure}", code.strategy, code.listing, remark
        )


class Finding(NamedTuple):
    """What a search for special cases came up with."""

    figures: tuple[Figure, ...] = ()
    trait: str | None = None
    is_disturbed: bool = False
    """A neighbour kept it from telling."""
