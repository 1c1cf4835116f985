"""The instructions that close and break chains on AArch64."""

from collections.abc import Sequence
from dataclasses import dataclass

from opbench.targets.aarch64.build import GOVERNING, SP, XZR, P, Q, X, Z, make, members, reaches
from opbench.targets.idioms import Address, Code, Helpers, Reset, Scratch
from opbench.targets.model import Instruction
from opbench.targets.registers import FLAGS, GENERAL, PREDICATE, VECTOR, Register, RegisterClass
from opbench.targets.values import ONES, ZERO, Content, filled

_NOT_EQUAL = 1
# The end of a load's or a store's mnemonic, and its register, by the file and the size of the access.
_ACCESSES = {
    GENERAL: {8: "b reg32", 16: "h reg32", 32: " reg32", 64: " reg64"},
    VECTOR: {8: " b", 16: " h", 32: " s", 64: " d", 128: " q"},
}


@dataclass(frozen=True)
class Aarch64Helpers(Helpers):
    """A chain enters and leaves a list of registers by its last member, which is the last to be ready."""

    scalable: bool
    """The form is SVE's. A NEON helper would clear all but 128 bits of what it writes."""
    stores_pair: bool

    def carrier(self, file: str, bits: int = 0) -> RegisterClass | None:
        if file == GENERAL:
            return X if bits <= 128 else None
        if file == VECTOR:
            return Z if self.scalable else Q
        return P if file == PREDICATE and not bits else None

    def move(self, destination: Register, source: Register, scratch: Scratch) -> Code | None:
        made = self._move(members(destination)[-1], members(source)[-1], scratch)
        return made and [made]

    def _move(self, to: Register, of: Register, scratch: Scratch) -> Instruction | None:
        """Never a plain move, whose cost depends on whether the renamer eliminates it."""
        files = (to.file, of.file)
        if SP in (to, of):
            return make("add reg64, reg64, imm", to, of, 16) if to.file == of.file else None
        if files == (GENERAL, GENERAL):
            return make("sxtw reg64, reg32", to, of)
        if files == (VECTOR, VECTOR):
            return self._copy_vector(to, of)
        if files == (PREDICATE, PREDICATE):
            return make("nor p.b, p/z, p.b, p.b", to, scratch.constant(P, ONES), of, of)
        # Neither `cset` nor `cmp`: recent cores fuse `cmp` with a `cset` or a `csel` that follows it.
        if files == (GENERAL, FLAGS):
            return make("adc reg64, reg64, reg64", to, XZR, XZR)
        if files == (FLAGS, GENERAL):
            return make("tst reg64, imm", of, 1)
        if files == (GENERAL, VECTOR):
            return make("fmov reg64, d", to, of)
        if files == (VECTOR, GENERAL):
            return make("fmov d, reg64", to, of)
        if files == (VECTOR, FLAGS):
            zero = scratch.constant(Q, ZERO)
            return make("fcsel d, d, d, cond", to, zero, zero, _NOT_EQUAL)
        if files == (FLAGS, VECTOR):
            return make("fcmp d, #0.0", of)
        if files == (GENERAL, PREDICATE):
            return make("cntp reg64, p, p.b", to, of, of)
        if files == (PREDICATE, GENERAL):
            return make("whilelo p.b, reg64, reg64", to, XZR, of)
        if files == (VECTOR, PREDICATE):
            return make("mov z.b, p/z, imm", to, of, 1)
        if files == (PREDICATE, VECTOR):
            return make("cmpeq p.b, p/z, z.b, imm", to, scratch.constant(GOVERNING, ONES), of, 0)
        return make("ptest p, p.b", of, of) if files == (FLAGS, PREDICATE) else None

    def _copy_vector(self, to: Register, of: Register) -> Instruction:
        if self.scalable:
            return make("and z.d, z.d, z.d", to, of, of)
        # A permutation suits integer and floating-point forms alike, as `bit` does.
        return make("ext v.16b, v.16b, v.16b, imm", to, of, of, 0)

    def tie(self, destination: Register, source: Register, scratch: Scratch) -> Code | None:
        to, of = members(destination)[-1], members(source)[-1]
        if to.file == GENERAL and SP not in (to, of):
            return [make("eor reg64, reg64, reg64", to, to, of)] * 2
        if to.file == PREDICATE:
            return [make("eor p.b, p/z, p.b, p.b", to, scratch.constant(P, ONES), to, of)] * 2
        if to.file == VECTOR and self.scalable:
            return [make("eor z.d, z.d, z.d", to, to, of)] * 2
        if to.file == VECTOR:
            return [make("bit v.16b, v.16b, v.16b", to, of, scratch.constant(Q, ZERO))]
        return None

    def delay(self, register: Register, scratch: Scratch) -> Code | None:
        last = members(register)[-1]
        if last.file == GENERAL and last is not SP:
            return [make("mvn reg64, reg64", last, last)] * 2
        if last.file == PREDICATE:
            return [make("not p.b, p/z, p.b", last, scratch.constant(P, ONES), last)] * 2
        return [self._copy_vector(last, last)] if last.file == VECTOR else None

    def reset(self, resets: Sequence[Reset], keep: Register | None, scratch: Scratch) -> Code | None:
        code = [
            self._reset(member, reset.content, scratch)
            for reset in resets
            for member in members(reset.register)
        ]
        return None if None in code else list(filter(None, code))

    def _reset(self, register: Register, content: Content, scratch: Scratch) -> Instruction | None:
        if register is SP:
            return make("add reg64, reg64, imm", SP, scratch.constant(X, content), 0)
        if register.file == GENERAL:
            if reaches("mov reg64, imm", value := int.from_bytes(filled(content, 8), "little")):
                return make("mov reg64, imm", register, value)
            return make("mov reg64, reg64", register, scratch.constant(X, content))
        if register.file == VECTOR and self.scalable:
            return make("mov z.d, z.d", register, scratch.constant(Z, content))
        if register.file == VECTOR:
            return make("mov v.16b, v.16b", register, scratch.constant(Q, content))
        if register.file == PREDICATE:
            return make("mov p.b, p.b", register, scratch.constant(P, content))
        return make("tst reg64, reg64", XZR, XZR) if register.file == FLAGS else None

    def load(self, destination: Register, address: Address, bits: int) -> Code | None:
        sizes = _ACCESSES.get(destination.file, {})
        size = max((size for size in sizes if size <= bits), default=0)
        if not size or address.base.file != GENERAL:
            return None
        to = members(destination)[-1]
        if address.offset and not address.displacement:
            return [make(f"ldr{sizes[size]}, [reg64, reg64]", to, address.base, address.offset)]
        # A list's last member is stored last. Only the middle of a pair comes from both of its registers.
        skipped = (bits - size) // (16 if self.stores_pair else 8)
        made = _access("ld", sizes[size], to, address.base, address.displacement + skipped)
        return made and [made]

    def store(self, address: Address, source: Register, bits: int) -> Code | None:
        sizes, of = _ACCESSES.get(source.file), members(source)[-1]
        if not sizes or address.base.file != GENERAL:
            return None
        if self.scalable and of.file == VECTOR and not address.displacement:
            vectors = range(-(-bits // max(sizes)))
            return [make("str z, [reg64, imm, mul vl]", of, address.base, place) for place in vectors]
        if size := min((size for size in sizes if size >= bits), default=0):
            made = _access("st", sizes[size], of, address.base, address.displacement)
            return made and [made]
        kind, pair_bytes = sizes[max(sizes)], max(sizes) // 4
        name = f"stp{kind},{kind}, [reg64, imm]"
        places = range(address.displacement, address.displacement + bits // 8, pair_bytes)
        if not all(reaches(name, place) for place in places):
            return None
        return [make(name, of, of, address.base, place) for place in places]


def _access(verb: str, kind: str, data: Register, base: Register, displacement: int) -> Instruction | None:
    names = (f"{verb}{unscaled}r{kind}, [reg64, imm]" for unscaled in ("", "u"))
    return next((make(name, data, base, displacement) for name in names if reaches(name, displacement)), None)
