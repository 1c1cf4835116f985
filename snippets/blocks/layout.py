"""Lays out one copy of a block or a loop, with a place for each of its exits to go."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from opbench.snippets.blocks.block import Block
from opbench.snippets.blocks.body import Body
from opbench.snippets.blocks.steps import Step
from opbench.snippets.sources.source import IMAGE
from opbench.targets.errors import OpbenchError
from opbench.targets.layout import LINE_BYTES
from opbench.targets.registers import Register
from opbench.targets.user_code import Flow
from opbench.targets.values import filled


class Exit(Enum):
    """What becomes of a branch that leaves a loop."""

    ENDS = auto()
    TRAPS = auto()
    """It should never be taken, and is caught if it is."""
    REMOVED = auto()


class Arrangement(NamedTuple):
    """Steps are given by their offsets."""

    exits: Mapping[int, Exit] = {}
    counter: Register | None = None
    """It is counted down at the top, for a loop that does not count for itself."""
    before: Mapping[int, bytes] = {}
    after: Mapping[int, bytes] = {}
    """Code to add. What comes after a branch runs only if that is not taken."""
    tail: bytes = b""


_Label = int | tuple[int] | None
"""A step's offset; the same in a tuple for its trap; or None for the tail."""


@dataclass
class _Piece:
    code: bytes
    step: Step | None = None
    labels: tuple[_Label, ...] = ()
    goal: tuple[_Label] | None = None
    """Where it branches to."""
    data: int | None = None
    least: int = 0
    """It starts at this offset or later."""


def laid_out(block: Block, arrangement: Arrangement, address: int) -> Body:
    """The steps keep their places within a cache line, unless code is added before them."""
    rules = block.rules
    pieces = list(_pieces(block, arrangement, address))
    while True:
        starts, position = [], 0
        for piece in pieces:
            starts.append(max(position, piece.least))
            position = starts[-1] + len(piece.code)
        places = {label: at for piece, at in zip(pieces, starts, strict=True) for label in piece.labels}
        code = bytearray(filled(rules.trap, position))
        for piece, at in zip(pieces, starts, strict=True):
            goal = address + places[piece.goal[0]] if piece.goal else piece.data
            aimed = piece.code if goal is None else rules.aim(piece.code, address + at, goal)
            if aimed is None:
                if not (wider := piece.goal and rules.widened(piece.code)):
                    raise OpbenchError(f"`{rules.text(piece.code, 0)}` cannot reach what it names")
                piece.code = wider
                break
            code[at : at + len(aimed)] = aimed
        else:
            return Body(bytes(code), len(code), *_places(pieces, starts))


def _places(pieces: list[_Piece], starts: list[int]) -> tuple[dict[int, int], dict[int, int]]:
    steps, traps = dict[int, int](), dict[int, int]()
    for piece, at in zip(pieces, starts, strict=True):
        if piece.step:
            steps |= dict.fromkeys(range(at, at + len(piece.code)), piece.step.offset)
        traps.update((at, label[0]) for label in piece.labels if isinstance(label, tuple))
    return steps, traps


def _pieces(block: Block, arrangement: Arrangement, address: int) -> Iterator[_Piece]:
    rules, top = block.rules, block.steps[0].offset
    inside = {step.offset for step in block.steps}
    room = len(rules.widened(rules.jump) or rules.jump)
    shift = room + ((block.source.origin or IMAGE) - address - room) % LINE_BYTES
    yield _Piece(rules.jump, goal=(top,))
    is_reached = False
    for step in sorted(block.steps, key=lambda step: step.offset):
        yield _Piece(b"", labels=(step.offset,), least=0 if is_reached else shift + step.offset)
        if step.offset == top and arrangement.counter:
            down, leave = rules.count_down(arrangement.counter)
            yield from (_Piece(down), _Piece(leave, goal=(None,)))
        yield _Piece(arrangement.before.get(step.offset, b""), step)
        fate = arrangement.exits.get(step.offset, Exit.ENDS)
        outside = (step.offset,) if fate is Exit.TRAPS else None
        is_reached = step.flow is not Flow.JUMP and step.end in inside
        if step.destination is None:
            yield _Piece(step.code, step, data=step.data)
        elif fate is not Exit.REMOVED:
            yield _Piece(step.code, step, goal=(step.destination if step.destination in inside else outside,))
        elif step.destination in inside:
            yield _Piece(rules.jump, step, goal=(step.destination,))
        else:
            yield _Piece(rules.nop(len(step.code)), step)
        yield _Piece(arrangement.after.get(step.offset, b""), step)
        if not is_reached and step.flow is not Flow.JUMP and fate is not Exit.REMOVED:
            yield _Piece(rules.jump, goal=(outside,))
    trapping = (offset for offset, fate in arrangement.exits.items() if fate is Exit.TRAPS)
    yield from (_Piece(rules.trap, labels=((offset,),)) for offset in trapping)
    yield _Piece(arrangement.tail, labels=(None,))
