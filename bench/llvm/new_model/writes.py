"""Each opcode's list of writes and reads, as trees that start out as the parent's."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from opbench.bench.llvm.schedule import Cost, Schedule
from opbench.targets.errors import InputError

_IN_ORDER_FIELDS = ("BeginGroup", "EndGroup", "SingleIssue", "RetireOOO", "AcquireAtCycles")


@dataclass(frozen=True, slots=True)
class Shared:
    """A cost that all its users vote on."""

    write: str
    owner: str = ""
    """The InstRW or class through which they have it. Empty for a class, and for what a ReadAdvance names."""


@dataclass(frozen=True, slots=True)
class Own:
    """A SchedWriteRes. All that cost the same are one."""

    cost: Cost
    origin: str = field(default="", compare=False)
    """The parent's write, if it is that."""


@dataclass(frozen=True, slots=True)
class Variant:
    branches: tuple[tuple[str, tuple["Entry", ...]], ...]
    """Each with its predicate."""
    is_variadic: bool
    is_read: bool
    origin: str = field(compare=False)


@dataclass(frozen=True, slots=True)
class Chain:
    """A WriteSequence."""

    parts: tuple["Entry", ...]
    origin: str


@dataclass(frozen=True, slots=True)
class Named:
    """One of the back end's classes that stands for other writes."""

    name: str
    meaning: "Entry"


@dataclass(frozen=True, slots=True)
class Read:
    name: str


Entry = Shared | Own | Variant | Chain | Named | Read
Entries = tuple[Entry, ...]
Decider = Callable[[str], bool | None]


def is_write(entry: Entry) -> bool:
    if isinstance(entry, Named):
        return is_write(entry.meaning)
    return not (isinstance(entry, Read) or (isinstance(entry, Variant) and entry.is_read))


def _taken(variant: Variant, holds: Decider) -> int:
    last = len(variant.branches) - 1
    return next((at for at, (predicate, _) in enumerate(variant.branches) if holds(predicate)), last)


def leaves(entry: Entry, holds: Decider) -> tuple[Shared | Own, ...]:
    """Those whose costs add up to its own, for one instruction."""
    match entry:
        case Shared() | Own():
            return (entry,)
        case Named():
            return leaves(entry.meaning, holds)
        case Variant() | Chain():
            parts = entry.parts if isinstance(entry, Chain) else entry.branches[_taken(entry, holds)][1]
            return tuple(leaf for part in parts for leaf in leaves(part, holds))
    return ()


def with_write(entry: Entry, holds: Decider, write: Entry) -> Entry:
    """With `write` for what one instruction has of it. A variant keeps its other branches."""
    if isinstance(entry, Named) and isinstance(entry.meaning, Variant):
        entry = entry.meaning
    if not isinstance(entry, Variant) or entry.is_variadic:
        return write
    at = _taken(entry, holds)
    predicate, selected = entry.branches[at]
    branch = predicate, (with_write(selected[0], holds, write) if len(selected) == 1 else write,)
    return replace(entry, branches=(*entry.branches[:at], branch, *entry.branches[at + 1 :]))


def mapped(entry: Entry, change: Callable[[Entry], Entry]) -> Entry:
    """With each of its leaves changed. A class stays, and a variant goes if its branches agree."""
    if isinstance(entry, Chain):
        return replace(entry, parts=tuple(mapped(part, change) for part in entry.parts))
    if isinstance(entry, Variant):
        branches = tuple((test, tuple(mapped(x, change) for x in some)) for test, some in entry.branches)
        first = branches[0][1]
        is_moot = len(first) == 1 and all(some == first for _, some in branches)
        return first[0] if is_moot else replace(entry, branches=branches)
    return change(entry)


def within(entries: Iterable[Entry]) -> Iterator[Entry]:
    """These and all that they hold, on any branch."""
    for entry in entries:
        yield entry
        if isinstance(entry, Named):
            yield from within([entry.meaning])
        elif isinstance(entry, Chain):
            yield from within(entry.parts)
        elif isinstance(entry, Variant):
            yield from within(one for _, selected in entry.branches for one in selected)


