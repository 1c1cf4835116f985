"""What a block or a loop uses each of its loads for, and what of its time may depend on them."""

from collections.abc import Iterable
from functools import cached_property

from opbench.snippets.blocks.block import Block
from opbench.snippets.blocks.linear import Input, Slot
from opbench.snippets.blocks.origins import Origins, Tracer, Use, reads_of
from opbench.snippets.blocks.seeds import address_sources
from opbench.snippets.blocks.steps import Step
from opbench.snippets.blocks.streams import Motion, Place, Streams
from opbench.snippets.blocks.values import Type, Values
from opbench.snippets.blocks.ways import is_exit
from opbench.targets.idioms import Idioms
from opbench.targets.model import Kind
from opbench.targets.registers import GENERAL, VECTOR, Register
from opbench.targets.user_code import Flow


class Uses:
    """Steps are given by their offsets."""

    def __init__(self, block: Block, idioms: Idioms) -> None:
        self.block, self._idioms = block, idioms
        self.streams = Streams(block)
        self.steps = {step.offset: step for step in block.steps}
        self._reads = list(reads_of(block))
        branches = [step for step in block.steps if step.flow is Flow.CONDITIONAL]
        self.exits = [step for step in branches if block.is_loop and is_exit(step, self.steps)]
        self.branches = [step for step in branches if step not in self.exits]
        self.loads = {x.offset: x for x in self.streams.places if x.is_load}

    @cached_property
    def tracer(self) -> Tracer:
        return Tracer(self.block)

    def inputs_of(self, steps: Iterable[Step]) -> list[Use]:
        offsets = {step.offset for step in steps}
        return [(step, operand) for step, operand, _ in self._reads if step.offset in offsets]

    @cached_property
    def _address_parts(self) -> list[tuple[Use, Register]]:
        return [
            ((step, operand), register)
            for step, operand, register in self._reads
            if register and operand.parent and self._is_accessed(step, operand.parent)
        ]

    def _is_accessed(self, step: Step, name: str) -> bool:
        form = step.instruction.form
        return form.operand(name).reads or form.operand(name).writes or self.block.rules.is_prefetch(form)

    @cached_property
    def of_addresses(self) -> Origins:
        counts = [
            (x, y) for x, y, z in self._reads if z and z is self.block.rules.repeat_count(x.instruction)
        ]
        return self.tracer.origins([*(use for use, _ in self._address_parts), *counts])

    @cached_property
    def of_scattered(self) -> Origins:
        """Of the addresses that neither stay nor walk."""
        offsets = {x.offset for x in self.streams.places if x.motion is Motion.SCATTERED}
        return self.tracer.origins(use for use, _ in self._address_parts if use[0].offset in offsets)

    @cached_property
    def of_branches(self) -> Origins:
        return self.tracer.origins(self.inputs_of(self.branches))

    @cached_property
    def quiet_accesses(self) -> list[Step]:
        """They may not fault where there is no page, but only run slowly."""
        rules = self.block.rules
        forms = ((step, step.instruction.form) for step in self.block.steps)
        return [step for step, form in forms if rules.mask(form) or rules.is_prefetch(form)]

    @cached_property
    def pointers(self) -> list[Input]:
        block = self.block
        stack = [block.rules.stack_pointer.root]
        found = self.streams.pointers(stack, [x.root for x in block.repeat_counts])
        open_ = [x for x in self.streams.places if not any(term in found for term, _ in x.address.terms)]
        if any(x.address.terms and not x.address.is_absolute for x in open_) or self.quiet_accesses:
            # The pointer is behind something that is no sum.
            behind = address_sources(block, pointers_only=True)
            roots = (x.root for x in block.live_in if x.file == GENERAL)
            found += [x for x in roots if x in behind and x not in self.streams.factors and x not in found]
            for step, (reads, *_) in zip(block.steps, block.accesses, strict=True):
                place = self.loads.get(step.offset)
                if place and place.size == 8 and any(x.location in behind for x in reads):
                    slot = Slot(place.address, 8)
                    found += [slot] * (slot not in found and slot not in self.streams.factors)
        return found

    def is_pointer(self, place: Place) -> bool:
        return Slot(place.address, place.size) in self.pointers

    @cached_property
    def data(self) -> set[int]:
        """The loads that get other data in each pass."""
        return {at for at, x in self.loads.items() if x.motion is not Motion.FIXED and not self.is_pointer(x)}

    @cached_property
    def dependence(self) -> list[str]:
        """What depends on that data."""
        if not self.data:
            return []
        forms = ((step, step.instruction.form) for step in self.quiet_accesses)
        masks = [(step, form.operand(name)) for step, form in forms if (name := self.block.rules.mask(form))]
        found = {"branch": self.of_branches, "address": self.of_addresses, "mask": self.tracer.origins(masks)}
        return [name for name, origins in found.items() if origins.loads & self.data]

    @cached_property
    def _floats(self) -> dict[int, int]:
        """The bits of each load that is computed with as floating point."""
        by_bits: dict[int, list[Use]] = {}
        for step, operand, _ in self._reads:
            form = step.instruction.form
            if form.element_bits and self._idioms.is_floating(form, operand) and not self._converts(step):
                by_bits.setdefault(form.element_bits, []).append((step, operand))
        found: dict[int, int] = {}
        for bits, uses in by_bits.items():
            found |= dict.fromkeys(self.tracer.origins(uses, self._only_moves).loads, bits)
        return found

    def _converts(self, step: Step) -> bool:
        return self.block.rules.reads_integers(step.instruction.form)

    def _only_moves(self, step: Step) -> bool:
        form = step.instruction.form
        return not self._converts(step) and not any(self._idioms.is_floating(form, x) for x in form.operands)

    def _feeding(self, word: str) -> frozenset[int]:
        steps = (x for x in self.block.steps if word in x.instruction.form.mnemonic)
        return self.tracer.origins(x for x in self.inputs_of(steps) if not x[1].parent).loads

    @cached_property
    def _radicands(self) -> frozenset[int]:
        return self._feeding("sqrt")

    @cached_property
    def _divisors(self) -> frozenset[int]:
        return self._feeding("div")

    @cached_property
    def _vector_indices(self) -> dict[int, tuple[int, int]]:
        """The bytes and the scale of each load that a gather's or a scatter's addresses are made of."""
        found: dict[int, tuple[int, int]] = {}
        for use, register in self._address_parts:
            if register.file == VECTOR:
                form = use[0].instruction.form
                size = next(x.bits for x in form.operands if x.kind is Kind.MEMORY) // 8
                shape = self.block.rules.index_bits(form) // 8, size or 4
                found |= dict.fromkeys(self.tracer.origins([use], self.is_copy).loads, shape)
        return found

    def is_copy(self, step: Step) -> bool:
        return self.block.rules.is_copy(step.instruction.form)

    def values(self, place: Place, table_bytes: int, is_tame: bool) -> Values:
        """What a load should get. If `is_tame`, all that goes into an address is small."""
        at, slot = place.offset, Slot(place.address, place.size)
        size = place.size if place.size in (1, 2, 4, 8) else 4 if place.size % 4 == 0 else 1
        if self.is_pointer(place):
            return Values(Type.POINTER, 8)
        is_sorted = at in self._merged
        if (bits := self._floats.get(at)) in (16, 32, 64) and bits <= 8 * place.size:
            return Values(Type.FLOAT, bits // 8, is_positive=at in self._radicands, is_sorted=is_sorted)
        scale = self.streams.factors.get(slot)
        if at in self._vector_indices:
            size, scale = self._vector_indices[at]
        if scale or (at in self.of_addresses.loads and (is_tame or place.motion is Motion.FIXED)):
            count = min(max(table_bytes // (scale or 8), 2), 1 << 8 * size - 1)
            return Values(Type.INDEX, size, range(count))
        if any((slot, 1) in way.end(x).terms for way in self.streams.ways for x in self.cursors):
            return Values(Type.INDEX, size, range(1, 2 * place.size))
        if is_sorted:
            return Values(Type.INTEGER, size, is_sorted=True)
        return Values(Type.INTEGER, size, avoided=frozenset([bytes(size)] * (at in self._divisors)))

    @cached_property
    def _merged(self) -> set[int]:
        """The loads from arrays that are compared with each other, to choose which of them moves on."""
        moving = {
            at for at in self.data if self.loads[at].motion is Motion.WALKING and not self.loads[at].stride
        }
        found: set[int] = set()
        for step in self.block.steps if len(moving) > 1 else ():
            if self.block.rules.subtracts(step.instruction.form):
                inputs = (x for x in self.inputs_of([step]) if not x[1].parent)
                loads = {
                    x
                    for x in self.tracer.origins(inputs, self.is_copy).loads & moving
                    if self.loads[x].size > 2
                }
                found |= loads if len({self.loads[x].address.terms for x in loads}) > 1 else set()
        return found

    @cached_property
    def cursors(self) -> list[Input]:
        """The parts of addresses that move as far as the data says."""
        return [x for x in self.streams.factors if isinstance(x, str | Slot) and self.streams.is_cursor(x)]

    @cached_property
    def masks(self) -> set[str]:
        """The registers that cut an index to the size of its table."""
        ands = (x for x in self.block.steps if x.instruction.form.mnemonic == "and")
        roots = self.tracer.origins(self.inputs_of(ands), self.is_copy).roots & self.of_scattered.roots
        return {x for x in roots if self.streams.is_constant(x) and x not in self.pointers}
