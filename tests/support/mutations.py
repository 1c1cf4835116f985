"""Damaged copies of a text, the same on every run."""

import random

_PIECES = [
    *"\0\t\n\r \"#',-.019:;FXx[\\{|\xa0²٣\u017f\ufeff",
    "0x",
    "\\x",
    "/*",
    "*/",
    "9" * 5000,
    "-1",
    "1e9",
]


def mutations(text, count):
    chance = random.Random(5)
    for _ in range(count):
        damaged = text
        for _ in range(chance.randint(1, 4)):
            start = chance.randrange(len(damaged) + 1)
            piece = chance.choice([chance.choice(_PIECES), chance.choice(text.split()), ""])
            damaged = damaged[:start] + piece + damaged[start + chance.choice((0, 1, 1, 4, 12)) :]
        yield damaged
