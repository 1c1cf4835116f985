"""A user's snippet as it was read, and the limits on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from opbench.targets.registers import Register
from opbench.targets.values import Content

MAX_TEXT_BYTES = 16 << 20
MAX_LINES = 1_000_000
MAX_INSTRUCTIONS = 250_000
"""In one text, or in one of its titled snippets."""
MAX_OBJECT_BYTES = 1 << 30
MAX_CODE_BYTES = 64 << 10
MAX_DATA_BYTES = 4 << 20
"""Of the sections that come with the code."""
MAX_DECLARED_BYTES = 64 << 20
"""Of the memory that annotations define, and of what they map."""
MAX_SNIPPETS = 500_000

IMAGE = 0x7000_0000
"""Where code is taken to come from, which decides what it addresses relative to itself."""
CODE_ROOM = 0x4_0000
"""The room for the code that really runs. It ends at `IMAGE`, within reach of any relative address."""


class Patch(NamedTuple):
    """Bytes that memory holds at an address, if the code ever goes there."""

    address: int
    data: bytes


class Region(NamedTuple):
    """Memory that is there from the start. Its addresses are views of the same bytes."""

    size: int
    content: Content
    addresses: tuple[int, ...] = ()
    path: str | None = None
    """Of a file that holds its bytes, in place of `content`."""


class Pool(NamedTuple):
    """Bytes that fill pages, over and over."""

    data: bytes
    origin: int
    """An address at which they start."""
    step: int = 0
    """If not 0, every run starts further on in them, by a multiple of this."""
    is_restored: bool = False
    """Every run finds them as they were at first."""


@dataclass(frozen=True)
class Annotations:
    registers: Mapping[Register, Content] = field(default_factory=dict)
    segments: Mapping[str, int] = field(default_factory=dict)
    """The bases of segments, by their registers' names."""
    regions: tuple[Region, ...] = ()
    memory: Content | None = None
    """What fills `layout.DATA`."""
    address: int | None = None
    loop_register: Register | None = None
    instances: int | None = None
    """Given by generated snippets, which run just as they are written."""
    notes: tuple[str, ...] = ()


class Function(NamedTuple):
    """Says that a source is a function, whose loops are what its author wants timed."""

    labels: Mapping[int, str] = {}
    """By offset, what the input calls its places."""
    wanted: int | None = None
    """An offset within the one loop that was asked for."""
    is_certain: bool = True
    """If not, it is a function only if it returns."""


@dataclass(slots=True)
class Source:
    name: str
    code: bytes
    origin: int | None = None
    """The address that the code was linked for, if it was."""
    patches: tuple[Patch, ...] = ()
    undefined: Mapping[int, str] = field(default_factory=dict)
    """The symbols that nothing defines, by the addresses that they were given."""
    annotations: Annotations = Annotations()
    function: Function | None = None
    path: tuple[int, ...] = ()
    """The offsets of the instructions that make a pass, if that is not all of the code in its order."""
    loop: tuple[int, ...] = ()
    """If it is a function's loop, the offsets of all of its instructions. Each comes before those that it
    leads to, so the one by which the loop is entered is first."""
    setup: tuple[Patch, ...] = ()
    """Instructions from before a loop, each at its address."""
    preset: tuple[str, ...] = ()
    """The registers that `setup` gives their values."""
    latencies: tuple[tuple[int, int | None], ...] = ()
    """From each of these addresses on, a prediction is to take this for every latency."""
    notes: tuple[str, ...] = ()
    """What a reader must know of how it was read."""


class Unreadable(NamedTuple):
    """Takes the place of a snippet that could not be read, so that the others can still run."""

    name: str
    reason: str


def size_text(size: int) -> str:
    unit, shift = ("GiB", 30) if size >> 30 else ("MiB", 20) if size >> 20 else ("KiB", 10)
    return f"{size >> shift} {unit}"


def shortened(text: str, length: int = 80) -> str:
    text = " ".join(text[: 20 * length].split())
    return text if len(text) <= length else text[: length - 3] + "..."
