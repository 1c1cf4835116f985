"""Learns aliases such as `cmp` and `mov`: what must be fixed, or equal, for the printer to use each."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from opbench.targets.llvm.maintain.bank import Bank
from opbench.targets.llvm.maintain.llvm import Llvm, Setup
from opbench.targets.llvm.maintain.probe import Bits, Prober
from opbench.targets.llvm.maintain.records import Opcode
from opbench.targets.llvm.maintain.syntax import Syntax

Rule = tuple[int, str | int]
"""A field, and "zeros", "ones" or the earlier field that it equals."""


def learn(opcode: Opcode, mnemonics: set[str], bank: Bank, setup: Setup, llvm: Llvm) -> Iterator[Syntax]:
    plain = Prober(opcode, bank, setup, llvm.disassembler(setup))
    seeds = plain.seeds(opcode.fixed_bits, [bit for _, bit in opcode.free_bits])
    fields = plain.fields(seeds)
    aliasing = llvm.disassembler(setup, aliases=True)
    printer = Prober(opcode, bank, setup, aliasing)
    found: list[tuple[str, set[Rule]]] = []
    for rules in _restrictions(fields):
        word, free = _restrict(seeds[0].word, fields, rules)
        free_bits = [bit for bits in free for bit in bits]
        if not (trials := printer.seeds(word, free_bits)):
            continue
        mnemonic, count = Counter(trial.tokens[0] for trial in trials).most_common(1)[0]
        needless = any(earlier == mnemonic and fewer <= set(rules) for earlier, fewer in found)
        if mnemonic in mnemonics and count * 3 > len(trials) * 2 and not needless:
            learner = Prober(opcode, bank, setup, aliasing, mnemonic)
            syntaxes = learner.learn(learner.seeds(word, free_bits), free)
            if general := [syntax for syntax in syntaxes if _is_general(syntax, opcode, bank)]:
                found.append((mnemonic, set(rules)))
                yield from general


def _is_general(syntax: Syntax, opcode: Opcode, bank: Bank) -> bool:
    """False of a chance instance of an alias, such as `mov v0.16b, v0.16b`."""
    fixed = [name for _, name in syntax.constants]
    fixed += [str(slot.values[0]) for slot in syntax.slots if slot.is_register and len(slot.values) == 1]
    repeats = any(len(slot.spellings) > 1 for slot in syntax.slots) and "=" not in opcode.constraints
    return all(bank.order(name)[0] for name in fixed) and not repeats


def _restrictions(fields: Sequence[Bits]) -> Iterator[tuple[Rule, ...]]:
    """The ways to restrict up to three fields, the fewest first."""
    rules: list[Rule] = []
    for place, bits in enumerate(fields):
        rules += [(place, "zeros"), (place, "ones")]
        rules += [(place, other) for other in range(place) if len(fields[other]) == len(bits)]
    for count in range(4):
        for chosen in itertools.combinations(rules, count):
            restricted = {place for place, _ in chosen}
            if len(restricted) == count and not restricted & {rule for _, rule in chosen}:
                yield chosen


def _restrict(word: int, fields: Sequence[Bits], rules: Sequence[Rule]) -> tuple[int, list[Bits]]:
    """The bits that are then fixed, and the fields that are left."""
    free = dict(enumerate(fields))
    word &= ~sum(map(sum, fields))
    for place, rule in rules:
        bits = free.pop(place)
        if isinstance(rule, int):
            free[rule] = tuple(a | b for a, b in zip(free[rule], bits, strict=True))
        elif rule == "ones":
            word |= sum(bits)
    return word, list(free.values())
