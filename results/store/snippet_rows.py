"""Snippets in the store. They are most of a sweep and seldom change, so all runs share them.

A form's snippets fill one slot of a pack. Many slots are compressed together, since they are much alike.
"""

import zlib
from collections.abc import Iterable, Sequence
from hashlib import sha256
from sqlite3 import Connection

import msgspec

from opbench.results.store import checksums

Slot = tuple[int, int] | tuple[None, None]
"""A pack's number and a position in it."""

_SLOTS_A_PACK, _IN_A_QUERY = 64, 500
LEVEL = 4  # Half the time of zlib's default, for a sweep that is waiting.


def put(connection: Connection, texts: Sequence[bytes | None]) -> list[Slot]:
    """Store those that are new. Each text is a form's snippets as a JSON list, or None if it has none."""
    digests = [text and sha256(text).digest()[:16] for text in texts]
    slots: dict[bytes | None, Slot] = {None: (None, None)}
    wanted = {digest: text for digest, text in zip(digests, texts, strict=True) if text}
    keys = list(wanted)
    for asked in (keys[at : at + _IN_A_QUERY] for at in range(0, len(keys), _IN_A_QUERY)):
        clause = f"WHERE digest IN ({', '.join('?' * len(asked))})"
        slots |= {row[0]: row[1:] for row in checksums.select(connection, "slots", clause, *asked)}
    new = [(digest, text) for digest, text in wanted.items() if digest not in slots]
    for start in range(0, len(new), _SLOTS_A_PACK):
        some = new[start : start + _SLOTS_A_PACK]
        packed = zlib.compress(b"[%s]" % b",".join(text for _, text in some), LEVEL)
        (pack,) = checksums.append(connection, "packs", [(packed,)])
        added = {digest: (pack, slot) for slot, (digest, _) in enumerate(some)}
        checksums.insert(connection, "slots", [(key, *added[key]) for key in added])
        slots |= added
    return [slots[digest] for digest in digests]


def read(connection: Connection, packs: Iterable[int]) -> dict[int, list[list[str | None]]]:
    found = {}
    for pack in packs:
        ((_, packed),) = checksums.select(connection, "packs", "WHERE number = ?", pack)
        found[pack] = msgspec.json.decode(zlib.decompress(packed), type=list[list[str | None]])
    return found


def remove_unused(connection: Connection) -> None:
    """A pack stays for as long as any run uses any of its slots."""
    connection.execute("DELETE FROM packs WHERE number NOT IN (SELECT pack FROM entries WHERE pack NOT NULL)")
    connection.execute("DELETE FROM slots WHERE pack NOT IN (SELECT number FROM packs)")
