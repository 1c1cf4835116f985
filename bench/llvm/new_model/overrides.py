"""Chooses the InstRWs: those that mend the most, up to a number that someone will review."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

from opbench.bench.llvm.new_model.classes import Classes
from opbench.bench.llvm.new_model.costs import Costs
from opbench.bench.llvm.new_model.observations import Observation, Range
from opbench.bench.llvm.new_model.users import User
from opbench.bench.llvm.new_model.writes import (
    Entries,
    Entry,
    Own,
    Read,
    Writes,
    is_write,
    mapped,
    with_write,
    within,
)
from opbench.bench.llvm.patterns import parts_of
from opbench.bench.llvm.resources import Uses
from opbench.bench.llvm.schedule import Cost, Schedule, side_by_side
from opbench.results.analysis.predictions import PLACEHOLDER_LATENCY

MOST_BESIDE_PARENT, _MOST_IN_ANY_CASE = 1.5, 16
_LEAST_GAIN = 0.99
"""One figure mended, or the ports of two forms."""
_NOISE = 0.3
"""The loss for each form that an opcode accepts in order to stay with the others of its mnemonic."""
_FURTHEST = 1.4
"""The loss of a figure that is a third off. No opcode joins others in an override that it is further from."""
_FORGOTTEN = 0.25
"""The loss for a value of the parent's InstRW that is dropped without having been measured."""
_UNCOVERED = 5
_UNKNOWN = Own(Cost(1, (), 1))
_NO_ADVANCE = Read("ReadDefault")


@dataclass(eq=False)
class _Group:
    """Opcodes that measure alike, and have the same list but for the write that an override replaces."""

    sample: User
    position: int
    start: Cost
    """Of that write."""
    rest: Cost
    """Of the others together."""
    users: list[User] = field(default_factory=list)
    loss: float = 0.0
    """For each opcode."""

    @cached_property
    def is_ported(self) -> bool:
        return any(seen.uses is not None for seen in self.sample.seen)

    @cached_property
    def kinds(self) -> set[object]:
        """Its classes and mnemonics."""
        return {kind for user in self.users for kind in (user.slots, parts_of(user.opcode)[0])}


