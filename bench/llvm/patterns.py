"""Regular expressions for sets of opcodes, as an InstRW takes them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import product
from typing import NamedTuple

from opbench.bench.llvm.names import common_start

_SHARED_LETTERS, _LONGEST_PATTERN = 5, 64


class _Product(NamedTuple):
    """Every name that one of each makes up."""

    stems: frozenset[str]
    sizes: frozenset[str]
    endings: frozenset[str]

    def joined(self, other: "_Product") -> "_Product":
        return _Product(*(ours | theirs for ours, theirs in zip(self, other, strict=True)))

    def __str__(self) -> str:
        return _choice(self.stems, _SHARED_LETTERS - 1) + _choice(self.sizes) + _choice(self.endings)


def patterns(opcodes: Collection[str], known: Collection[str]) -> list[str]:
    """Of all the `known` opcodes they match just these, as "VADDP(D|S)Z(128|256)?rrk$" does six."""
    wanted = set(opcodes)

    def merged(products: Iterable[_Product]) -> list[_Product]:
        found: list[_Product] = []
        for one in products:
            for at, other in enumerate(found):
                both = one.joined(other)
                names = map("".join, product(*both))
                is_short = len(str(both)) <= min(_LONGEST_PATTERN, len(str(one)) + len(str(other)))
                if is_short and all(name in wanted or name not in known for name in names):
                    found[at] = both
                    break
            else:
                found.append(one)
        return found

    endings: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for stem, size, ending in map(parts_of, sorted(wanted)):
        endings[stem][size].add(ending)
    kin: dict[str, list[_Product]] = defaultdict(list)
    for stem, sizes in endings.items():
        kin[stem[:_SHARED_LETTERS]] += merged(
            _Product(frozenset([stem]), frozenset([size]), frozenset(some)) for size, some in sizes.items()
        )
    products = [one for alike in kin.values() for one in merged(alike)]
    # Those that have no kin go together, as in "(ADD|OR|XOR)8mi$".
    lone = defaultdict(list)
    for one in products:
        lone[(one.sizes, one.endings) if len(one.stems) == 1 else one].append(one)
    return [f"{one}$" for alike in lone.values() for one in merged(alike)]


def _choice(words: Iterable[str], shortest_start: int = 1) -> str:
    """llvm-tblgen refuses an empty alternative."""
    ordered = sorted(words, key=lambda word: (int(word) if word.isdecimal() else 0, word))
    start = common_start(ordered)
    # Neither a number nor a short mnemonic is cut in two.
    if len(ordered) > 1 and (len(start) < shortest_start or start[-1:].isdecimal()):
        start = start.rstrip("0123456789") if len(start) >= shortest_start else ""
    rest = [word.removeprefix(start) for word in ordered]
    if not any(rest):
        return start
    choices = list(filter(None, rest))
    choice = choices[0] if len(choices) == 1 == len(choices[0]) else f"({'|'.join(choices)})"
    return start + choice + "?" * ("" in rest)


def parts_of(opcode: str) -> tuple[str, str, str]:
    """Its mnemonic, size and operands, as VADDPS, Z128 and rm."""
    found = re.fullmatch(r"(.[A-Z0-9_]*?)([YZ]?\d*)([a-z].*|)", opcode)
    return (found[1], found[2], found[3]) if found else (opcode, "", "")
