"""The measured opcodes, each with the list that it starts from and what its forms show."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cache
from re import search

from opbench.bench.llvm.new_model.observations import Observation, observe
from opbench.bench.llvm.new_model.pipes import Pipes
from opbench.bench.llvm.new_model.writes import Decider, Entries, Own, Read, Shared, Writes, is_write, leaves
from opbench.bench.llvm.schedule import Cost, in_sequence, side_by_side
from opbench.bench.llvm.source_model import Placed, SourceModel
from opbench.results.records.run import FormResult
from opbench.targets.llvm.backends import mnemonic_of

Slots = tuple[tuple[Shared | Own, ...], ...]


@dataclass(eq=False, kw_only=True)
class User:
    """The forms of one opcode that take the same branches of its variants."""

    opcode: str
    entries: Entries
    holds: Decider
    slots: Slots
    """The leaves of each write."""
    load: int
    """The cycles by which its registers are read later than its address."""
    delay: int
    """Those of a negative ReadAdvance, which count into its latency."""
    loads: bool
    has_side_effects: bool
    prior: Cost | None
    """What the parent's InstRW gave it, where it now starts from its class."""
    forms: list[FormResult] = field(default_factory=list)
    seen: Counter[Observation] = field(default_factory=Counter)


def slots_of(entries: Entries, holds: Decider) -> Slots:
    return tuple(leaves(entry, holds) for entry in entries if is_write(entry))


def find_users(
    parent: SourceModel,
    writes: Writes,
    pipes: Pipes,
    advances: Mapping[str, int],
    forms: Sequence[FormResult],
    placed: Mapping[str, Placed],
    refuted: Collection[str],
    is_paired: Callable[[FormResult], bool],
) -> list[User]:
    """`refuted` are the parent's idioms that are none here, and so lose their variants."""
    users: dict[tuple[str, Slots], User] = {}
    has_slots = _has_sound_slots(forms)
    plain = {placed[form.form].opcode for form in forms if " " not in mnemonic_of(form.form)}
    for form in forms:
        one = placed[form.form]
        # `lock not` is `not` to LLVM, and must not slow that down.
        if one.opcode in plain and " " in mnemonic_of(form.form):
            continue
        opcode, holds = parent.tables.opcodes[one.opcode], cache(parent.decider(one.instruction))
        is_reset = one.opcode not in parent.schedule.overrides or writes.is_only_costs(one.opcode)
        is_reset |= one.opcode in refuted and bool(writes.default(one.opcode))
        entries = writes.default(one.opcode) if is_reset else writes.inherited(one.opcode)
        slots = slots_of(entries, holds)
        if (one.opcode, slots) not in users:
            cycles = [advances.get(x.name, 0) for x in entries if isinstance(x, Read)]
            has_prior = is_reset and one.opcode in parent.schedule.overrides
            users[one.opcode, slots] = User(
                opcode=one.opcode,
                entries=entries,
                holds=holds,
                slots=slots,
                load=max([0, *cycles]) if opcode.loads else 0,
                delay=-min([0, *cycles]),
                loads=opcode.loads,
                has_side_effects=opcode.side_effects,
                prior=_inherited_cost(parent, pipes, one) if has_prior else None,
            )
        user = users[one.opcode, slots]
        uops = form.uops if form.uops is not None else form.issue_slots if has_slots else None
        user.forms.append(form)
        user.seen[observe(form, opcode, user.load, pipes.uses_of(form), uops, is_paired)] += 1
    return list(users.values())


def _has_sound_slots(forms: Sequence[FormResult]) -> bool:
    """On every core, most instructions of one µop take one slot. A search that says otherwise miscounted."""
    slots = [x.issue_slots for x in forms if x.issue_slots and sum(use.count for use in x.ports or ()) == 1]
    return 4 * slots.count(1) >= 3 * len(slots) > 0


def _inherited_cost(parent: SourceModel, pipes: Pipes, placed: Placed) -> Cost | None:
    known = parent.schedule.definitions
    if not all(leaf in known for slot in placed.slots for leaf in slot.leaves):
        return None
    cost = side_by_side([in_sequence([known[leaf].cost for leaf in slot.leaves]) for slot in placed.slots])
    return cost._replace(uses=pipes.translated(cost.uses))


def followers(parent: SourceModel, writes: Writes, measured: Collection[str]) -> Iterator[tuple[str, str]]:
    """Opcodes that were not measured, each with its measured twin, as ADDSSrr has ADDSSrr_Int."""
    schedule, opcodes = parent.schedule, parent.tables.opcodes
    absent = [
        x for x in parent.checkout.backend.unstated_features if not any(search(x, one) for one in measured)
    ]

    def kind(opcode: str) -> tuple[object, ...]:
        record = schedule.records[opcode]
        return tuple(record["SchedRW"] or ()), opcodes[opcode].loads, opcodes[opcode].stores

    by_text, by_override = defaultdict(list), defaultdict(list)
    for opcode in measured:
        by_text[kind(opcode), schedule.records[opcode]["AsmString"]].append(opcode)
        by_override[kind(opcode), schedule.overrides.get(opcode)].append(opcode)
    for opcode in schedule.opcodes:
        if opcode in measured or opcode not in opcodes or any(search(x, opcode) for x in absent):
            continue
        record = schedule.records[opcode]
        alike = by_text[kind(opcode), record["AsmString"]] if record["AsmString"] else []
        if opcode in schedule.overrides and not writes.is_only_costs(opcode):
            alike = [x for x in alike if schedule.overrides.get(x) == schedule.overrides[opcode]]
        kin = [x for x in alike if x.startswith(f"{opcode}_") or opcode.startswith(f"{x}_")]
        if not kin and record["isCodeGenOnly"]:
            kin = alike
        if not kin and opcode in schedule.overrides and writes.is_only_costs(opcode):
            kin = by_override[kind(opcode), schedule.overrides[opcode]]
        if kin:
            yield opcode, max(kin, key=lambda x: SequenceMatcher(None, x, opcode).ratio())
