"""Keeps of each learnt syntax only what the assembler turns back into its opcode.

A disassembler accepts more than an assembler does, and an assembler may prefer another opcode for
some values.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opbench.targets.llvm.maintain.bank import Bank
from opbench.targets.llvm.maintain.llvm import Assembled, Llvm, Setup
from opbench.targets.llvm.maintain.syntax import Choice, Slot, Syntax

Candidate = tuple[str, Syntax]
"""An opcode, and one of its forms."""
Trial = tuple[int, int, Choice]
"""A candidate, one of its slots, and a value for that."""

_MOST_TRIED_VALUES = 8192


class Verifier:
    def __init__(self, llvm: Llvm, bank: Bank, setup: Setup, encodes: bool) -> None:
        self._llvm = llvm
        self._bank = bank
        self._setup = setup
        self._encodes = encodes

    def verified(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        working = self._working(candidates)
        edges = [
            (number, place, value)
            for number, (_, syntax) in enumerate(working)
            for place, slot in enumerate(syntax.slots)
            for value in self._edges(slot)
        ]
        failed = self._failures(working, edges)
        # A special register fails alone. Any other failure may be one of many.
        doubtful = {(n, p) for n, p, value in failed if isinstance(value, int) or not self._is_special(value)}
        every = [
            (number, place, value)
            for number, place in sorted(doubtful)
            if len(values := working[number][1].slots[place].values) <= _MOST_TRIED_VALUES
            for value in values
        ]
        refused: dict[tuple[int, int], set[Choice]] = {}
        for number, place, value in failed + self._failures(working, every):
            refused.setdefault((number, place), set()).add(value)
        kept = []
        for number, (opcode, syntax) in enumerate(working):
            slots = tuple(_without(slot, refused.get((number, p))) for p, slot in enumerate(syntax.slots))
            if all(slot.values for slot in slots):
                kept.append((opcode, replace(syntax, slots=slots)))
        return kept

    def _working(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Each with the first of a few choices of values that assembles."""
        found: dict[int, Candidate] = {}
        tries = {number: self._starts(syntax) for number, (_, syntax) in enumerate(candidates)}
        while batch := [(n, s) for n, rest in tries.items() if n not in found and (s := next(rest, None))]:
            results = self._llvm.assemble(self._setup, [s.spell(self._pick(s)) for _, s in batch])
            for (number, syntax), result in zip(batch, results, strict=True):
                if result and _is_of(opcode := candidates[number][0], result):
                    found[number] = (opcode, self._with_true_word(syntax, result))
        return [found[number] for number in sorted(found)]

    def _with_true_word(self, syntax: Syntax, result: Assembled) -> Syntax:
        """The disassembler ignores some bits that the assembler sets."""
        if not self._encodes or not result.code:
            return syntax
        difference = int.from_bytes(result.code, "little") - syntax.encode(self._pick(syntax))
        return replace(syntax, word=syntax.word + difference)

    def _starts(self, syntax: Syntax) -> Iterator[Syntax]:
        def with_immediates_at(share: float) -> Syntax:
            slots = [replace(s, default=s.values[int(share * (len(s.values) - 1))]) for s in syntax.slots]
            return replace(syntax, slots=tuple(slots))

        yield with_immediates_at(0.57)
        yield with_immediates_at(0.2)
        yield with_immediates_at(1)
        yield with_immediates_at(0)
        # Thumb has shorter opcodes for its first eight registers.
        middling = with_immediates_at(0.57)
        slots = [
            s.keeping(s.values[8:]) if s.is_register and len(s.values) > 12 else s for s in middling.slots
        ]
        yield replace(syntax, slots=tuple(slots))

    def _is_special(self, register: str) -> bool:
        return self._bank.order(register)[0]

    def _edges(self, slot: Slot) -> list[Choice]:
        values = slot.values
        if slot.is_register:
            return [
                values[len(values) // 2],
                *(v for v in values if self._is_special(str(v)) or v is values[-1]),
            ]
        if len(values) <= 8:
            return list(values)
        near_zero = values.index(0) if 0 in values else len(values) // 2
        return list(
            dict.fromkeys([*values[:2], *values[max(0, near_zero - 1) : near_zero + 2], *values[-2:]])
        )

    def _pick(self, syntax: Syntax, forced: tuple[int, Choice] | None = None) -> list[Choice]:
        """A value for each slot, with no two registers that overlap if that can be helped."""
        values = {place: slot.values[0] for place, slot in enumerate(syntax.slots) if len(slot.values) == 1}
        values |= dict([forced] if forced else [])
        taken = {unit for v in values.values() if isinstance(v, str) for unit in self._bank.rows[v].units}
        for place, slot in sorted(enumerate(syntax.slots), key=lambda item: len(item[1].values)):
            if place in values:
                continue
            if slot.is_register:
                free = (v for v in slot.values if taken.isdisjoint(self._bank.rows[str(v)].units))
                values[place] = next(free, slot.values[0])
                taken.update(self._bank.rows[str(values[place])].units)
            else:
                values[place] = slot.values[0] if slot.default is None else slot.default
        return [values[place] for place in range(len(syntax.slots))]

    def _failures(self, candidates: Sequence[Candidate], trials: Sequence[Trial]) -> list[Trial]:
        picks = [(*candidates[n], self._pick(candidates[n][1], (place, value))) for n, place, value in trials]
        results = self._llvm.assemble(self._setup, [syntax.spell(values) for _, syntax, values in picks])
        return [
            trial
            for trial, (opcode, syntax, values), result in zip(trials, picks, results, strict=True)
            if not result
            or not _is_of(opcode, result)
            or (self._encodes and int.from_bytes(result.code or b"", "little") != syntax.encode(values))
        ]


def _is_of(opcode: str, result: Assembled) -> bool:
    # PowerPC has many opcodes twice, with one encoding: SUBF8 is SUBF with 64-bit operands.
    return result.opcode in (opcode, re.sub(r"(_rec)?$", r"8\g<0>", opcode, count=1))


def _without(slot: Slot, refused: set[Choice] | None) -> Slot:
    if not refused:
        return slot
    values = slot.values
    if isinstance(values, range) and len(values) > _MOST_TRIED_VALUES:
        # Too many to try each: keep the side of the working value on which nothing failed.
        assert isinstance(slot.default, int)
        numbers = [value for value in refused if isinstance(value, int)]
        low = max((n + values.step for n in numbers if n < slot.default), default=values.start)
        high = min((n for n in numbers if n > slot.default), default=values.stop)
        return slot.keeping(range(low, high, values.step))
    return slot.keeping([value for value in values if value not in refused])
