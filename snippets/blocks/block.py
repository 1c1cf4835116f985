"""A user's snippet as a loop body: its decoded instructions, and all that the model says of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from opbench.snippets.blocks.dependencies import (
    Accesses,
    Dependency,
    LoopChain,
    accesses_of,
    dependencies,
    loop_chains,
)
from opbench.snippets.blocks.steps import Course, Step
from opbench.snippets.sources.source import Source
from opbench.targets.registers import Register
from opbench.targets.user_code import CodeRules, Flow


@dataclass(frozen=True)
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

    @cached_property
    def code(self) -> bytes:
        return b"".join(step.code for step in self.steps)

    @cached_property
    def accesses(self) -> tuple[Accesses, ...]:
        """One for each step, and empty for one that is skipped."""
        return tuple(
            Accesses((), ()) if x.course is Course.SKIPPED else accesses_of(self.rules, x.instruction, x.data)
            for x in self.steps
        )

    @cached_property
    def unset_units(self) -> int:
        return self.rules.unset_units([step.instruction for step in self.steps])

    @cached_property
    def dependencies(self) -> list[Dependency]:
        """Every operand that waits for another, within a pass or from the one before."""
        return dependencies(self.accesses, self.unset_units)

    @cached_property
    def chains(self) -> list[LoopChain]:
        """The loop-carried chains, those with the most steps for each pass first."""
        return loop_chains(self.accesses, self.dependencies)

    @cached_property
    def chained_roots(self) -> set[str]:
        """The registers that a loop-carried chain reads."""
        links = {(link.step, link.input) for chain in self.chains for link in chain.links}
        reads = (x for step, name in links for x in self.accesses[step].reads if x.operand.name == name)
        return {x.location.root for x in reads if isinstance(x.location, Register)}

    @cached_property
    def live_in(self) -> list[Register]:
        """What is read before it is written, under the names that it is read by."""
        found, written = [], self.unset_units
        for reads, writes in self.accesses:
            found += [x for _, x in reads if isinstance(x, Register) and x.units & ~written]
            for _, location in writes:
                written |= location.units if isinstance(location, Register) else 0
        return _widest(found)

    @cached_property
    def live_out(self) -> list[Register]:
        """What is written, since any of it may be wanted afterwards."""
        return _widest(x for _, writes in self.accesses for _, x in writes if isinstance(x, Register))

    @cached_property
    def has_computed_flow(self) -> bool:
        """It calls, returns or jumps through a register, so that its path is not known."""
        return any(
            x.flow in (Flow.CALL, Flow.RETURN) or (x.flow is Flow.JUMP and x.destination is None)
            for x in self.steps
        )

    @property
    def instructions_run(self) -> int | None:
        is_known = self.is_followed and not self.has_computed_flow
        return sum(step.course is not Course.SKIPPED for step in self.steps) if is_known else None


def _widest(registers: Iterable[Register]) -> list[Register]:
    """Leaves out each register that is part of another in the list."""
    distinct = list(dict.fromkeys(registers))
    return [
        register
        for register in distinct
        if not any(x.bits > register.bits and x.units & register.units == register.units for x in distinct)
    ]
