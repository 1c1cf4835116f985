"""Finds the code before a loop that gives its registers values which are the same in every call."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from opbench.snippets.blocks.addresses import Addresses
from opbench.snippets.blocks.block import Block
from opbench.snippets.blocks.control_flow import ControlFlow, Loop
from opbench.snippets.blocks.dependencies import Accesses, accesses_of
from opbench.snippets.blocks.steps import Course
from opbench.snippets.sources.source import IMAGE, Patch, Source
from opbench.targets.registers import GENERAL, PREDICATE, VECTOR, Register, units_of
from opbench.targets.user_code import CodeRules, Flow

_LONGEST_DERIVATION = 8
_MOST_SEARCHED = 2000


class Presets:
    def __init__(self, rules: CodeRules, function: Source, flow: ControlFlow) -> None:
        self._rules, self._function, self._flow = rules, function, flow
        self._accesses: dict[int, Accesses] = {}

    def added_to(self, block: Block, whole: Block | None, loop: Loop) -> Source:
        """The loop's source, with the code that sets what it can of the live registers.

        `block` is one way round it, and `whole` has all of its steps.
        """
        before = [x for x in self._flow.predecessors[loop.header] if x not in loop.body]
        counting, names, setup = _trip_counters(block), [], set[int]()
        for register in [] if loop.header in self._flow.entries else (whole or block).live_in:
            if register.file not in (GENERAL, VECTOR, PREDICATE) or register is self._rules.stack_pointer:
                continue
            if not (found := self._derivation(register, before, 0)):
                continue
            values = self._values(found)
            # A count that runs out would turn the loop's branch round while it is being timed.
            if register.root in counting and not (
                counting[register.root] and self._holds(values.constant(register))
            ):
                continue
            if all(not x.address.terms and self._holds(x.address.constant) for x in values.loads):
                names.append(register.name)
                setup |= found
        origin = self._function.origin or IMAGE
        steps = (self._flow.steps[index] for index in self._flow.in_order(setup))
        return replace(
            block.source, setup=tuple(Patch(origin + x.offset, x.code) for x in steps), preset=tuple(names)
        )

    def _values(self, indices: Iterable[int]) -> Addresses:
        return Addresses(self._rules, (self._flow.steps[x] for x in self._flow.in_order(indices)), {})

    def _holds(self, address: int | None) -> bool:
        """Whether the input says what lies there."""
        return address is not None and any(
            0 <= address - at < len(data) for at, data in self._function.patches
        )

    def _accesses_of(self, index: int) -> Accesses:
        if index not in self._accesses:
            step = self._flow.steps[index]
            self._accesses[index] = accesses_of(self._rules, step.instruction, step.data)
        return self._accesses[index]

    def _derivation(self, register: Register, before: Sequence[int], depth: int) -> set[int] | None:
        """The steps that make the register's value out of constants alone."""
        writers = self._writers(register, before) if depth < _LONGEST_DERIVATION else []
        if len({(self._flow.steps[x].code, self._flow.steps[x].data) for x in writers}) != 1:
            return None
        reads, writes, _ = self._accesses_of(writer := writers[0])
        inputs = [
            x for _, x in reads if isinstance(x, Register) and not x.units & self._rules.unset_units([])
        ]
        # An instruction that names no output reads the clock, say, or makes a system call.
        is_plain = any(x.operand.explicit for x in writes) and not any(isinstance(x, str) for _, x in writes)
        if not is_plain or (inputs and (len(writers) > 1 or writer in self._flow.entries)):
            return None
        found = {writer}
        for source in inputs:
            if not (earlier := self._derivation(source, self._flow.predecessors[writer], depth + 1)):
                return None
            found |= earlier
        return found

    def _writers(self, register: Register, before: Sequence[int]) -> list[int]:
        """The last on each way here. None at all if some way has none, or has a call that may change it."""
        found, seen, pending = [], set(), list(before)
        while pending:
            if (index := pending.pop()) in seen:
                continue
            seen.add(index)
            if self._flow.steps[index].flow is Flow.CALL and register.units & ~self._rules.preserved_units:
                return []
            if register.units & units_of(
                x for _, x in self._accesses_of(index).writes if isinstance(x, Register)
            ):
                found.append(index)
            elif index in self._flow.entries or len(seen) > _MOST_SEARCHED:
                return []
            else:
                pending += self._flow.predecessors[index]
        return found


def _trip_counters(block: Block) -> dict[str, int]:
    """By root, the registers that decide when the loop ends by counting, each with what a pass adds to it."""
    found: dict[str, int] = {}
    for index, step in enumerate(block.steps):
        if step.course is Course.FALLS_THROUGH:
            tests = {index, *(x.producer for x in block.dependencies if x.consumer == index)}
            reads = (x for test in tests for _, x in block.accesses[test].reads)
            general = (x for x in reads if isinstance(x, Register) and x.file == GENERAL)
            advances = {x.root: block.addresses.advance(x) or 0 for x in general}
            found |= advances if any(advances.values()) else {}
    return found
