"""Learns an opcode's syntax by showing the disassembler its fixed bits, and varying the others.

LLVM prints operands with C++ of each target's own, so its records do not say that a field is scaled
by 8 or that 14 is written `al`. Varying one field at a time shows all of that. Where a field changes
the shape of the text (`lsl #3` or `asr #3`), each shape becomes a form.
"""

import itertools
import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from opbench.targets.llvm.maintain.bank import Bank
from opbench.targets.llvm.maintain.llvm import Disassembler, Setup
from opbench.targets.llvm.maintain.records import Opcode
from opbench.targets.llvm.maintain.syntax import Choice, Hole, Slot, Syntax, joined

Bits = tuple[int, ...]
"""A field: for each of its bits, the mask of the places where that stands in the word."""

_MOST_LISTED_BITS = 13
_MOST_SHAPES = 20
_SEED_TRIES = 160
_TOKEN = re.compile(
    r"^\S+|(?P<number>-?\d+\.\d+(?:e[-+]\d+)?|-?0x[0-9a-f]+|-?\d+\b)"
    r"|[./][a-z0-9]+\b|\b(?:[lam]s[lr]|ror|rrx|[su]xt[bhwx]|mul|vl|vgx\d)\b|(?P<word>[A-Za-z_]\w*)|."
)


