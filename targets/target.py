"""What a target is. Every one describes; one with idioms generates; one with a harness measures."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from opbench.targets.model import Form, Instruction
from opbench.targets.registers import Register

if TYPE_CHECKING:
    from opbench.targets.harness import Harness
    from opbench.targets.idioms import Idioms
    from opbench.targets.probe_kit import ProbeKit


@dataclass(frozen=True)
class Dialect:
    """How to make an assembler read what `Target.spell` writes."""

    triple: str
    features: str = ""
    """LLVM's `-mattr` list that enables every form."""
    preamble: str = ""
    """Directives that go before the instructions."""
    comment: str = "#"
    keystone: tuple[str, str] | None = None
    """The names of Keystone's architecture and mode constants, if it is worth asking first."""


class Decoded(NamedTuple):
    instruction: Instruction
    size: int


def unmet(needs: Iterable[str], features: frozenset[str]) -> list[str]:
    """Those of a form's features that a CPU lacks."""
    return [need for need in needs if features.isdisjoint(need.split("|"))]


class Target(ABC):
    name: str
    dialect: Dialect

    @property
    @abstractmethod
    def registers(self) -> Mapping[str, Register]:
        """Every register, by its lower-case name."""

    @abstractmethod
    def mnemonics(self) -> Iterable[str]:
        """Every form's mnemonic, in lower case."""

    @abstractmethod
    def forms_of(self, mnemonic: str) -> Sequence[Form]:
        """The forms of a lower-case mnemonic or of its alias; none if it is unknown."""

    @abstractmethod
    def form(self, name: str) -> Form | None:
        """The form of this name, in any letter case."""

    @abstractmethod
    def llvm_opcode(self, form: Form) -> str | None:
        """LLVM's name for the form, if it has one."""

    @abstractmethod
    def forms_of_llvm_opcode(self, opcode: str) -> Sequence[Form]:
        """The forms that LLVM gives this name, in any letter case."""

    @abstractmethod
    def spell(self, instruction: Instruction) -> str:
        """The instruction as one line of assembly."""

    def user_forms(self, features: frozenset[str]) -> list[Form]:
        """Those that a program can run on a CPU with these features."""
        return [form for form in self.forms_within(features) if not form.unrunnable]

    def user_form_names(self, features: frozenset[str]) -> list[str]:
        """Their names, which a target may have without making the forms."""
        return [form.name for form in self.user_forms(features)]

    def register_name(self, form: Form, operand: str, register: Register) -> str:
        """How the register is written in that place, without any arrangement."""
        return register.name

    def dialect_of(self, form: Form) -> Dialect:
        """No one dialect has every form where an ISA has modes (Thumb) or rival extensions (Zfinx)."""
        return self.dialect

    def count_forms(self) -> int:
        return len(self.forms)

    def decode(self, code: bytes) -> Decoded | None:
        """The first instruction of `code`, or None. A target that measures must decode."""
        return None

    def encode(self, instruction: Instruction) -> bytes | None:
        """Its bytes by the target's own tables, or None. That is faster than an assembler."""
        return None

    def read(self, text: str) -> Instruction | None:
        """The instruction that a line of assembly means, if the target can tell without an assembler."""
        return None

    def opcode_text(self, form: Form) -> str:
        """What its instances' text starts with."""
        return form.mnemonic

    def operand_layout(self, form: Form) -> Hashable:
        """What forms with the same operands must also share, for one's code to serve as another's.

        None if an assembler's choice of encoding may hang on its operands.
        """
        return ()

    def has_choices(self, form: Form) -> bool:
        """Whether an assembler may pick another encoding for some of its operands' values."""
        return self.operand_layout(form) is None

    def encoder_like(self, instructions: Sequence[Instruction]) -> Callable[[Form], list[bytes | None]]:
        """Encodes these instances of one form as instances of any other with its operands and layout."""
        return lambda form: [self.encode(Instruction(form, values)) for _, values in instructions]

    def is_encoding_of(self, code: bytes, instruction: Instruction) -> bool:
        """Whether an assembler's output is this form with these operands, and nothing more."""
        return self.decode(code) == (instruction, len(code))

    @property
    def idioms(self) -> "Idioms | None":
        return None

    @property
    def harness(self) -> "type[Harness] | None":
        return None

    @property
    def probe_kit(self) -> "type[ProbeKit] | None":
        return None

    @cached_property
    def forms(self) -> tuple[Form, ...]:
        """Every form once, in the order of their mnemonics."""
        found = (form for mnemonic in sorted(self.mnemonics()) for form in self.forms_of(mnemonic))
        return tuple(dict.fromkeys(found))

    def forms_within(self, features: frozenset[str]) -> Sequence[Form]:
        """The forms that a CPU with these features has."""
        return [form for form in self.forms if not unmet(form.features, features)]
