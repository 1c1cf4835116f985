"""Snippets that time a helper, so that its share of a chain can be subtracted."""

from opbench.snippets.allocator import Allocator
from opbench.snippets.snippet import Action, Link, NoSnippetError, Snippet, Strategy
from opbench.snippets.subject import Subject
from opbench.targets.values import ZERO


def probe(subject: Subject, link: Link) -> Snippet:
    """A chain of two instances: the link, and the same helper on the way back."""
    helpers, scratch = subject.helpers, Allocator(subject.idioms)
    ends = link.destination, link.source
    if link.action is Action.TIE:
        ends = link.destination, helpers.plainest_source(*ends)
    there, here = (scratch.give(scratch.claim(end), ZERO) for end in ends)
    if link.action is Action.DELAY:
        ways = [helpers.delay(here, scratch)] * 2
    elif link.action is Action.ADVANCE:
        ways = [helpers.advance(here, 8), helpers.advance(here, -8)]
    else:
        helper = helpers.move if link.action is Action.MOVE else helpers.tie
        ways = [helper(there, here, scratch), helper(here, there, scratch)]
    if ways[0] is None or ways[1] is None:
        raise NoSnippetError("the helper has no way back")
    return Snippet((*ways[0], *ways[1]), 2, Strategy.PROBE, scratch.contents)
