"""Reads a text by its ISA's notation, and finds the forms' names that it spells.

The dashboard's names.js does the same from the same tables, and a test holds the two together.
"""

import fnmatch
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from opbench.targets.form_names import PREFIXES
from opbench.targets.notation import Notation

_NUMBER = re.compile(r"-?(0x[\da-f]+|\d+)")
_DECORATED = re.compile(r"(.+?)((?:\{\w+\})*)")

Choices = Sequence[str]
"""Patterns for what one operand may be in a form's name, the likeliest first."""


class Words(NamedTuple):
    prefixes: frozenset[str]
    mnemonic: str
    operands: Sequence[str]


def spelled(
    notation: Notation, text: str, mnemonics: Collection[str], names_of: Callable[[str], Sequence[str]]
) -> list[str]:
    """The names that lower-case `text` gives in whole, or else those of which it gives a part."""
    texts = readings(notation, text)
    for find in (_whole, _part):
        for reading in texts:
            words = words_of(notation, reading)
            is_glob = "*" in words.mnemonic
            globbed = sorted(fnmatch.filter(mnemonics, words.mnemonic)) if is_glob else [words.mnemonic]
            if found := [name for one in globbed for name in find(notation, words, names_of(one))]:
                return list(dict.fromkeys(found))
    # With no mnemonic, as in `zmm {k}` or `lock`, it is a part of any form.
    prefixes, first, rest = words_of(notation, texts[0])
    operands = re.findall(notation.operand, first) + list(rest)
    if first in mnemonics or not (re.match(notation.kinds, first) if first else prefixes):
        return []
    everything = dict.fromkeys(name for mnemonic in sorted(mnemonics) for name in names_of(mnemonic))
    return _part(notation, Words(prefixes, "", operands), everything)


def readings(notation: Notation, text: str) -> list[str]:
    for pattern, replacement in notation.rewrites:
        text = re.sub(pattern, replacement, text)
    found = [text]
    for pattern, replacement in notation.readings:
        found = list(dict.fromkeys([*found, *(re.sub(pattern, replacement, one) for one in found)]))
    return found


def words_of(notation: Notation, text: str) -> Words:
    words = text.lower().split(" ")
    at = next((at for at, word in enumerate(words) if word not in PREFIXES), len(words))
    operands = re.findall(notation.operand, " ".join(words[at + 1 :]))
    return Words(frozenset(words[:at]), "".join(words[at : at + 1]), operands)


def _whole(notation: Notation, words: Words, names: Iterable[str]) -> list[str]:
    """Of the forms that have just these operands, the likeliest. The last operand weighs most."""
    wanted = [_choices(notation, operand) for operand in words.operands]
    ranked: dict[tuple[int, ...], list[str]] = {}
    for name in names:
        prefixes, _, operands = words_of(notation, name)
        if prefixes == words.prefixes and len(operands) == len(wanted):
            ranks = tuple(map(_rank, wanted, operands))
            if -1 not in ranks:
                ranked.setdefault(ranks[::-1], []).append(name)
    return ranked[min(ranked)] if ranked else []


def _part(notation: Notation, words: Words, names: Iterable[str]) -> list[str]:
    """The forms that have these operands in this order, masked or not, among others."""
    wanted = [[rf"(?:{x})(?:\{{\w+\}})*" for x in _choices(notation, one)] for one in words.operands]
    found = []
    for name in names:
        prefixes, _, operands = words_of(notation, name)
        # Given in full, `add mem32, imm8` is no part of `lock add mem32, imm8`.
        is_shorter = len(wanted) < len(operands) or not (wanted and words.mnemonic)
        rest = iter(operands)
        if (
            is_shorter
            and words.prefixes <= prefixes
            and all(any(_rank(x, y) >= 0 for y in rest) for x in wanted)
        ):
            found.append(name)
    return found


def _rank(choices: Choices, operand: str) -> int:
    return next((at for at, choice in enumerate(choices) if re.fullmatch(choice, operand)), -1)


def _choices(notation: Notation, operand: str) -> Choices:
    """An operand stands first for itself. The manuals' `xmm2/m128` stands for either."""
    parts = _DECORATED.fullmatch(operand)
    assert parts
    either = [[re.escape(one), *_meanings(notation, one)] for one in re.findall("[^/]+|^/$", parts[1])]
    # `reg64/m64` must not prefer its register, so the first meaning is as good as the word itself.
    either = [["|".join(one[:2]), *one[2:]] for one in either] if len(either) > 1 else either
    ranks = range(max(map(len, either), default=0))
    return [
        f"(?:{'|'.join(one[at] for one in either if at < len(one))}){re.escape(parts[2])}" for at in ranks
    ]


def _meanings(notation: Notation, word: str) -> list[str]:
    if _NUMBER.fullmatch(word):
        value = int(word, 16 if "x" in word else 10)
        fitting = (kinds.split() for low, high, kinds in notation.numbers if low <= value <= high)
        return [f"{value}|{re.escape(word)}", *next(fitting, [])]
    for pattern, meanings in notation.operands:
        if found := re.fullmatch(pattern, word):
            return found.expand(meanings).split()
    return []
