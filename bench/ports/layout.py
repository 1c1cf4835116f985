"""A CPU's sets of ports, with the forms that keep each busy."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from string import ascii_lowercase

from opbench.bench.ports.model import Ports
from opbench.results.records.run import PortUse

_NAMES = [first + second for first in ("", *ascii_lowercase[:3]) for second in ascii_lowercase]


@dataclass(frozen=True)
class Layout:
    width: int
    blockers: Mapping[Ports, tuple[str, ...]]
    """For each set, forms that are limited by it. The first is the most suitable."""
    error: float | None = field(default=None, compare=False)
    """The mean share by which it missed the times of random mixes."""
    unproven: Ports = field(default=0, compare=False)
    """The ports whose own mixes it failed to predict."""

    def to_text(self) -> str:
        return json.dumps({"/".join(names(ports)): forms for ports, forms in self.blockers.items()})

    @classmethod
    def from_text(cls, width: int, text: str) -> "Layout":
        """Raises ValueError."""
        sets = json.loads(text)
        if not isinstance(sets, dict) or not all(map(_is_list_of_names, sets.values())):
            raise ValueError("not a layout of ports")
        return cls(width, {named(key.split("/")): tuple(forms) for key, forms in sets.items()})


def _is_list_of_names(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(name, str) for name in value)


def names(ports: Ports) -> tuple[str, ...]:
    return tuple(name for bit, name in enumerate(_NAMES) if ports >> bit & 1)


def named(port_names: Iterable[str]) -> Ports:
    """Raises ValueError."""
    return sum({1 << _NAMES.index(name) for name in port_names})


def port_uses(uops: Mapping[Ports, int], held: Collection[Ports] = ()) -> tuple[PortUse, ...]:
    """On the sets in `held`, each two of `uops` are one µop that takes two cycles."""
    lengths = ((ports, 2 if ports in held else 1) for ports in sorted(uops, key=names))
    return tuple(PortUse(uops[ports] // cycles, names(ports), cycles) for ports, cycles in lengths)


def uops_of(uses: Sequence[PortUse]) -> dict[Ports, int]:
    """Raises ValueError."""
    return {named(use.ports): use.count * use.cycles for use in uses if use.ports}
