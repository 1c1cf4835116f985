"""The ways through a pass that has branches."""

from collections.abc import Container, Sequence
from itertools import pairwise

from opbench.snippets.blocks.steps import Step
from opbench.targets.user_code import Flow

_MOST_WAYS = 32


def onward(step: Step) -> list[int]:
    """The offsets that it may lead to. That of the next step is first."""
    following = [step.end] * (step.flow is not Flow.JUMP)
    is_branch = step.flow in (Flow.JUMP, Flow.CONDITIONAL)
    return following + ([step.destination] if is_branch and step.destination is not None else [])


def is_exit(step: Step, offsets: Container[int]) -> bool:
    """Whether it may leave the loop whose steps have these offsets."""
    return any(x not in offsets for x in onward(step))


def ways_through(steps: Sequence[Step], is_loop: bool) -> list[tuple[Step, ...]]:
    """Enough of them to take every turn once. The steps are in an order in which they may run."""
    if all(step.flow is Flow.NEXT for step in steps):
        return [tuple(steps)]
    at = {step.offset: index for index, step in enumerate(steps)}
    end = len(steps)
    at[steps[0].offset if is_loop else steps[-1].end] = end
    turns = [[at[x] for x in onward(step) if at.get(x, 0) > index] for index, step in enumerate(steps)]
    before: dict[int, int] = {0: 0}
    for index, choices in enumerate(turns):
        for choice in choices if index in before else ():
            before.setdefault(choice, index)
    found: list[tuple[Step, ...]] = []
    taken: set[tuple[int, int]] = set()
    for turn in ((index, x) for index, choices in enumerate(turns) if index in before for x in choices):
        if turn in taken or len(found) == _MOST_WAYS:
            continue
        way = list(turn)
        while way[0]:
            way.insert(0, before[way[0]])
        while way[-1] != end and turns[way[-1]]:
            way.append(turns[way[-1]][0])
        taken.update(pairwise(way))
        found.append(tuple(steps[index] for index in way if index != end))
    return found
