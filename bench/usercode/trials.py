"""Untimed runs that find out what a snippet does with its values."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from opbench.bench.usercode.job import TrapError
from opbench.bench.usercode.sampler import Attempt
from opbench.bench.usercode.staging import Pages, Setup, Staging, pages_of
from opbench.snippets.blocks.body import Body
from opbench.snippets.blocks.layout import Arrangement, laid_out
from opbench.snippets.blocks.steps import Step
from opbench.snippets.blocks.streams import Motion
from opbench.snippets.blocks.uses import Uses
from opbench.targets.model import Kind
from opbench.targets.registers import GENERAL, Register
from opbench.targets.user_code import Flow

_MOST_BRANCHES = 12
_HALF = 1 << 16
"""One register holds two counts."""
_SAMPLES = range(2, 12)


class Turns(NamedTuple):
    """How often a branch went each way."""

    step: Step
    taken: int
    passed: int

    @property
    def surprises(self) -> int:
        """At most so many are mispredicted, if the way cannot be learnt."""
        return min(self.taken, self.passed)

    def __str__(self) -> str:
        place = f"`{self.step.text.split()[0]}` at offset {self.step.offset:#x}"
        if not self.taken + self.passed:
            return f"{place} was never reached"
        if not self.surprises:
            return f"{place} was {'always' if self.taken else 'never'} taken"
        return f"{place} was taken {100 * self.taken / (self.taken + self.passed):.3g}% of the time"


class Trials:
    """Each runs one copy of the snippet for `passes`, which is less than 65,536."""

    def __init__(
        self,
        staging: Staging,
        uses: Uses,
        setup: Setup,
        arrangement: Arrangement,
        passes: int,
        lay_out: Callable[[Arrangement, int], Body] | None = None,
    ) -> None:
        self._staging, self._uses, self._block = staging, uses, uses.block
        self._setup, self._arrangement, self._passes = setup, arrangement, passes
        self._lay_out = lay_out or partial(laid_out, uses.block)

    def _attempt(self, arrangement: Arrangement, *borrowed: Register) -> Attempt:
        setup = self._setup._replace(borrowed=(*self._setup.borrowed, *borrowed))
        return self._staging.attempt(self._block, setup, partial(self._lay_out, arrangement))

    def pages(self) -> Pages:
        """Those that a masked access or a prefetch names. They do not fault where there is none."""
        rules, touching, named = self._block.rules, {}, []
        for step in self._uses.quiet_accesses:
            size = max(x.bits for x in step.instruction.form.operands if x.kind is Kind.MEMORY) // 8 or 1
            if code := rules.touching(step.code, size):
                touching[step.offset] = code
            elif step.data is not None:
                named += [(x, self._setup.seeds.memory) for x in (step.data, step.data + size - 1)]
        if touching:
            attempt = self._attempt(self._arrangement._replace(before=touching))
            with suppress(TrapError):  # A prefetch may name any address at all.
                self._staging.trace(attempt, [self._passes])
                return (*pages_of(attempt), *named)
        return (*self._setup.pages, *named)

    def turns(self) -> list[Turns] | None:
        """Of the branches within it. None if they cannot be counted."""
        branches, rules = self._uses.branches, self._block.rules
        if not branches:
            return []
        free = [x for x in self._staging.free_registers(self._block) if x not in self._setup.borrowed]
        if not free or len(branches) > _MOST_BRANCHES:
            return None
        reaching, passing = (rules.advance(free[0], amount) or b"" for amount in (1, _HALF))
        found = []
        for step in branches:
            counting = self._arrangement._replace(
                before={step.offset: reaching}, after={step.offset: passing}
            )
            (state,) = self._staging.trace(self._attempt(counting, free[0]), [self._passes])
            passed, reached = divmod(self._staging.number_in(free[0], state), _HALF)
            found.append(Turns(step, reached - passed, passed))
        return found

    def wandering(self) -> Iterator[tuple[Register, bool]]:
        """The registers with no stride that decide a branch or an address, and whether each may go on from
        run to run. One that takes an address ever further one way may not."""
        uses, registers = self._uses, self._staging.target.registers
        streams, addressing = uses.streams, uses.of_addresses.roots
        roots = (uses.of_branches.roots | uses.of_scattered.roots) & streams.changed
        unsteady = [registers[x] for x in sorted(roots) if streams.advance(x) is None]
        unsteady = [x for x in unsteady if x.file == GENERAL]
        doubtful = [x for x in unsteady if x.root in addressing]
        # New data moves the values on anyway, and a running maximum should start afresh with it.
        is_fed = any(uses.loads[x].motion is Motion.WALKING for x in uses.of_branches.loads & uses.data)
        yield from ((x, True) for x in unsteady if x not in doubtful and not is_fed)
        states = self._staging.trace(self._attempt(self._arrangement), _SAMPLES) if doubtful else []
        for register in doubtful:
            moves = [b - a for a, b in pairwise(self._staging.number_in(register, x) for x in states)]
            yield register, min(moves) < 0 < max(moves) and not streams.is_cursor(register.root)


def has_known_flow(uses: Uses) -> bool:
    """Whether it can be laid out anew."""
    block = uses.block
    is_forward = all(x.destination is None or x.destination > x.offset for x in block.steps)
    starts = {*uses.steps, block.steps[-1].end}
    is_aimed = all(x.flow is Flow.NEXT or x.destination in starts for x in block.steps)
    return block.is_loop or (is_forward and is_aimed and not block.has_computed_flow)