class Writes:
    def __init__(self, parent: Schedule) -> None:
        self._parent, self._records = parent, parent.records
        self.local = {name for name, _ in parent.own("SchedReadWrite")}
        """The writes and reads that the parent defines for itself."""
        stated = [(x["WriteType"], x) for _, x in parent.own("WriteRes")]
        for _, record in (*stated, *parent.own("SchedReadWrite")):
            if used := next(filter(record.get, _IN_ORDER_FIELDS), None):
                raise InputError(
                    f"{parent.model} is of an in-order core: it uses {used}, which no run measures. "
                    "Start from an out-of-order core's with --llvm-cpu"
                )
        self._stated = {name for name, _ in stated}
        self._entries: dict[tuple[str, str], Entry] = {}
        names = sorted(self._stated | parent.aliases.keys(), key=lambda x: (self._records.place(x), x))
        self.classes = {name: self.entry(name) for name in names}
        """All that the model must define, in the order of the back end's file."""

    def entry(self, name: str, owner: str = "") -> Entry:
        owner = owner if name in self.local and name not in self._parent.forwarded else ""
        if (name, owner) not in self._entries:
            self._entries[name, owner] = self._entry(name, owner)
        return self._entries[name, owner]

    def _entry(self, name: str, owner: str) -> Entry:
        record, is_write = self._records[name], self._parent.is_write(name)
        if name in self._parent.aliases:
            meaning = self.entry(self._parent.aliases[name][1], name)
            return Shared(name) if isinstance(meaning, Shared) and meaning.owner else Named(name, meaning)
        if "Variants" in record:
            choices = map(self._records.__getitem__, record["Variants"])
            branches = ((x["Predicate"], self._all(x["Selected"], owner or name)) for x in choices)
            variant = Variant(tuple(branches), bool(record["Variadic"]), not is_write, name)
            return variant if name in self.local else Named(name, variant)
        if "Writes" in record and name not in self._stated:
            chain = Chain(self._all(record["Writes"] * record["Repeat"], owner or name), name)
            return chain if name in self.local else Named(name, chain)
        return Shared(name, owner) if is_write else Read(name)

    def _all(self, names: Iterable[str], owner: str = "") -> Entries:
        return tuple(self.entry(name, owner) for name in names)

    def default(self, opcode: str) -> Entries:
        return self._all(self._records[opcode]["SchedRW"] or ())

    def inherited(self, opcode: str) -> Entries:
        entries = self._all(self._parent.list_of(opcode), self._parent.overrides.get(opcode, ""))
        # A variant that falls back on a class is meant to fall back on the opcode's own.
        match entries, self.default(opcode):
            case (Variant(branches=(*idioms, (test, (Shared(owner=""),)))) as variant,), (Shared() as own,):
                if not any(map(self.is_forwarded, within([variant, own]))):
                    return (replace(variant, branches=(*idioms, (test, (own,)))),)
        return entries

    def is_only_costs(self, opcode: str) -> bool:
        """Whether its InstRW says nothing that its own classes could not, with other costs."""
        own, theirs = self.default(opcode), self.inherited(opcode)
        lists = self._records[opcode]["SchedRW"] or [], self._parent.list_of(opcode)
        has_own_reads, has_their_reads = (any(self._parent.advances(names)) for names in lists)
        return (
            has_own_reads >= has_their_reads
            and 0 < sum(map(is_write, own)) == sum(map(is_write, theirs))
            and not any(isinstance(x, Variant) or self.is_forwarded(x) for x in within([*own, *theirs]))
            and not any(isinstance(x, Read) and x.name in self.local for x in theirs)
        )

    def is_forwarded(self, entry: Entry) -> bool:
        match entry:
            case Shared(write=name) | Named(name=name) | Chain(origin=name) | Variant(origin=name):
                return name in self._parent.forwarded
        return False