class Overrides:
    def __init__(
        self,
        parent: Schedule,
        writes: Writes,
        classes: Classes,
        costs: Costs,
        advances: Mapping[str, int],
        users: Sequence[User],
        followers: Mapping[str, str],
    ) -> None:
        self._writes, self._classes, self._costs, self._advances = writes, classes, costs, advances
        self._settled = cache(self._settle)
        self._fits = cache(lambda group: list(self._fit(group)))
        self.limit = max(int(MOST_BESIDE_PARENT * len(parent.own("InstRW"))), _MOST_IN_ANY_CASE)
        largest = {user.opcode: user for user in sorted(users, key=lambda user: len(user.forms))}
        self._followers = followers
        self._starts = {opcode: writes.inherited(opcode) for opcode in parent.overrides}
        self._starts |= {opcode: user.entries for opcode, user in largest.items()}
        self._contexts: dict[Entries, dict[object, _Group]] = defaultdict(dict)
        for user in sorted(largest.values(), key=lambda user: user.opcode):
            self._enter(user)
        self._chosen: dict[User, tuple[int, Cost]] = {}
        """The position of the write that is replaced, and its cost."""
        self._choose()
        for context in self._contexts.values():
            self._join_kin(context.values())
        self.lists = self._lists()
        """For each opcode that has an InstRW."""

    def would_mend(self) -> set[str]:
        """The opcodes that one more override would bring nearer."""
        groups = (group for context in self._contexts.values() for group in context.values())
        helped = (
            x for x in groups if any(self._loss(x, cost) <= x.loss - _LEAST_GAIN for cost in self._fits(x))
        )
        return {user.opcode for group in helped for user in group.users}

    def _settle(self, entries: Entries) -> Entries:
        """As it is written. Lists that mean the same come out equal."""
        reads = [self._plainest(entry) for entry in entries if not is_write(entry)]
        while reads and reads[-1] == _NO_ADVANCE:
            reads.pop()
        return (*(mapped(entry, self._classes.settled) for entry in entries if is_write(entry)), *reads)

    def _plainest(self, read: Entry) -> Entry:
        if not isinstance(read, Read) or read.name not in self._advances:
            return read
        cycles = self._advances[read.name]
        return (
            Read(next(x for x, other in self._advances.items() if other == cycles)) if cycles else _NO_ADVANCE
        )

    def _enter(self, user: User) -> None:
        slots = [self._classes.total((slot,)) for slot in user.slots] or [_UNKNOWN.cost]
        weights = [(bool(cost.uses), cost.latency, sum(use.cycles for use in cost.uses)) for cost in slots]
        at = weights.index(max(weights))
        entries = [entry for entry in user.entries if is_write(entry)]
        # Another write in its place would lose what a ReadAdvance gives it.
        if entries and any(map(self._writes.is_forwarded, within([entries[at]]))):
            return
        # What LLVM does not model, and cannot move, needs no class of its own.
        if slots[at].latency == PLACEHOLDER_LATENCY and user.has_side_effects and not user.prior:
            return
        rest = side_by_side(slots[:at] + slots[at + 1 :])
        group = _Group(user, at, slots[at], rest)
        key = frozenset(user.seen.items()), user.prior, user.delay, group.start, rest
        group = self._contexts[self._with(user, at, _UNKNOWN.cost)].setdefault(key, group)
        group.users.append(user)
        group.loss = self._loss(group, group.start) + _UNCOVERED * (not entries)

    def _with(self, user: User, at: int, cost: Cost) -> Entries:
        writes = [entry for entry in user.entries if is_write(entry)] or [_UNKNOWN]
        writes[at] = with_write(writes[at], user.holds, Own(cost))
        return self._settled((*writes, *(entry for entry in user.entries if not is_write(entry))))

    def _total(self, group: _Group, cost: Cost) -> Cost:
        return side_by_side([cost, group.rest]) if any(group.rest) else cost

    def _loss(self, group: _Group, cost: Cost) -> float:
        user, costs, total, loss = group.sample, self._costs, self._total(group, cost), 0.0
        for seen, count in user.seen.items():
            figures = costs.latency_loss(seen, total.latency + user.delay) + costs.rate_loss(seen, total)
            others = costs.ports_loss(seen, total) + costs.uops_loss(seen, total.uops)
            loss += count * (figures + others) + self._forgotten(user, seen, total)
        return loss

    def _may_share(self, group: _Group, cost: Cost) -> bool:
        """Whether another's cost is near what it measures, and leaves alone what it does not."""
        user, costs, total = group.sample, self._costs, self._total(group, cost)
        for seen, fit in zip(user.seen, self._fits(group), strict=True):
            own = self._total(group, fit)
            latency = costs.latency_loss(seen, total.latency + user.delay)
            if seen.latency is None or seen.latency.best is None:
                is_near = total.latency == own.latency or (
                    seen.latency and not latency and total.latency > own.latency
                )
            else:
                is_near = latency <= _FURTHEST
            rate = costs.throughput(own.uses, own.uops)
            wanted = seen.rate if seen.rate and seen.rate.best else Range(rate, rate, rate)
            if is_near and costs.judge.rate(wanted, costs.throughput(total.uses, total.uops)) <= _FURTHEST:
                return True
        return False

    def _forgotten(self, user: User, seen: Observation, total: Cost) -> float:
        if user.prior is None:
            return 0.0
        is_open = seen.latency is None or seen.latency.best is None
        holds = is_open and not self._costs.latency_loss(seen, user.prior.latency + user.delay)
        lost = [holds and total.latency != user.prior.latency]
        if seen.uops is None:
            lost.append(total.uops != self._costs.fitted_uops(seen, user.prior.uops))
        if seen.uses is None:
            lost.append(not self._costs.are_near(total.uses, user.prior.uses))
        return _FORGOTTEN * sum(lost)

    def _fit(self, group: _Group) -> Iterator[Cost]:
        """What each of its forms would have."""
        user, costs, rest = group.sample, self._costs, group.rest
        start = user.prior if user.prior and not any(rest) else group.start
        for seen in user.seen:
            latency = (
                seen.latency.choice(start.latency + user.delay) - user.delay
                if seen.latency
                else start.latency
            )
            fallback = () if start.uses else self._classes.fallback(user)
            uses = costs.fitted_uses(seen, start.uses, rest.uses, fallback)
            uops = costs.fitted_uops(seen, start.uops + rest.uops) - rest.uops
            yield Cost(max(int(latency), 0), uses, max(uops, 0))

    def _offers(self, groups: Sequence[_Group]) -> Iterator[tuple[Cost, dict[_Group, float]]]:
        """Each cost that some group would have, with the loss of all that it would improve."""
        fits = {group: self._fits(group) for group in groups if group.loss}
        by_resources: dict[tuple[Uses, bool], list[_Group]] = defaultdict(list)
        for group, costs in fits.items():
            for uses in {tuple(use._replace(cycles=1) for use in cost.uses) for cost in costs}:
                by_resources[uses, group.is_ported].append(group)

        @cache
        def takers(uses: Uses) -> list[_Group]:
            """A throughput is never bought with other resources than a form's ports."""
            return [
                group
                for (theirs, is_ported), some in by_resources.items()
                if theirs == uses or (not is_ported and self._costs.are_near(theirs, uses))
                for group in some
            ]

        kinds: dict[Cost, set[object]] = defaultdict(set)
        for group, costs in fits.items():
            for cost in costs:
                kinds[cost] |= group.kinds
        for cost, proposing in kinds.items():
            groups = takers(tuple(use._replace(cycles=1) for use in cost.uses))
            # Without ports, two that merely take as long have nothing else in common.
            akin = (x for x in groups if x.is_ported or not proposing.isdisjoint(x.kinds))
            losses = {x: self._loss(x, cost) for x in akin if cost in fits[x] or self._may_share(x, cost)}
            yield cost, {group: loss for group, loss in losses.items() if loss < group.loss}

    def _choose(self) -> None:
        offers = [offer for context in self._contexts.values() for offer in self._offers([*context.values()])]

        def gain(at: int) -> float:
            return sum(len(x.users) * max(x.loss - loss, 0) for x, loss in offers[at][1].items())

        # An offer's gain can only fall as others are taken, so only the best needs to be worked out again.
        waiting = sorted((-gain(at), at) for at in range(len(offers)))
        while waiting and (room := self.limit - len(set(self._lists().values()))) > 0:
            while waiting and room:
                _, at = heapq.heappop(waiting)
                if (now := gain(at)) < _LEAST_GAIN:
                    continue
                if waiting and now < -waiting[0][0]:
                    heapq.heappush(waiting, (-now, at))
                    continue
                room -= 1
                for group, loss in offers[at][1].items():
                    if loss < group.loss:
                        group.loss = loss
                        self._chosen |= dict.fromkeys(group.users, (group.position, offers[at][0]))

    def _join_kin(self, groups: Iterable[_Group]) -> None:
        """An opcode that could go either way, as one without ports may, stays with its mnemonic."""
        families = defaultdict(list)
        for group in groups:
            for user in group.users:
                families[parts_of(user.opcode)[0], user.loads].append((user, group))
        for family in families.values():
            choices = Counter(self._chosen.get(user) for user, _ in family)
            for user, group in family:
                for choice, _ in choices.most_common():
                    if choice == self._chosen.get(user):
                        break
                    cost = choice[1] if choice else group.start
                    is_near = self._may_share(group, cost) if choice else user.slots
                    if is_near and self._loss(group, cost) <= group.loss + _NOISE * len(user.forms):
                        self._chosen.pop(user, None)
                        self._chosen |= {user: choice} if choice and cost != group.start else {}
                        break

    def _lists(self) -> dict[str, Entries]:
        lists = {opcode: self._settled(entries) for opcode, entries in self._starts.items()}
        lists |= {user.opcode: self._with(user, *choice) for user, choice in self._chosen.items()}
        lists |= {opcode: lists[leader] for opcode, leader in self._followers.items()}
        default = self._writes.default
        return {opcode: x for opcode, x in sorted(lists.items()) if x != self._settled(default(opcode))}
