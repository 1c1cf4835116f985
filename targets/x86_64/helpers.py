"""The instructions that close and break chains on x86-64."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from opbench.targets.idioms import Address, Code, Helpers, Reset, Scratch
from opbench.targets.model import Instruction
from opbench.targets.registers import FLAGS, GENERAL, PREDICATE, VECTOR, Register, RegisterClass
from opbench.targets.values import ZERO, filled
from opbench.targets.x86_64 import registers as r
from opbench.targets.x86_64 import x87
from opbench.targets.x86_64.build import make
from opbench.targets.x86_64.catalogue import form_named
from opbench.targets.x86_64.encoding import MASK, instantiate
from opbench.targets.x86_64.registers import MMX, X87, view

_IN_PLACE = 0xE4  # The shuffle that leaves each element where it is.
_VECTOR_NAMES = {128: "xmm", 256: "ymm", 512: "zmm"}


@dataclass(frozen=True)
class X86Helpers(Helpers):
    vex: bool
    """Mixing VEX and legacy SSE code costs a state change on Intel's cores."""
    floating: bool
    vector_bits: int
    mask_suffix: str
    condition: str
    """A condition on one of the other flags that the form really computes."""
    plain_moves: bool = False
    """Copy with `mov`, which the renamer may eliminate. It then takes no port from the form."""

    def alternative(self) -> Helpers:
        return replace(self, floating=not self.floating, plain_moves=True)

    def carrier(self, file: str, bits: int = 0) -> RegisterClass | None:
        if file == GENERAL and bits <= 64:
            return r.GPR[64]
        if file == VECTOR and bits in (0, 32, 64, 128, 256, 512):
            width = max(128, bits or self.vector_bits)
            return r.VECTORS[width] if self.vex or width == 128 else None
        carriers = {(MMX, 0): r.MMX_REGISTERS, (MMX, 32): r.MMX_REGISTERS, (MMX, 64): r.MMX_REGISTERS}
        carriers |= {(X87, 0): r.STACK, (X87, 80): r.STACK, (PREDICATE, 0): r.WRITE_MASKS}
        return carriers.get((file, bits))

    def move(self, destination: Register, source: Register, scratch: Scratch) -> Code | None:
        files = (destination.file, source.file)
        if X87 in files:
            return x87.move(destination, source, scratch)
        if destination.file == source.file:
            return self._copy(destination, source)
        if files == (GENERAL, FLAGS):
            condition = "b" if source is r.CARRY else self.condition
            kind, byte = _byte(destination)
            return [make(f"set{condition} {kind}", byte)]
        if files == (FLAGS, GENERAL):
            return [make("test reg64, reg64", view(source, 64), view(source, 64))]
        if files == (VECTOR, PREDICATE) and source in r.WRITE_MASKS.registers:
            return [_masked_zero(view(destination, 128), source, scratch.constant(r.VECTORS[128], ZERO))]
        if files == (PREDICATE, VECTOR):  # Without {sae}, an integer would raise the flag for denormals.
            low = view(source, 128)
            return [make("vcmpss k, xmm, xmm, {sae}, imm8", destination, low, low, 0)]
        crossings = {
            (GENERAL, VECTOR): "movd reg32, xmm",
            (VECTOR, GENERAL): "movd xmm, reg32",
            (GENERAL, MMX): "movd reg32, mm",
            (MMX, GENERAL): "movd mm, reg32",
            (GENERAL, PREDICATE): "kmovw reg32, k",
            (PREDICATE, GENERAL): "kmovw k, reg32",
            (VECTOR, MMX): "movq2dq xmm, mm",
            (MMX, VECTOR): "movdq2q mm, xmm",
        }
        if files not in crossings:
            return None
        narrow = [view(x, {GENERAL: 32, VECTOR: 128}.get(x.file, x.bits)) for x in (destination, source)]
        return [
            self._vector(crossings[files], *narrow) if VECTOR in files else make(crossings[files], *narrow)
        ]

    def _copy(self, destination: Register, source: Register) -> Code | None:
        if destination.file == GENERAL and self.plain_moves:
            return [make("mov reg64, reg64", view(destination, 64), view(source, 64))]
        if destination.file == GENERAL:  # Unlike a move's, its cost is the same every time.
            return [make("movsxd reg64, reg32", view(destination, 64), view(source, 32))]
        if destination.file == MMX:
            return [make("pshufw mm, mm, imm8", destination, source, _IN_PLACE)]
        if destination.file == PREDICATE:
            return [make(f"kor{self.mask_suffix} k, k, k", destination, source, source)]
        if destination.file != VECTOR:
            return None
        kind, source = _VECTOR_NAMES[destination.bits], view(source, destination.bits)
        if not self.floating:
            return [self._vector(f"pshufd {kind}, {kind}, imm8", destination, source, _IN_PLACE)]
        # Not a shuffle: AMD's cores run even `shufps` in the integer domain.
        if self.vex:
            return [self._logic("or", destination, source, first=source)]
        return [make("movaps xmm, xmm", destination, source), self._logic("or", destination, destination)]

    def _vector(self, name: str, *operands: Register | int | Address) -> Instruction:
        """An SSE instruction, in the encoding that suits the form and reaches these registers."""
        vectors = [x for x in operands if isinstance(x, Register) and x.file == VECTOR]
        needs_evex = any(x.bits < 512 and x not in r.VECTORS[x.bits].registers for x in vectors)
        prefix = (
            "{evex} v" if needs_evex and not name.startswith(("pxord", "pord")) else "v" if self.vex else ""
        )
        return make(prefix + name, *operands)

    def tie(self, destination: Register, source: Register, scratch: Scratch) -> Code | None:
        file = destination.file
        if file == GENERAL:
            flip = make("xor reg64, reg64", view(destination, 64), view(source, 64))
        elif file == MMX:
            flip = make("pxor mm, mm", destination, source)
        elif file == PREDICATE:
            flip = make(f"kxor{self.mask_suffix} k, k, k", destination, destination, source)
        elif file == VECTOR:
            flip = self._logic("xor", destination, view(source, destination.bits))
        else:
            return x87.tie(destination, source) if file == X87 else None
        return [flip, flip]

    def plainest_source(self, destination: Register, source: Register) -> Register:
        # Delays below the top need swaps, which Zen 2 is slow to make. The tie would be charged for those.
        return x87.TOP if destination.file == X87 and destination is not x87.TOP else source

    def _logic(
        self, operation: str, destination: Register, source: Register, first: Register | None = None
    ) -> Instruction:
        kind = _VECTOR_NAMES[destination.bits]
        mnemonic = f"{operation}ps" if self.floating else f"p{operation}"
        if not {destination, source} <= set(r.VECTORS[destination.bits].registers) or kind == "zmm":
            mnemonic = f"p{operation}d"  # The only one that AVX-512's foundation has.
        operands = (destination, first or destination, source) if self.vex else (destination, source)
        return self._vector(f"{mnemonic} {', '.join([kind] * len(operands))}", *operands)

    def delay(self, register: Register, scratch: Scratch) -> Code | None:
        if register.file == GENERAL:
            return [make("not reg64", view(register, 64))] * 2
        if register.file == X87:
            return x87.delay(register)
        # Not shuffles: on one port, delays that overlap would take as long as delays that do not.
        if register.file == VECTOR:
            return [self._logic("or", register, register)] * 2
        if register.file == MMX:
            return [make("por mm, mm", register, register)] * 2
        copy = self._copy(register, register)
        return copy and [*copy, *copy]

    def reset(self, resets: Sequence[Reset], keep: Register | None, scratch: Scratch) -> Code | None:
        keeps_flags = keep is not None and keep.file == FLAGS
        code: list[Instruction] = []
        flags_are_fresh = False
        for register, content, exact in resets:
            if register.file == GENERAL and not keeps_flags and not (exact and any(content)):
                code.append(_zero(register))
                flags_are_fresh = True
            elif register.file == GENERAL:
                value = int.from_bytes(filled(content, 8), "little")
                bits = 32 if value < 2**32 else 64
                code.append(make(f"mov reg{bits}, imm{bits}", view(register, bits), value))
            elif register.file == VECTOR and not exact:
                # After a copy, some links of a form that reads three registers are a cycle late on Zen 5.
                code.append(self._logic("xor", register, register))
            elif register.file != FLAGS:
                code += self._reload(register, content, scratch)
        if any(reset.register.file == FLAGS for reset in resets) and not flags_are_fresh:
            if keep is r.OTHER_FLAGS:
                code.append(make("clc"))
            elif keep is r.CARRY:
                code.append(make("inc reg32", scratch.temporary(r.GPR[32], "breaker")))
            elif keep is None and any(reset.register is r.CARRY for reset in resets):
                # Published throughputs break the carry's chain so, and ours are compared with those.
                constant = scratch.constant(r.GPR[64], ZERO)
                code.append(make("test reg64, reg64", constant, constant))
            else:
                code.append(_zero(scratch.temporary(r.GPR[32], "breaker")))
        return code

    def _reload(self, register: Register, content: bytes, scratch: Scratch) -> Code:
        if register.file == VECTOR:
            kind = _VECTOR_NAMES[register.bits]
            constant = scratch.constant(r.VECTORS[register.bits], content)
            return [self._vector(f"movaps {kind}, {kind}", register, constant)]
        if register.file == MMX:
            return [make("movq mm, mm", register, scratch.constant(r.MMX_REGISTERS, content))]
        if register.file == PREDICATE:
            return [make(f"kmov{self.mask_suffix} k, k", register, scratch.constant(r.MASKS, content))]
        return x87.copy(register, scratch.constant(r.STACK, content))

    def load(self, destination: Register, address: Address, bits: int) -> Code | None:
        if destination.file == GENERAL and bits < 32:
            return [make(f"movzx reg32, mem{bits}", view(destination, 32), address)]
        if destination.file == GENERAL:
            bits = 32 if bits < 64 else 64
            return [make(f"mov reg{bits}, mem{bits}", view(destination, bits), address)]
        if destination.file == MMX and bits in (32, 64):
            return [make(f"mov{'d' if bits == 32 else 'q'} mm, mem{bits}", destination, address)]
        if destination.file == VECTOR and self.carrier(VECTOR, bits):
            mnemonic, register = _vector_access(destination, bits)
            return [self._vector(f"{mnemonic} {_VECTOR_NAMES[register.bits]}, mem{bits}", register, address)]
        return None

    def store(self, address: Address, source: Register, bits: int) -> Code | None:
        if source.file == GENERAL and bits == 8:
            kind, byte = _byte(source)
            return [make(f"mov mem8, {kind}", address, byte)]
        if source.file == GENERAL and bits in (16, 32, 64):
            return [make(f"mov mem{bits}, reg{bits}", address, view(source, bits))]
        if source.file == MMX:
            return [make("movq mem64, mm", address, source)]
        if source.file == VECTOR:
            mnemonic, register = _vector_access(source, bits)
            return [self._vector(f"{mnemonic} mem{bits}, {_VECTOR_NAMES[register.bits]}", address, register)]
        return [make("fld st", source), make("fstp mem80", address)] if source.file == X87 else None

    def advance(self, pointer: Register, distance: int) -> Code | None:
        return [make("lea reg64, mem", pointer, Address(pointer, distance))]


def _byte(register: Register) -> tuple[str, Register]:
    """A byte that is part of this register, with its kind. The low byte is no part of a high one."""
    return ("reg8h", register) if register.offset else ("reg8", view(register, 8))


def _zero(register: Register) -> Instruction:
    """Every core takes this as waiting for nothing, and it refreshes all the flags too."""
    return make("xor reg32, reg32", view(register, 32), view(register, 32))


def _masked_zero(destination: Register, mask: Register, zero: Register) -> Instruction:
    """The one short way out of a mask that AVX-512's foundation has without 512-bit registers."""
    form = form_named("vmovss xmm{k}{z}, xmm, xmm")
    assert form
    return instantiate(form, {"op1": destination, MASK: mask, "op2": zero, "op3": zero})


def _vector_access(register: Register, bits: int) -> tuple[str, Register]:
    return {32: "movss", 64: "movsd"}.get(bits, "movups"), view(register, max(128, bits))
