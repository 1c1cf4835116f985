"""A user's snippet as a loop body: its decoded instructions, and all that the model says of them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_

from opbench.snippets.blocks.addresses import Addresses, Forwarding, may_reload
from opbench.snippets.blocks.dependencies import (
    Accesses,
    Dependency,
    LoopChain,
    accesses_of,
    dependencies,
    loop_chains,
)
from opbench.snippets.blocks.steps import Course, Step
from opbench.snippets.blocks.ways import ways_through
from opbench.snippets.sources.source import Source
from opbench.targets.footprints import Footprint, carried_units
from opbench.targets.registers import GENERAL, Register, units_of
from opbench.targets.user_code import CodeRules, Flow
from opbench.targets.values import filled


@dataclass
class Block:
    source: Source
    rules: CodeRules
    steps: tuple[Step, ...]
    is_function: bool = False
    """It was cut off at a return."""
    notes: tuple[str, ...] = ()
    """How it differs from the source."""
    is_followed: bool = True
    """If not, it has branches that nobody has watched."""
    setup: tuple[Step, ...] = ()
    """The code from before the loop that gives the `preset` registers their values."""
    preset: tuple[Register, ...] = ()
    is_loop: bool = False
    """Its steps keep their offsets and their branches, and a pass ends with a branch back to the first."""
    is_closed: bool = False
    """In its source, a pass ends with such a branch, though here it may fall through."""

    @cached_property
    def code(self) -> bytes:
        return b"".join(step.code for step in self.steps)

    @cached_property
    def ways(self) -> tuple["Block", ...]:
        """Passes in which no branch has a choice. Between them they take every turn."""
        found = ways_through(self.steps, self.is_loop)
        if found == [self.steps]:
            return (self,)
        return tuple(replace(self, steps=steps, is_loop=False) for steps in found) or (self,)

    @cached_property
    def accesses(self) -> tuple[Accesses, ...]:
        """One for each step, and empty for one that is skipped."""
        return tuple(
            Accesses((), ()) if x.course is Course.SKIPPED else accesses_of(self.rules, x.instruction, x.data)
            for x in self.steps
        )

    @cached_property
    def has_addresses(self) -> bool:
        """It loads, stores or prefetches."""
        is_access = any(x.loads or x.stores for x in self.footprints)
        return is_access or any(self.rules.is_prefetch(x.instruction.form) for x in self.steps)

    @property
    def given_latencies(self) -> dict[int, int]:
        """By the index of each step, what LLVM-MCA-LATENCY says of it."""
        source, found = self.source, {}
        for index, step in enumerate(self.steps if source.latencies else ()):
            address = (source.origin or 0) + (source.path[index] if index < len(source.path) else step.offset)
            cycles = next((x for start, x in reversed(source.latencies) if start <= address), None)
            if cycles is not None:
                found[index] = cycles
        return found

    @cached_property
    def unset_units(self) -> int:
        return self.rules.unset_units([step.instruction for step in self.steps])

    @cached_property
    def setup_values(self) -> Addresses:
        return Addresses(self.rules, self.setup, {})

    @cached_property
    def addresses(self) -> Addresses:
        """Where it loads and stores, given the constants in the registers that it does not change."""
        given = {x.root: self.setup_values.constant(x) for x in self.preset}
        for register, content in self.source.annotations.registers.items():
            if register.file == GENERAL and register.bits >= 32:
                number = filled(content, register.bits // 8)
                given[register.root] = int.from_bytes(number, "little", signed=register.bits == 64)
        changed = {x.root for x in self.live_out} - {x.root for x in self.repeat_counts} if given else set()
        constants = {root: x for root, x in given.items() if x is not None and root not in changed}
        return Addresses(self.rules, self.steps, constants)

    @cached_property
    def repeat_counts(self) -> list[Register]:
        """The counts of instructions that repeat themselves, if the pass has not written them before."""
        found, written = [], 0
        for step, accesses in zip(self.steps, self.accesses, strict=True):
            if (count := self.rules.repeat_count(step.instruction)) and not count.units & written:
                found.append(count)
            written |= units_of(x for _, x in accesses.writes if isinstance(x, Register))
        return found

    @property
    def bytes_per_pass(self) -> int | None:
        """The farthest that a pass moves one of its addresses by a constant. The stack does not count."""
        if self.is_loop and self.ways[0] is not self:
            return min(filter(None, (way.bytes_per_pass for way in self.ways)), default=None)
        stack = self.rules.stack_pointer
        # Only what a pass hands to the next can move, be it in a register or in memory.
        if not self.forwardings:
            prints = self.footprints
            steps = [(x.reads, x.writes) for x in prints if x.writes]
            if (
                not reduce(or_, [x.addressing for x in prints], 0) & ~stack.units
                or not carried_units(steps) & ~stack.units
            ):
                return None
        addresses = self.addresses
        transfers = (*addresses.loads, *addresses.stores)
        strides = (addresses.stride(x.address) for x in transfers if not addresses.uses(x.address, stack))
        return max(map(abs, filter(None, strides)), default=None)

    @property
    def footprints(self) -> list[Footprint]:
        """Of the steps that are not skipped."""
        return [x.footprint for x in self.steps if x.course is not Course.SKIPPED]

    @cached_property
    def forwardings(self) -> list[Forwarding]:
        """For each load that reads what a store has written, the last such store."""
        may_meet = may_reload(self.rules, self.steps) or self.preset or self.source.annotations.registers
        return list(self.addresses.forwardings()) if may_meet else []

    @cached_property
    def dependencies(self) -> list[Dependency]:
        """Every operand that waits for another, within a pass or from an earlier one."""
        return dependencies(self.accesses, self.forwardings, self.unset_units)

    @cached_property
    def chains(self) -> list[LoopChain]:
        """The loop-carried chains, those with the most steps for each pass first."""
        return loop_chains(self.accesses, [edge for edge in self.dependencies if not edge.is_idle])

    @cached_property
    def chained_roots(self) -> set[str]:
        """The registers that a loop-carried chain reads."""
        links = {(link.step, link.input) for chain in self.chains for link in chain.links}
        reads = (x for step, name in links for x in self.accesses[step].reads if x.operand.name == name)
        return {x.location.root for x in reads if isinstance(x.location, Register)}

    @cached_property
    def live_in(self) -> list[Register]:
        """What is read before it is written, under the names that it is read by."""
        if self.is_loop and self.ways[0] is not self:
            return widest(x for way in self.ways for x in way.live_in)
        found, written = [], self.unset_units
        for reads, writes, _ in self.accesses:
            found += [x for _, x in reads if isinstance(x, Register) and x.units & ~written]
            for _, location in writes:
                written |= location.units if isinstance(location, Register) else 0
        return widest(found)

    @cached_property
    def live_out(self) -> list[Register]:
        """What is written, since any of it may be wanted afterwards."""
        return widest(x for step in self.accesses for _, x in step.writes if isinstance(x, Register))

    @property
    def has_computed_flow(self) -> bool:
        """It calls, returns or jumps through a register, so that its path is not known."""
        branches = [x for x in self.steps if x.flow is not Flow.NEXT]
        return any(
            x.flow in (Flow.CALL, Flow.RETURN) or (x.flow is Flow.JUMP and x.destination is None)
            for x in branches
        )

    @property
    def has_known_path(self) -> bool:
        return self.is_followed and not self.has_computed_flow

    @property
    def instructions_run(self) -> int | None:
        return len(self.footprints) if self.has_known_path else None


def widest(registers: Iterable[Register]) -> list[Register]:
    """Leaves out each register that is part of another in the list."""
    distinct = list(dict.fromkeys(registers))
    return [
        register
        for register in distinct
        if not any(x.bits > register.bits and x.units & register.units == register.units for x in distinct)
    ]