@lru_cache(maxsize=1 << 16)
def _split(text: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """A text's tokens, and its shape: the same with `0` for each number and `w` for each name."""
    found = list(_TOKEN.finditer(text))
    shape = tuple("0" if m.lastgroup == "number" else "w" if m.lastgroup else m[0] for m in found)
    return tuple(match[0] for match in found), shape


class Seen(NamedTuple):
    word: int
    operands: list[str]
    tokens: tuple[str, ...]
    shape: tuple[str, ...]


@dataclass(frozen=True)
class Option:
    """The values of one field that give one shape of text."""

    mask: int
    code: int
    """The code of a value that has this shape."""
    slot: Slot | None = None
    others: tuple[int, ...] = ()
    """Codes that, between them, change every place where the slot is written."""


def _integer(token: str) -> int | None:
    if re.fullmatch(r"-?(0x[0-9a-f]+|\d+)", token):
        return int(token, 16 if "x" in token else 10)
    return None


def _differing(rows: Sequence[Sequence[str]]) -> list[int]:
    return [place for place, column in enumerate(zip(*rows, strict=False)) if len(set(column)) > 1]


def _codes(bits: Bits) -> list[int]:
    codes = [0]
    for bit in bits:
        codes += [code | bit for code in codes]
    return codes


class Prober:
    def __init__(
        self, opcode: Opcode, bank: Bank, setup: Setup, disassembler: Disassembler, alias: str | None = None
    ) -> None:
        self._opcode = opcode
        self._bank = bank
        self._setup = setup
        self._disassembler = disassembler
        self._alias = alias
        self._random = random.Random(opcode.name)
        self._pack = packer(setup, opcode.size)

    def see(self, word: int) -> Seen | None:
        found = self._disassembler.disassemble(self._pack(word))
        if not found or found.opcode != self._opcode.name:
            return None
        seen = Seen(word, found.operands, *_split(found.text))
        return seen if self._alias in (None, seen.tokens[0]) else None

    def seeds(self, word: int, bits: Sequence[int]) -> list[Seen]:
        """Some valid instances, the most ordinary first."""
        found: list[Seen] = []
        for attempt in range(_SEED_TRIES):
            # Some opcodes need nearly all of their free bits to be 0, or to be 1.
            chance = 0.5 if attempt < _SEED_TRIES // 4 else (0.1, 0.5, 0.9, 0.3)[attempt % 4]
            if seen := self.see(word | sum(bit for bit in bits if self._random.random() < chance)):
                found.append(seen)
                if len(found) >= 16 or not bits:
                    break
        return sorted(found, key=self._oddness)

    def _oddness(self, seen: Seen) -> tuple[bool, int, int]:
        registers = [name for name in seen.operands if name in self._bank.rows]
        units = [frozenset(self._bank.rows[name].units) for name in registers]
        clashes = sum(bool(a & b) for a, b in itertools.combinations(units, 2))
        special = sum(self._bank.order(name)[0] for name in registers)
        renamed = "$" not in self._opcode.mnemonic and seen.tokens[0] != self._opcode.mnemonic
        wrapped_lists = sum(bool(re.search(r"31_[A-Z]+0", name)) for name in registers)
        return renamed, clashes + special + wrapped_lists, -len(seen.tokens)

    def fields(self, seeds: Sequence[Seen]) -> list[Bits]:
        """The free bits, grouped by the operand or the number in the text that they change."""
        groups: list[tuple[set[object], list[int]]] = []
        effects = {bit: self._effect(bit, seeds) for _, bit in self._opcode.free_bits}
        for name, bit in self._opcode.free_bits:
            effect = effects[bit]
            if effect is None:  # It cannot change alone, but may along with the rest of its field.
                siblings = [b for n, b in self._opcode.free_bits if n == name and effects[b]]
                nearest = min(siblings, key=lambda b: abs(b.bit_length() - bit.bit_length()), default=None)
                effect = None if name == "?" else effects[nearest] if nearest else {name}
            if not effect:
                continue
            meeting = [group for group in groups if group[0] & effect]
            groups = [group for group in groups if group not in meeting]
            members = [member for _, bits in meeting for member in bits]
            groups.append((effect.union(*(touched for touched, _ in meeting)), [*members, bit]))
        return [tuple(bits) for _, bits in groups]

    def _effect(self, bit: int, seeds: Sequence[Seen]) -> set[object] | None:
        effect: set[object] | None = None
        for seed in seeds:
            if (seen := self.see(seed.word ^ bit)) is None:
                continue
            effect = set(_differing([seed.operands, seen.operands]))
            if len(seen.operands) != len(seed.operands):
                effect.add("count")
            if seed is seeds[0] and seen.shape == seed.shape:
                effect |= {f"token {place}" for place in _differing([seed.tokens, seen.tokens])}
            if effect:
                break
        return effect

    def learn(self, seeds: Sequence[Seen], fields: Sequence[Bits]) -> list[Syntax]:
        choices = [self._options(bits, seeds, fields) for bits in fields]
        found = (self._combine(seeds[0], options) for options in itertools.product(*choices))
        return sorted((syntax for syntax in found if syntax), key=lambda s: (len(s.parts), len(str(s.parts))))

    def _options(self, bits: Bits, seeds: Sequence[Seen], fields: Sequence[Bits]) -> list[Option]:
        seed, mask = seeds[0], sum(bits)
        if len(bits) > 5 and (scaled := self._scaled(bits, seed)):
            return [scaled]
        if len(bits) <= _MOST_LISTED_BITS:
            codes = _codes(bits)
        else:
            codes = [seed.word & mask, bits[4] | bits[5], *bits, *((seed.word & mask) ^ bit for bit in bits)]
        shapes: dict[tuple[str, ...], list[Seen]] = {}
        for code in sorted(set(codes)):
            if seen := self.see(seed.word & ~mask | code):
                shapes.setdefault(seen.shape, []).append(seen)
        every = [seen for group in shapes.values() for seen in group]
        if len({len(seen.operands) for seen in every}) > 2:  # A list of any registers: settle on two.
            pairs = [seen for seen in every if len(seen.operands) == len(self._opcode.operands) + 1]
            return [Option(mask, min(pairs or every, key=self._oddness).word & mask)]
        groups = self._wanted(list(shapes.values()), seed)
        if len(codes) > 2 and self._register_operands(main := max(groups, key=len)):
            main = self._with_every_register(main, codes, mask, seeds, fields)
            groups = [main, *(g for g in groups if g[0].shape != main[0].shape and self._is_rival(g, main))]
        return [option for group in groups if (option := self._option(group, mask, seed))]

    def _is_rival(self, group: list[Seen], main: list[Seen]) -> bool:
        """Whether these values of a register's field are another form, not an odd way to write it."""
        stride = any(operand.type.startswith("GPR64pi") for operand in self._opcode.operands)
        changed = self._opcode.operands[min(self._register_operands(main)[0], len(self._opcode.operands) - 1)]
        if changed.address and re.fullmatch(r"X\d", changed.name):  # SystemZ's address without an index.
            return True
        return (stride and group[0].shape[-1] == "0") or (len(group) >= 8 and len(main) <= 16)

    def _wanted(self, groups: list[list[Seen]], seed: Seen) -> list[list[Seen]]:
        mnemonics = {group[0].tokens[0] for group in groups}
        if "$" not in self._opcode.mnemonic:  # The others are the printer's aliases.
            groups = [group for group in groups if group[0].tokens[0] == seed.tokens[0]]
        elif len(mnemonics) > 2 and re.search(r"\$\{v?p\}", self._opcode.mnemonic):  # Arm's conditions.
            plain = min(sorted(mnemonics), key=len)
            groups = [group for group in groups if group[0].tokens[0] == plain]
        # Where most values have names, the rest are reserved.
        named = [g for g in groups if len(g) > 2 and not self._register_operands(g) and self._has_names(g)]
        if named or len(groups) > _MOST_SHAPES:
            return [max(named or groups, key=len)]
        # Redundant encodings are written at more length: `#0, lsl #8`, or Arm's `#4, #2`.
        usual = max(groups, key=len)
        return [
            group
            for group in groups
            if len(usual) < 256
            or len(group[0].shape) <= len(usual[0].shape)
            or len(_differing([seen.tokens for seen in group])) == 1
        ]

    def _has_names(self, group: list[Seen]) -> bool:
        return any(group[0].shape[place] == "w" for place in _differing([seen.tokens for seen in group]))

    def _register_operands(self, group: list[Seen]) -> list[int]:
        changing = _differing([seen.operands for seen in group])
        return [place for place in changing if all(seen.operands[place] in self._bank.rows for seen in group)]

    def _with_every_register(
        self, main: list[Seen], codes: list[int], mask: int, seeds: Sequence[Seen], fields: Sequence[Bits]
    ) -> list[Seen]:
        """Adds the registers that only clashed with another operand, or made the printer use an alias."""
        model, operand = main[0], self._register_operands(main)[0]
        places = _differing([seen.tokens for seen in main])
        plain = all(s.tokens[p] == self._bank.rows[s.operands[operand]].name for s in main for p in places)
        known = {seen.word & mask for seen in main}
        others = [sum(bits) for bits in fields if sum(bits) != mask]
        words = [model.word]
        words += [model.word & ~other | seed.word & other for seed in seeds[1:4] for other in others]
        for code in sorted(set(codes) - known):
            for word in words:
                if not (seen := self.see(word & ~mask | code)) or len(seen.operands) != len(model.operands):
                    continue
                row = self._bank.rows.get(seen.operands[operand])
                if seen.shape == model.shape and row:
                    tokens = [seen.tokens[p] if p in places else t for p, t in enumerate(model.tokens)]
                elif plain and row and row.name in seen.tokens:
                    tokens = [row.name if p in places else t for p, t in enumerate(model.tokens)]
                else:
                    continue
                changing = _differing([s.operands for s in main])
                operands = [seen.operands[p] if p in changing else o for p, o in enumerate(model.operands)]
                main = [*main, Seen(model.word & ~mask | code, operands, tuple(tokens), model.shape)]
                break
        return main

    def _scaled(self, bits: Bits, seed: Seen) -> Option | None:
        """The option of a field that is a plain number times a step, found without trying every value."""
        mask = sum(bits)
        weights: dict[int, int] = {}
        flips = [self.see(seed.word ^ bit) for bit in bits]
        seen = [flip for flip in flips if flip and flip.shape == seed.shape]
        places = _differing([s.tokens for s in seen])
        if len(seen) < len(bits) or len(places) != 1 or self._register_operands(seen):
            return None
        start = _integer(seed.tokens[places[0]])
        for bit, flip in zip(bits, seen, strict=True):
            if start is None or (value := _integer(flip.tokens[places[0]])) is None:
                return None
            weights[bit] = start - value if seed.word & bit else value - start
        ordered = sorted(bits, key=lambda bit: abs(weights[bit]))
        step, top = weights[ordered[0]], weights[ordered[-1]]
        doubling = all(weights[bit] == step << place for place, bit in enumerate(ordered[:-1]))
        if step <= 0 or not doubling or abs(top) != step << len(bits) - 1:
            return None
        if start != sum(weights[bit] for bit in bits if seed.word & bit):
            return None
        values = range(top, -top, step) if top < 0 else range(0, 2 * top, step)
        operands = tuple(_differing([s.operands for s in seen]))
        slot = Slot(operands, values, False, bits=tuple(ordered), mask=mask)
        return Option(mask, seed.word & mask, slot, tuple(s.word & mask for s in seen))

    def _option(self, group: list[Seen], mask: int, seed: Seen) -> Option | None:
        places = _differing([seen.tokens for seen in group])
        if not places:
            return Option(mask, group[0].word & mask)
        registers = self._register_operands(group)
        operands = registers or _differing([seen.operands for seen in group])
        numbers = [_integer(seen.tokens[places[0]]) for seen in group]
        values: list[Choice]
        if registers:
            # One field may name several registers, as Arm's `ldrd r0, r1` does.
            covers = [self._bank.covering([seen.operands[place] for place in registers]) for seen in group]
            group = [seen for seen, cover in zip(group, covers, strict=True) if cover]
            values = [cover for cover in covers if cover]
            if len(group) < 2:
                return None
        elif None in numbers:  # Conditions, floating-point constants and the like go by LLVM's number.
            values = [_integer(seen.operands[operands[0]][1:]) or 0 for seen in group]
        else:
            values = [number or 0 for number in numbers]
        by_text: dict[tuple[str, ...], tuple[Choice, Seen]] = {}
        for value, seen in zip(values, group, strict=True):
            by_text.setdefault(seen.tokens, (value, seen))
        chosen = dict(reversed(by_text.values()))
        values = sorted(chosen, key=lambda v: self._bank.order(v) if isinstance(v, str) else (False, [v]))
        spellings = [tuple(chosen[value].tokens[place] for value in values) for place in places]
        slot = Slot(
            tuple(operands),
            tuple(values),
            bool(registers),
            tuple(None if list(map(_integer, texts)) == values else texts for texts in spellings),
            tuple(chosen[value].word & mask for value in values),
            mask=mask,
        )
        own = seed.word & mask if seed.word & mask in slot.codes else slot.codes[len(values) // 2]
        spread = slot.codes[:: max(1, len(values) // 32)]
        return Option(mask, own, slot, (*spread, *slot.codes[-2:]))

    def _combine(self, seed: Seen, options: Sequence[Option]) -> Syntax | None:
        word = seed.word
        for option in options:
            word = word & ~option.mask | option.code
        if (base := self.see(word)) is None:
            return None
        holes: dict[int, tuple[Slot, int]] = {}
        for option in options:
            if option.slot:
                places = self._places(base, option)
                if len(places) != len(option.slot.spellings) or holes.keys() & places:
                    return None
                holes |= {place: (option.slot, column) for column, place in enumerate(places)}
                word &= ~option.mask
        chosen = {operand for slot, _ in holes.values() for operand in slot.operands}
        constants = []
        for operand, name in enumerate(base.operands):
            if name in self._bank.rows and operand not in chosen:
                names = (self._bank.rows[name].name, self._bank.rows[name].root)
                places = [p for p, token in enumerate(base.tokens) if token in names and p not in holes]
                if places:
                    written = base.tokens[places[0]]
                    holes[places[0]] = (Slot((operand,), (name,), True, ((written,),), (0,)), 0)
                else:
                    constants.append((operand, name))
        slots = [slot for _, (slot, column) in sorted(holes.items()) if column == 0]
        parts = [
            Hole(slots.index(holes[place][0]), holes[place][1]) if place in holes else token
            for place, token in enumerate(base.tokens)
        ]
        return Syntax(
            joined(parts), tuple(slots), tuple(constants), word, self._setup, self._alias is not None
        )

    def _places(self, base: Seen, option: Option) -> list[int]:
        assert option.slot
        places: set[int] = set()
        for code in option.others:
            seen = self.see(base.word & ~option.mask | code)
            if seen and seen.shape == base.shape:
                places.update(_differing([base.tokens, seen.tokens]))
                if len(places) >= len(option.slot.spellings):
                    break
        return sorted(places)


def packer(setup: Setup, size: int) -> Callable[[int], bytes]:
    """How a word lies in memory."""
    if setup.triple.startswith(("s390x", "powerpc-")):
        return lambda word: word.to_bytes(size, "big")
    in_halves = setup.triple.startswith("thumb") or "+micromips" in setup.features
    piece = 2 if in_halves else 4 if setup.triple.startswith("powerpc") else size
    if piece >= size:
        return lambda word: word.to_bytes(size, "little")
    return lambda word: (raw := word.to_bytes(size, "little"))[piece:] + raw[:piece]


def learn(opcode: Opcode, bank: Bank, setup: Setup, disassembler: Disassembler) -> list[Syntax]:
    """The opcode's forms, or none if the disassembler does not know it in this set-up."""
    prober = Prober(opcode, bank, setup, disassembler)
    seeds = prober.seeds(opcode.fixed_bits, [bit for _, bit in opcode.free_bits])
    return prober.learn(seeds, prober.fields(seeds)) if seeds else []
