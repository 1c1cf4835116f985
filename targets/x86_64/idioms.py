"""x86-64's answers to the generator."""

import re

import iced_x86 as iced

from opbench.targets.idioms import Helpers, Idioms, Special
from opbench.targets.model import Domain, Form, Kind, Operand, Role
from opbench.targets.registers import FLAGS, GENERAL, VECTOR, Register, units_of
from opbench.targets.values import ZERO, Content, floating, word
from opbench.targets.x86_64 import specials, x87
from opbench.targets.x86_64.helpers import X86Helpers
from opbench.targets.x86_64.registers import MMX, REGISTERS, X87, view

_CONDITIONS = {iced.RflagsBits.ZF: "e", iced.RflagsBits.SF: "s", iced.RflagsBits.OF: "o"}
_MOVES_BITS = re.compile(
    r"v?(mov|and|x?or|shuf|unpck|blend|perm|broadcast|insert|extract|test|maskmov|gather|scatter)"
)
# Their result has another type than their input, and 0 is the one value that is the same in all.
_CHANGES_TYPE = re.compile(r"v?(cvt|cmp|getexp|fixupimm|dpbf16)")
_SCALAR_CONVERSION = re.compile(r"v?cvt(\w+2s[hsd]|pi2ps)$")
_WIDE_MASKS = {"avx512bw", "avx512_vbmi", "avx512_vbmi2", "avx512_bitalg", "avx512_fp16"}
# The only extensions with 256-bit forms that a CPU without AVX2's integer helpers can have.
_BEFORE_AVX2 = {"avx", "f16c", "fma", "fma4", "xop"}
_LENGTH_512 = 2  # In EVEX.L'L.


def _is_merged_into(form: Form, operand: Operand) -> bool:
    """A scalar conversion keeps this operand's upper part, and AMD's cores do not wait for a known zero."""
    return bool(_SCALAR_CONVERSION.match(form.mnemonic)) and operand.name == (
        "op2" if "op3" in form.positions else "op1"
    )


class X86Idioms(Idioms):
    # r15 is left for the loop to count in, and st7 for an x87 push.
    reserved_units = units_of(REGISTERS[name] for name in ("rsp", "r15", "st7"))

    def helpers(self, form: Form) -> Helpers:
        instance = iced.Instruction()
        instance.code = form.encoding.shape.code
        vectors = [o.registers for o in form.operands if o.registers and o.registers.file == VECTOR]
        bits = max((registers.registers[0].bits for registers in vectors), default=128)
        lacks_integers = bits == 256 and _BEFORE_AVX2.issuperset(form.features)
        return X86Helpers(
            vex=form.mnemonic.startswith("v") and instance.encoding != iced.EncodingKind.LEGACY,
            floating=form.domain is Domain.FLOAT or lacks_integers,
            vector_bits=bits,
            mask_suffix="w" if _WIDE_MASKS.isdisjoint(form.features) else "q",
            condition=next((c for flag, c in _CONDITIONS.items() if instance.rflags_written & flag), "e"),
        )

    def special(self, form: Form) -> Special:
        return specials.special(form)

    def benign(self, form: Form, operand: Operand) -> Content:
        file = operand.registers.file if operand.registers else None
        if file == X87:
            return x87.ONE
        if file == FLAGS:
            return ZERO
        if form.element_bits and (file == VECTOR or operand.kind is Kind.MEMORY):
            is_zero = _CHANGES_TYPE.match(form.mnemonic) and not _is_merged_into(form, operand)
            return ZERO if is_zero else floating(1.0, form.element_bits)
        return word(1, operand.bits) if operand.bits in (16, 32) else word(1)

    def is_floating(self, form: Form, operand: Operand) -> bool:
        holds_data = operand.kind is Kind.MEMORY or (operand.registers and operand.registers.file == VECTOR)
        computes = form.element_bits and not _MOVES_BITS.match(form.mnemonic)
        return bool(holds_data and computes and operand.role is not Role.INDEX)

    def mode(self, form: Form) -> str | None:
        classes = [operand.registers for operand in form.operands if operand.registers]
        if stacked := {registers.file for registers in classes} & {MMX, X87}:
            return min(stacked)
        bits = max((x.registers[0].bits for x in classes if x.file == VECTOR), default=0)
        if bits > 128 or self.is_widest(form):
            return "wide AVX"
        # 128-bit VEX forms leave the upper halves clean, so they go with either kind.
        return "SSE" if bits and not form.mnemonic.startswith("v") else None

    def is_widest(self, form: Form) -> bool:
        # By the encoding, since some name no zmm register: `vcvtpd2ps ymm, mem512`.
        return bool(iced.OpCodeInfo(form.encoding.shape.code).l == _LENGTH_512)

    def root(self, register: Register) -> Register:
        return view(register, 64) if register.file == GENERAL else register
