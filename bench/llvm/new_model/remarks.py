"""Says of each written value whether it was measured or inherited."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from opbench.bench.llvm.new_model.classes import Classes
from opbench.bench.llvm.new_model.costs import Costs
from opbench.bench.llvm.new_model.observations import Observation
from opbench.bench.llvm.new_model.users import User, slots_of
from opbench.bench.llvm.new_model.writes import Entries, Entry, Own, Shared
from opbench.bench.llvm.schedule import Cost
from opbench.results.analysis.predictions import PLACEHOLDER_LATENCY
from opbench.results.records.text import counted
from opbench.targets.llvm.backends import mnemonic_of

_EXAMPLES = 8


class _Witness(NamedTuple):
    seen: Observation
    total: Cost
    """All that the model gives the form."""
    has_old_pipes: bool


class Remarks:
    def __init__(
        self, users: Sequence[User], lists: Mapping[str, Entries], classes: Classes, costs: Costs
    ) -> None:
        self._costs, self._cost, self._is_voted = costs, classes.cost, classes.is_voted
        self._namesakes = classes.namesakes
        self._witnesses: dict[Entry, list[_Witness]] = defaultdict(list)
        self._mnemonics: dict[str, set[str]] = defaultdict(set)
        for user in users:
            slots = slots_of(lists.get(user.opcode, user.entries), user.holds)
            total = classes.total(slots)
            total = total._replace(latency=total.latency + user.delay)
            old = [leaf for slot in user.slots for leaf in slot if isinstance(leaf, Shared)]
            olds = (*(classes.inherited(leaf.write) for leaf in old), *filter(None, [user.prior]))
            has_old_pipes = dict(total.uses).keys() <= {x.resource for cost in olds for x in cost.uses}
            witnesses = [
                _Witness(x, total, has_old_pipes) for x in user.seen.elements() if x != Observation()
            ]
            for leaf in {classes.settled(leaf) for slot in slots for leaf in slot}:
                self._witnesses[leaf] += witnesses
            self._mnemonics[user.opcode].update(mnemonic_of(form.form) for form in user.forms)

    def on(self, *leaves: Shared | Own) -> str:
        """Of one write, or of a class and its twin with a load."""
        witnesses = [one for leaf in leaves for one in self._witnesses[leaf]]
        if not witnesses:
            return "From forms that have an override." if self._is_voted(leaves[0]) else "Inherited."
        if self._cost(leaves[0]).latency == PLACEHOLDER_LATENCY and isinstance(leaves[0], Shared):
            return "Inherited: it stands for all that is not modelled."
        own = next(filter(None, map(self._witnesses.get, leaves))) or []
        states = {
            "latency": self._latency(own),
            "throughput": self._rate(own),
            "pipes": "pipes as for a like class" if leaves[0] in self._namesakes else self._pipes(own),
            "uops": "" if any(x.uops == total.uops for x, total, _ in own) else None,
        }
        if not (self._cost(leaves[0]).uses or self._cost(leaves[0]).uops):
            slowest = [one for one in own if one.total.latency == self._cost(leaves[0]).latency]
            if not slowest:
                return "Inherited."
            states = {"latency": self._latency(slowest)}
        inherited = [name for name, state in states.items() if state is None]
        notes = [state for state in states.values() if state]
        if notes and notes[0].startswith("latency ("):
            inherited.insert(0, notes.pop(0))
        if full := self._in_full_scheduler(own):
            notes.append(f"latency {full} in a full scheduler")
        if inherited:
            notes.insert(0, f"{_joined(inherited)} inherited")
        differing = sum(map(self._differs, witnesses))
        rest = f" ({differing:,} not exactly)" * (0 < differing < len(witnesses))
        return "; ".join([f"Measured on {counted(len(witnesses), 'form')}{rest}", *notes]) + "."

    def _differs(self, witness: _Witness) -> bool:
        seen, total, _ = witness
        return max(self._costs.latency_loss(seen, total.latency), self._costs.rate_loss(seen, total)) >= 1

    def _latency(self, witnesses: Sequence[_Witness]) -> str | None:
        """Empty if it is measured, and None if inherited. Otherwise what must be said of it."""
        known = [(x.latency, total.latency) for x, total, _ in witnesses if x.latency]
        if any(wanted.best == cycles for wanted, cycles in known):
            return ""
        if any(wanted.high == cycles for wanted, cycles in known):
            return "latency is an upper bound"
        if exact := [wanted.best for wanted, _ in known if wanted.best is not None]:
            return f"latency near the measured {median(exact):g}"
        return f"latency (at most {min(x.high for x, _ in known):g})" if known else None

    def _rate(self, witnesses: Sequence[_Witness]) -> str | None:
        known = [(x.rate, self._costs.rate_loss(x, total)) for x, total, _ in witnesses if x.rate]
        if any(wanted.low == wanted.high and not loss for wanted, loss in known):
            return ""
        if exact := [wanted.high for wanted, _ in known if wanted.low == wanted.high]:
            return f"throughput near the measured {median(exact):.2f}"
        return f"throughput at most {median(x.high for x, _ in known):.2f}" if known else None

    def _pipes(self, witnesses: Sequence[_Witness]) -> str | None:
        if any(x.uses is not None and not self._costs.ports_loss(x, total) for x, total, _ in witnesses):
            return ""
        return None if any(one.has_old_pipes for one in witnesses) else "pipes guessed from the throughput"

    def _in_full_scheduler(self, witnesses: Sequence[_Witness]) -> int:
        slower = Counter(
            x.in_full_scheduler * (x.in_full_scheduler > total.latency) for x, total, _ in witnesses
        )
        return slower.most_common(1)[0][0]

    def mnemonics(self, opcodes: Iterable[str]) -> str:
        names = sorted({name for opcode in opcodes for name in self._mnemonics[opcode]})
        names = [name for name in names if name[1:] not in names]  # vaddps goes without saying beside addps.
        if len(names) <= _EXAMPLES:
            return ", ".join(names)
        some = (names[at * len(names) // _EXAMPLES] for at in range(_EXAMPLES))
        return f"{', '.join(some)} and {len(names) - _EXAMPLES} more"


def _joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
