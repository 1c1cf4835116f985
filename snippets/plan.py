"""All the snippets that a form's figures start from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from opbench.snippets.parallel import example, parallel_snippets
from opbench.snippets.serial import operand_pairs, overwritten_outputs, same_register_ends, serial_snippet
from opbench.snippets.snippet import Chain, NoSnippetError, Snippet
from opbench.snippets.subject import Subject, subjects
from opbench.targets.idioms import Idioms
from opbench.targets.model import Form, Instruction, Value, Variable


class Pair(NamedTuple):
    subject: Subject
    source: Variable
    destination: Variable
    chain: Chain | str
    """The snippet, or why there is none."""


@dataclass(frozen=True)
class CasePlan:
    subject: Subject
    parallel: list[Snippet] | str
    """The throughput snippets to try, or why there are none."""
    pairs: list[Pair]


@dataclass(frozen=True)
class Plan:
    form: Form
    example: Instruction
    cases: list[CasePlan]
    same_register: Pair | None
    """A chain that shows whether one register in every place makes the form an idiom."""
    overwrites: list[Pair]
    """Chains through outputs that are not inputs, which hold only if there is a false dependency."""

    def instructions(self) -> Iterator[Instruction]:
        yield self.example
        pairs = [*self.overwrites, *filter(None, [self.same_register])]
        for case in self.cases:
            pairs += case.pairs
            for snippet in [] if isinstance(case.parallel, str) else case.parallel:
                yield from snippet.code
        for pair in pairs:
            if isinstance(pair.chain, Chain):
                yield from pair.chain.snippet.code


def plan(
    idioms: Idioms, form: Form, settings: Mapping[str, Value] | None = None, alignment: bool = False
) -> Plan:
    """Raises NoSnippetError if the form cannot be run at all."""
    cases = all_subjects(idioms, form, settings, alignment)
    first = cases[0]
    return Plan(
        form,
        example(first),
        [_case(subject) for subject in cases],
        _same_register_pair(first),
        [_pair(first, output, output) for output in overwritten_outputs(first)],
    )


def all_subjects(
    idioms: Idioms, form: Form, settings: Mapping[str, Value] | None, alignment: bool
) -> list[Subject]:
    aligned = subjects(idioms, form, settings)
    return [*aligned, *(variant for subject in aligned if alignment for variant in subject.misaligned())]


def _case(subject: Subject) -> CasePlan:
    try:
        parallel = parallel_snippets(subject)
    except NoSnippetError as error:
        return CasePlan(subject, str(error), [])
    return CasePlan(subject, parallel, [_pair(subject, *ends) for ends in operand_pairs(subject)])


def _pair(subject: Subject, source: Variable, destination: Variable) -> Pair:
    try:
        return Pair(subject, source, destination, serial_snippet(subject, source, destination))
    except NoSnippetError as error:
        return Pair(subject, source, destination, str(error))


def _same_register_pair(plain: Subject) -> Pair | None:
    ends = same_register_ends(subject) if (subject := plain.with_same_register()) else None
    return _pair(subject, *ends) if subject and ends else None
