"""What goes into the engine, and what comes out."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from opbench.targets.harness import Drift


class Program(NamedTuple):
    """A block of machine code to repeat, with all that it starts from."""

    block: bytes
    instructions: int
    """How many the block has."""
    instances: int
    """How many times the block runs what is being timed."""
    touched_units: int
    live_units: int
    """The registers that it uses, and those that it reads first, as `Harness.frame` takes them."""
    state: bytes
    """The registers, as `Harness.pack_state` gives them."""
    memory: bytes | None = None
    """What fills `layout.DATA`. Its length divides a page's."""
    is_chain: bool = False
    """Each instance is meant to wait for the last, with the front end idle meanwhile."""


class Doubt(Enum):
    """Why a time is unstable. The value is for people."""

    NEIGHBOUR = "the core was never quiet for long enough"
    SPEEDS = "it ran at several speeds"
    DENORMAL = Drift.DENORMAL.value
    INVALID = Drift.INVALID.value
    EMULATED = "measured under an emulator"
    MAIN_MEMORY = "it waits for main memory or a shared unit, whose speed depends on the rest of the machine"
    MANY_PAGES = "its addresses spread over many pages, so it may wait for the TLB"
    FEW_PASSES = "it survives only a few passes, too few to reach a steady pace"


@dataclass(frozen=True, slots=True)
class Timing:
    cycles: float
    """For one instance."""
    spread: float = 0.0
    """Half the range of the visits that it rests on, less their outer fifths."""
    samples: int = 0
    """How many rounds it rests on."""
    doubt: Doubt | None = None
    also: tuple[float, ...] = ()
    """The other speeds at which it ran on a quiet core."""
    beside_neighbour: bool = False
    """It is a chain's floor, and no clean round was needed for it."""


class FaultError(Exception):
    """The code killed its process or hung. The message is the signal's name, or `timed out`."""


class OutOfTimeError(FaultError):
    """The program has had all the time that the user allowed it."""


def doubt_text(doubt: Doubt | None, speeds: tuple[float, ...]) -> str | None:
    """The note of an unstable figure, which ran at these speeds."""
    if doubt is Doubt.SPEEDS and len(speeds) > 1:
        return f"{doubt.value}, from {min(speeds):.2f} to {max(speeds):.2f}"
    return doubt.value if doubt else None
