"""Gives each class the value that most of its users measure."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple, TypeVar

from opbench.bench.llvm.names import common_start
from opbench.bench.llvm.new_model.costs import Costs
from opbench.bench.llvm.new_model.observations import Observation
from opbench.bench.llvm.new_model.pipes import Pipes
from opbench.bench.llvm.new_model.users import Slots, User
from opbench.bench.llvm.new_model.writes import Entry, Own, Shared, Writes
from opbench.bench.llvm.resources import Use, Uses, merged
from opbench.bench.llvm.schedule import Cost, in_sequence, side_by_side
from opbench.bench.llvm.source_model import SourceModel
from opbench.results.analysis.predictions import PLACEHOLDER_LATENCY
from opbench.targets.llvm.backends import Job

T = TypeVar("T")

_PROPOSALS_TRIED = 6
_LEAST_SHARED_LETTERS = len("WriteIMul")
_USUAL_DOUBLINGS = 1.5
"""By which a latency and a throughput together may change from one core to the next."""
_OTHER_PIPES, _KNOWN_EXCEPTION = 0.2, 0.5
_FIGURES = "latency", "uses"
_TIE_BREAK = 0.001
_LEAST_FOR_PAIR = 0.15
"""The share of its forms that keeps a class with a load in step with its twin. The others get overrides."""
_Vote = tuple[User, Observation, float]


class Load(NamedTuple):
    """What a class with a folded load has beyond its twin without."""

    latency: int
    uses: Uses
    is_vector: bool


class Classes:
    def __init__(
        self,
        parent: SourceModel,
        writes: Writes,
        pipes: Pipes,
        costs: Costs,
        advances: Mapping[str, int],
        users: Sequence[User],
    ) -> None:
        self._parent, self._pipes, self._costs = parent.schedule, pipes, costs
        self._decided: dict[Shared, Cost] = {}
        self._users: dict[Shared, list[User]] = defaultdict(list)
        for user in users:
            for leaf in dict.fromkeys(leaf for slot in user.slots for leaf in slot):
                if isinstance(leaf, Shared):
                    self._users[leaf].append(user)
        jobs = {name: job for job, name in parent.checkout.backend.jobs.items()}
        self._jobs = {jobs[x.form]: (user, x) for user in users for x in user.forms if x.form in jobs}
        self.folded: dict[str, str] = {
            name: twin for name in writes.classes if (twin := self._parent.records[name].get("Folded"))
        }
        """For a class, the one with a load."""
        self.namesakes: set[Shared | Own] = set()
        """The classes with no ports that have the resources of a like one."""
        self.loads: dict[str, Load] = {}
        """By the class without."""
        # A class that several writes make up is voted on once the others are known.
        order = sorted(self._users, key=lambda x: min(sum(map(len, one.slots)) for one in self._users[x]))
        twins = {Shared(twin): name for name, twin in self.folded.items()}
        for leaf in order:
            if leaf not in twins:
                self._vote(leaf, self.cost(leaf))
        self._follow_namesakes([leaf for leaf in order if leaf not in twins and not leaf.owner])
        for leaf, name in twins.items():
            self._fold(name, leaf, advances)
        for leaf in order:
            if any(sum(map(len, user.slots)) > 1 for user in self._users[leaf]) and leaf not in twins:
                self._vote(leaf, self.cost(leaf))

    def is_supported(self, leaf: Shared) -> bool:
        return leaf in self._decided or leaf.write in self._parent.definitions

    def is_voted(self, leaf: Shared | Own) -> bool:
        """Whether forms have changed it."""
        return (
            isinstance(leaf, Shared) and leaf in self._users and self.cost(leaf) != self.inherited(leaf.write)
        )

    def cost(self, leaf: Shared | Own) -> Cost:
        if isinstance(leaf, Own):
            return leaf.cost
        return self._decided.get(leaf) or self.inherited(leaf.write)

    def settled(self, entry: Entry) -> Entry:
        """A write that only the parent had becomes its cost."""
        return Own(self.cost(entry), entry.write) if isinstance(entry, Shared) and entry.owner else entry

    def inherited(self, write: str) -> Cost:
        """One that the parent does not support starts as its namesake, as WriteFAddZ from WriteFAddY."""
        known = self._parent.definitions
        if write not in known:
            write = max(known, key=lambda x: (len(common_start([x, write])), x[-2:] == write[-2:], len(x)))
        return known[write].cost._replace(
            uses=self._costs.ordered(self._pipes.translated(known[write].cost.uses))
        )

    def total(self, slots: Slots) -> Cost:
        return side_by_side([in_sequence([self.cost(leaf) for leaf in slot]) for slot in slots if slot])

    def uses_for(self, job: Job) -> Uses:
        """Those of its plainest form."""
        if job not in self._jobs:
            return ()
        user = self._jobs[job][0]
        return self._costs.fitted_uses(user.seen.most_common(1)[0][0], self.total(user.slots).uses, (), ())

    def fallback(self, user: User) -> Uses:
        """For a form that executes, and whose class and ports give it no resource."""
        is_integer = Job.ADD in self._jobs and self._jobs[Job.ADD][1].extension == user.forms[0].extension
        jobs = (Job.ADD, Job.VECTOR_ADD) if is_integer else (Job.VECTOR_ADD, Job.ADD)
        costs = (self.inherited(write) for write in self._parent.definitions)
        return next(filter(None, map(self.uses_for, jobs)), None) or next(
            (x.uses for x in costs if x.uses), ()
        )

    def _follow_namesakes(self, classes: Sequence[Shared]) -> None:
        """One with no ports takes the pipes of its like, as WriteIMul64 takes those of WriteIMul64Reg."""
        known = self._parent.definitions
        pipes = {x: dict(known[x.write].cost.uses).keys() for x in classes if x.write in known}
        ported = [x for x in pipes if any(seen.uses for user in self._users[x] for seen in user.seen)]
        for leaf in (x for x in pipes if x not in ported and len(pipes[x]) == 1):
            alike = {x: len(common_start([x.write, leaf.write])) for x in ported if pipes[x] == pipes[leaf]}
            best = max(alike, key=alike.__getitem__, default=None)
            if best and alike[best] >= _LEAST_SHARED_LETTERS:
                old = self.inherited(leaf.write)
                theirs = (x.resource for x in self.cost(best).uses if x.resource not in self._pipes.limits)
                self._vote(leaf, old._replace(uses=tuple(Use(x, old.uses[0].cycles) for x in theirs)))
                self.namesakes.add(leaf)

    def _fold(self, name: str, twin: Shared, advances: Mapping[str, int]) -> None:
        """Unless its users measure otherwise, a class with a load is the one without, after a plain load."""
        plain, known = Shared(name), self._parent.definitions
        if not self.is_supported(plain) and twin not in self._users:
            return
        old, old_twin = self.inherited(name), self.inherited(twin.write)
        read = self._parent.records[name].get("ReadAfterFold", "")
        cycles = old_twin.latency - old.latency
        # A back end may give a vector class an integer's read, and a model knows better.
        reads = sorted(advances, key=lambda x: x != read)
        read = next((x for x in reads if self._parent.advances([x]) == [cycles] and cycles > 0), read)
        is_vector = advances.get(read, 0) > min(filter((0).__lt__, advances.values()), default=0)
        uses = self.uses_for(Job.VECTOR_LOAD if is_vector else Job.LOAD)
        if name in known and twin.write in known and not (uses and self._pipes.is_measured):
            uses = self._pipes.translated(merged(known[twin.write].cost.uses, known[name].cost.uses))
        load = self.loads[name] = Load(advances.get(read, cycles), self._costs.ordered(uses), is_vector)
        cost = self.cost(plain)
        uops = max(cost.uops + old_twin.uops - old.uops, 1)
        derived = Cost(cost.latency + load.latency, self._costs.ordered(load.uses + cost.uses), uops)
        self._decided[twin] = derived
        if twin in self._users:
            self._vote(twin, derived, is_folded=True)

    def _vote(self, leaf: Shared, start: Cost, is_folded: bool = False) -> None:
        # The class of all that LLVM does not model must not take the figures of a few of them.
        if start.latency == PLACEHOLDER_LATENCY:
            return
        users = [user for user in self._users[leaf] if user.loads or not is_folded] or self._users[leaf]
        self._decided[leaf] = start
        votes = [
            (user, seen, n * self._weight(user, seen)) for user in users for seen, n in user.seen.items()
        ]
        if is_folded:
            suited = (
                n for user, seen, n, x in self._totals(votes) if not self._loss(_FIGURES, user, seen, x)
            )
            if sum(suited) >= _LEAST_FOR_PAIR * sum(n for _, _, n in votes):
                options = [start._replace(uops=x) for x in self._likeliest(leaf, votes, attrgetter("uops"))]
                self._keep_best(leaf, options, votes, partial(self._loss, ("uops",)))
                return
        # Each part is voted on alone, and then the whole: parts from different forms may suit none.
        for part in Cost._fields[::-1]:
            own = self._decided[leaf]
            options = [own._replace(**{part: x}) for x in self._likeliest(leaf, votes, attrgetter(part))]
            self._keep_best(leaf, options, votes, partial(self._loss, (part,)))
        wholes = self._likeliest(leaf, votes, lambda cost: cost)
        self._keep_best(leaf, wholes, votes, lambda *vote: bool(self._loss(_FIGURES, *vote)))

    def _weight(self, user: User, seen: Observation) -> float:
        """A class also stands for opcodes that nobody measures, so a form of quite another kind counts less.

        Locked updates outnumber the plain ones of their class, and gathers the plain loads.
        """
        old = self.total(user.slots)
        pairs = [
            (seen.latency, old.latency, 1),
            (seen.rate, self._costs.throughput(old.uses, old.uops), 0.01),
        ]
        doublings = sum(
            abs(math.log2((wanted.choice(value) + offset) / (value + offset)))
            for wanted, value, offset in pairs
            if wanted
        )
        is_elsewhere = seen.uses and old.uses and not self._costs.are_near(seen.uses, old.uses)
        weight = math.pow(0.5, max(doublings - _USUAL_DOUBLINGS, 0))
        return weight * (_OTHER_PIPES if is_elsewhere else 1) * (_KNOWN_EXCEPTION if user.prior else 1)

    def _loss(self, parts: Sequence[str], user: User, seen: Observation, total: Cost) -> float:
        """A vote counts the same however far off it is."""
        costs, losses = self._costs, []
        if "latency" in parts:
            losses.append(costs.latency_loss(seen, total.latency + user.delay))
        if "uses" in parts:
            losses += [costs.rate_loss(seen, total), costs.ports_loss(seen, total)]
        if "uops" in parts:
            losses.append(costs.uops_loss(seen, total.uops))
        return sum(min(loss, 1) + _TIE_BREAK * loss for loss in losses)

    def _likeliest(self, leaf: Shared, votes: Sequence[_Vote], part_of: Callable[[Cost], T]) -> list[T]:
        weights: dict[T, float] = defaultdict(float)
        for user, seen, weight, total in self._totals(votes):
            weights[part_of(self._proposal(leaf, user, seen, total))] += weight
        return sorted(weights, key=weights.__getitem__, reverse=True)[:_PROPOSALS_TRIED]

    def _proposal(self, leaf: Shared, user: User, seen: Observation, total: Cost) -> Cost:
        """What one form would have it cost, beside its other writes."""
        own, costs = self._decided[leaf], self._costs
        latency = self._latency(leaf, user, seen, own)
        # A write with no resources beside others, as the high half of a product is, only has a latency.
        if not own.uses and (total.uses or not own.uops):
            others = (x.write for slot in user.slots for x in slot if isinstance(x, Shared) and x != leaf)
            is_last = all(self.inherited(x).latency < self.inherited(leaf.write).latency for x in others)
            return own._replace(latency=latency if is_last else min(latency, own.latency))
        fallback = () if total.uses else self.fallback(user)
        uses = costs.fitted_uses(seen, own.uses, merged(total.uses, own.uses), fallback)
        return Cost(latency, uses, max(own.uops + costs.fitted_uops(seen, total.uops) - total.uops, 0))

    def _latency(self, leaf: Shared, user: User, seen: Observation, own: Cost) -> int:
        """A form shows its slowest output. Another's write only has to be no slower."""
        if seen.latency is None:
            return own.latency
        total = self.total(user.slots).latency
        ours = max(self.total((slot,)).latency for slot in user.slots if leaf in slot)
        wanted = int(seen.latency.choice(total + user.delay)) - user.delay
        return max(own.latency + wanted - ours, 0) if ours == total or ours > wanted else own.latency

    def _keep_best(
        self,
        leaf: Shared,
        costs: Sequence[Cost],
        votes: Sequence[_Vote],
        loss: Callable[[User, Observation, Cost], float],
    ) -> None:
        """In a tie it keeps what it has."""
        scores = {}
        for cost in dict.fromkeys([self._decided[leaf], *costs]):
            self._decided[leaf] = cost
            losses = (n * loss(user, seen, total) for user, seen, n, total in self._totals(votes))
            scores[cost] = round(sum(losses), 6)
        self._decided[leaf] = min(scores, key=scores.__getitem__)

    def _totals(self, votes: Sequence[_Vote]) -> Iterator[tuple[User, Observation, float, Cost]]:
        totals = {slots: self.total(slots) for slots in {user.slots for user, _, _ in votes}}
        return ((user, seen, count, totals[user.slots]) for user, seen, count in votes)
