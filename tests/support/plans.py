"""The snippets in a form's plan."""

from opbench.snippets.snippet import NoSnippetError


def pairs_of(plan):
    return [*(pair for case in plan.cases for pair in case.pairs), *plan.overwrites, plan.same_register]


def snippets_of(plan):
    """Raises NoSnippetError if a case has no throughput snippet. A pair may go without a chain."""
    for case in plan.cases:
        if isinstance(case.parallel, str):
            raise NoSnippetError(case.parallel)
        yield from case.parallel
    yield from (pair.chain.snippet for pair in pairs_of(plan) if pair and not isinstance(pair.chain, str))
