"""AArch64's answers to the generator."""

import re

from opbench.targets.aarch64 import specials
from opbench.targets.aarch64.build import REGISTERS, SP, XZR, members
from opbench.targets.aarch64.helpers import Aarch64Helpers
from opbench.targets.idioms import Helpers, Idioms, Special
from opbench.targets.model import Form, Operand
from opbench.targets.registers import FLAGS, PREDICATE, VECTOR, Register, units_of
from opbench.targets.values import ONES, ZERO, Content, floating, word

_MOVES_BITS = re.compile(r"f(mov|abs|neg|csel|cpy|dup) ")
_STORES_PAIR = re.compile(r"st(n|l?x|il|g)?p |(ld(clr|set)|swp)p(a|al|l)? ")
_STARTS_AT_ZERO = re.compile(
    # The result has another type than the input, and 0 is the one value that is the same in all.
    r"b?f\d?cvt|[su]cvtf|fcm(?!la|p)|fac|fjcvt|b?fml[as]l|b?fdot|bf|flogb|fexpa|fts|fscale"
    # Any other value would be halved until it is denormal.
    r"|fmul .*fimm"
    # The comparison must succeed, whatever the size of the registers.
    r"|cas"
)


class Aarch64Idioms(Idioms):
    # x28 is left for the loop to count in.
    reserved_units = units_of((SP, XZR, REGISTERS["x28"]))
    # Four vector units that each take four cycles need sixteen accumulators.
    copies = (20, 8)

    def helpers(self, form: Form) -> Helpers:
        is_scalable = any("sve" in need or "sme" in need for need in form.features)
        return Aarch64Helpers(is_scalable, stores_pair=bool(_STORES_PAIR.match(form.name)))

    def special(self, form: Form) -> Special:
        return specials.special(form)

    def benign(self, form: Form, operand: Operand) -> Content:
        file = operand.registers.file if operand.registers else None
        if file == PREDICATE:
            return ONES
        if file == FLAGS or _STARTS_AT_ZERO.match(form.name):
            return ZERO
        if file == VECTOR:
            bits = form.element_bits
            return floating(1.0, bits) if bits else word(1, specials.lane_bits(form))
        return word(1)

    def is_floating(self, form: Form, operand: Operand) -> bool:
        is_vector = operand.registers and operand.registers.file == VECTOR
        return bool(is_vector and form.element_bits and not _MOVES_BITS.match(form.name))

    def displacement(self, form: Form, operand: Operand, distance: int) -> int | None:
        # A post-index moves the base and not the access. `mul vl` counts vectors, whose size is not known.
        if form.encoding.post_indexed or "mul vl" in form.name:
            return None
        return super().displacement(form, operand, distance)

    def root(self, register: Register) -> Register:
        whole = members(register)
        return whole[0] if len(whole) == 1 else register
