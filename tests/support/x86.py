"""The x86-64 target, for tests that skip where iced-x86 cannot be installed."""

import pytest

from opbench.snippets.plan import plan
from opbench.targets import registry

iced = pytest.importorskip("iced_x86", reason="iced-x86 has no wheel for this machine")
X86 = registry.load("x86-64")


def plan_of(name, **options):
    return plan(X86.idioms, X86.form(name), **options)


def pair_of(name, source, destination):
    pairs = plan_of(name).cases[0].pairs
    return next(pair for pair in pairs if (pair.source.name, pair.destination.name) == (source, destination))


def lines(snippet):
    return [X86.spell(instruction) for instruction in snippet.code]
