"""What the generator asks of a target: helper instructions, benign values and special cases."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from opbench.targets.model import Form, Instruction, Operand, Role
from opbench.targets.registers import Register, RegisterClass
from opbench.targets.values import Content, word

Code = Sequence[Instruction]


class Scratch(Protocol):
    """Hands out registers that nothing else in the snippet uses."""

    def temporary(self, registers: RegisterClass, purpose: str) -> Register:
        """A register to overwrite. The same purpose gets the same one."""

    def constant(self, registers: RegisterClass, content: Content) -> Register:
        """A register that starts with this content. Nothing may change it."""

    def pointer(self, registers: RegisterClass) -> Register:
        """A constant register that points into the snippet's memory."""


class Address(NamedTuple):
    base: Register
    displacement: int
    offset: Register | None = None
    """An index that holds zero. A load should wait for it, or it overtakes the store that it follows."""


class Reset(NamedTuple):
    """A register that must stop waiting for its last writer."""

    register: Register
    content: Content
    exact: bool
    """It must get this very content. Otherwise any benign one will do."""


class Recipe(NamedTuple):
    """A block that the generator could not make, such as calls with their returns."""

    code: Code
    instances: int


@dataclass(frozen=True)
class Case:
    """One way to run a form. Each gives its own figures."""

    variant: str | None = None
    contents: Mapping[str, Content] = field(default_factory=dict)
    """What these register or memory operands must hold at every instance."""
    immediates: Mapping[str, int] = field(default_factory=dict)
    address: frozenset[Role] | None = None
    """The parts that the address has, in place of a base and a displacement."""
    misalignment: int = 0
    """Bytes from the start of a page to the data."""
    recipes: Callable[[Instruction, Scratch], Sequence[Recipe]] | None = None
    """Given one instance, makes the throughput blocks to try. Such a case has no latency."""
    also_try: Callable[[Instruction, Scratch], Sequence[Recipe]] | None = None
    """Makes throughput blocks to try beside the generator's own, where the data is aligned."""
    note: str | None = None


class Walk(NamedTuple):
    """How an instruction moves its own pointer."""

    step: int
    offset: int = 0
    """From the pointer as it was before, to the data."""


@dataclass(frozen=True)
class Special:
    """One row of a target's special cases. The defaults describe an ordinary form."""

    skip: str | None = None
    """Why the form must not be run."""
    cases: tuple[Case, ...] = (Case(),)
    no_latency: str | None = None
    """Why no chain through the form means anything."""
    walks: Mapping[str, Walk] = field(default_factory=dict)
    """By the name of the base. A base that is written and not listed is reset at every instance."""
    after: Callable[[Instruction, Scratch], Code] | None = None
    """What must follow each instance, such as a pop that balances its push."""
    after_delays: bool = False
    """The result passes through `after`, so a latency is an upper bound."""
    loads_pointer: bool = False
    """Copies a whole address from memory to its destination, so it can chase a pointer."""
    whole_lines: bool = False
    """Works on a whole cache line, so copies hold each other up unless each has its own."""
    pad: Callable[[Code], Code] | None = None
    """Adds NOPs to a throughput block, for a form whose copies in a row may hold up the front end."""
    distinct_registers: bool = False
    """It is illegal with one register in every place."""
    traps: bool = False
    """A hypervisor or the kernel may take over and emulate it."""
    leaves_core: bool = False
    """Each copy goes to main memory or to a unit that cores share, so its time is not the core's alone."""
    aligned_only: str | None = None
    """Why it must not be tried on a misaligned address."""


class Helpers:
    """The instructions that go around one form. Each method returns None if the ISA has no way.

    They must come from the form's own vector domain, and need no feature that the form does not.
    """

    def alternative(self) -> "Helpers | None":
        """Other instructions for the same jobs, from the other vector domain.

        Cores differ in which domain a form is in, and in which helpers get in its way.
        """
        return None

    def carrier(self, file: str, bits: int = 0) -> RegisterClass | None:
        """The class that a chain uses for a stop in this file, able to hold `bits` of memory."""
        return None

    def move(self, destination: Register, source: Register, scratch: Scratch) -> Code | None:
        """Make `destination` wait for `source`, taking at least a cycle if the files differ.

        Moves to and from the general registers are enough: other routes go through those.
        """
        return None

    def tie(self, destination: Register, source: Register, scratch: Scratch) -> Code | None:
        """Make `destination` wait for `source`, of the same file, and keep its content."""
        return None

    def plainest_source(self, destination: Register, source: Register) -> Register:
        """The one to time a tie from, so that its cost is the least of all ties with the same forms."""
        return source

    def delay(self, register: Register, scratch: Scratch) -> Code | None:
        """Make a register later by two cycles or more, keeping its content and the flags."""
        return None

    def reset(self, resets: Sequence[Reset], keep: Register | None, scratch: Scratch) -> Code | None:
        """Cut these registers off from their last writers, without touching `keep`."""
        return None

    def load(self, destination: Register, address: Address, bits: int) -> Code | None:
        """Load at most `bits` of what a store of that size left there."""
        return None

    def store(self, address: Address, source: Register, bits: int) -> Code | None:
        """Store at least `bits`, so that a load of that size can be forwarded from it."""
        return None

    def advance(self, pointer: Register, distance: int) -> Code | None:
        """Add a constant to a pointer, keeping the flags."""
        return None


class Idioms:
    """A target's part in generating. The defaults give the chains that need no helper."""

    reserved_units: int = 0
    """The registers that the generator never picks: the stack pointer, the loop's counter."""
    copies: tuple[int, ...] = (12, 8)
    """Twelve outputs hide a latency of six cycles on two ports. Some schedulers spread eight more evenly."""

    def helpers(self, form: Form) -> Helpers:
        return Helpers()

    def special(self, form: Form) -> Special:
        return Special()

    def benign(self, form: Form, operand: Operand) -> Content:
        """What a register or memory operand starts with: nothing that is slow or that faults."""
        return word(1)

    def is_floating(self, form: Form, operand: Operand) -> bool:
        """Whether stray bits in this operand could be taken for a denormal."""
        return False

    def displacement(self, form: Form, operand: Operand, distance: int) -> int | None:
        """The value of a displacement that reaches this many bytes, if there is one."""
        return distance if operand.immediate and distance in operand.immediate.allowed else None

    def mode(self, form: Form) -> str | None:
        """The state that the form puts the core in, if running it beside a form of another costs extra."""
        return None

    def is_widest(self, form: Form) -> bool:
        """Whether its vectors are so wide that some cores shut a port while it is under way."""
        return False

    def root(self, register: Register) -> Register:
        """The register whose content is set when this one is to be."""
        return register
