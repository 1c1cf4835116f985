"""The x86-64 target."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property

import iced_x86 as iced

from opbench.targets.harness import Harness
from opbench.targets.idioms import Idioms
from opbench.targets.model import Form, Instruction, Value
from opbench.targets.probe_kit import ProbeKit
from opbench.targets.registers import Register
from opbench.targets.target import Decoded, Dialect, Target
from opbench.targets.x86_64 import catalogue, encoding, spelling
from opbench.targets.x86_64.notation import ALIASES, CONDITION_ALIASES
from opbench.targets.x86_64.registers import REGISTERS

# Assemblers and decoders disagree on which of their operands comes first.
_SYMMETRIC = {f"xchg reg{bits}, reg{bits}" for bits in (8, 16, 32, 64)}


class X86Target(Target):
    name = "x86-64"
    dialect = Dialect(
        triple="x86_64-unknown-linux-gnu",
        preamble=".intel_syntax noprefix",
        keystone=("KS_ARCH_X86", "KS_MODE_64"),
    )

    @property
    def registers(self) -> Mapping[str, Register]:
        return REGISTERS

    def mnemonics(self) -> Iterable[str]:
        return catalogue.codes_by_mnemonic().keys()

    def count_forms(self) -> int:
        return sum(len(catalogue.family(mnemonic).shapes) for mnemonic in self.mnemonics())

    def forms_of(self, mnemonic: str) -> Sequence[Form]:
        if conditional := re.fullmatch(r"(cmov|set|j|loop)(\w+)", mnemonic):
            mnemonic = conditional[1] + CONDITION_ALIASES.get(conditional[2], conditional[2])
        mnemonic = ALIASES.get(mnemonic, mnemonic)
        return [catalogue.form_of(mnemonic, name) for name in catalogue.family(mnemonic).shapes]

    def forms_within(self, features: frozenset[str]) -> Sequence[Form]:
        return [catalogue.form_of(mnemonic, name) for mnemonic, name, _ in catalogue.names_within(features)]

    def user_form_names(self, features: frozenset[str]) -> list[str]:
        return [
            name for _, name, code in catalogue.names_within(features) if not catalogue.is_privileged(code)
        ]

    def form(self, name: str) -> Form | None:
        return catalogue.form_named(re.sub(r"(?<![\w}])sal\b", "shl", name.lower()))

    def llvm_opcode(self, form: Form) -> str | None:
        from opbench.targets.llvm import x86_names

        return x86_names.opcode_of(form.name)

    def forms_of_llvm_opcode(self, opcode: str) -> Sequence[Form]:
        from opbench.targets.llvm import x86_names

        return [form for name in x86_names.forms_of(opcode) if (form := self.form(name))]

    def spell(self, instruction: Instruction) -> str:
        return spelling.spell(instruction)

    def encode(self, instruction: Instruction) -> bytes | None:
        try:
            return encoding.encode(instruction)
        except ValueError:
            return None

    def decode(self, code: bytes) -> Decoded | None:
        decoded = iced.Decoder(64, code[:15]).decode()
        mnemonic = catalogue.mnemonic_of(decoded.mnemonic)
        if name := catalogue.family(mnemonic).names.get(encoding.shape_of(decoded)):
            return Decoded(encoding.from_iced(catalogue.form_of(mnemonic, name), decoded), decoded.len)
        return None

    def opcode_text(self, form: Form) -> str:
        return str(form.encoding.head)

    def operand_layout(self, form: Form) -> Hashable:
        return encoding.layout_of(form)

    def has_choices(self, form: Form) -> bool:
        return encoding.has_choices(form)

    def encoder_like(self, instructions: Sequence[Instruction]) -> Callable[[Form], list[bytes | None]]:
        if any(encoding.layout_of(form) is None for form, _ in instructions[:1]):
            return super().encoder_like(instructions)
        return encoding.encoder_like(instructions)

    def is_encoding_of(self, code: bytes, instruction: Instruction) -> bool:
        decoded = self.decode(code)
        if decoded == (instruction, len(code)):
            return True
        if decoded and instruction.form.name in _SYMMETRIC and decoded.instruction.form is instruction.form:
            return decoded.instruction.values == instruction.values[::-1] and decoded.size == len(code)
        # -1 and 255 are one 8-bit immediate, so compare with the instruction as it would decode.
        own = self.encode(instruction)
        return bool(own and decoded and (again := self.decode(own)) and decoded == (again[0], len(code)))

    def sample(self, form: Form) -> Instruction:
        """One instance of any form, with distinct registers and the plainest address."""
        taken = {o.registers.registers[0].root for o in form.operands if o.registers and o.registers.is_fixed}
        values: dict[str, Value] = {}
        for operand in form.operands:
            left_out = operand.optional and operand.name.endswith("index")
            if operand.registers and not operand.registers.is_fixed and not left_out:
                values[operand.name] = picked = next(
                    register for register in operand.registers.registers if register.root not in taken
                )
                taken.add(picked.root)
        return encoding.instantiate(form, values)

    @cached_property
    def idioms(self) -> Idioms:
        from opbench.targets.x86_64.idioms import X86Idioms

        return X86Idioms()

    @property
    def harness(self) -> type[Harness]:
        from opbench.targets.x86_64.harness import X86Harness

        return X86Harness

    @property
    def probe_kit(self) -> type[ProbeKit]:
        from opbench.targets.x86_64.probe_kit import X86ProbeKit

        return X86ProbeKit
