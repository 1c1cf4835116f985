"""A target's registers and classes, from TableGen's listing."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from opbench.targets.llvm.maintain.isas import Isa
from opbench.targets.llvm.maintain.records import Records
from opbench.targets.llvm.table import RegisterRow
from opbench.targets.registers import FLAGS, SPECIAL

_UNKNOWN = 0xFFFF


class Bank:
    """Its keys are LLVM's names for registers."""

    def __init__(self, isa: Isa, records: Records) -> None:
        self._isa = isa
        self._declared = records.registers
        self.classes: dict[str, list[str]] = {}
        self._class_bits: dict[str, int] = {}
        self._indices: dict[str, tuple[int, int]] = {}
        self._parts: dict[str, dict[str, str]] = {}
        self._read(records.register_bank)
        self.places = {name: place for place, name in enumerate(self._parts)}
        self.rows = self._rows()
        self._by_units = {tuple(row.units): name for name, row in reversed(self.rows.items())}
        self.order = cache(self._order)
        self.members = cache(self._members)
        self.by_name = {row.name: row for row in self.rows.values()}

    def _read(self, listing: str) -> None:
        for kind, name, body in re.findall(r"^(\w+) (\S+):\n((?:\t.*\n)*)", listing, re.MULTILINE):
            # Of the sizes for several hardware modes, the last is that of 64-bit mode.
            sizes = {key: int(size) for key, size in re.findall(r"(\w+): \{[^}]*:(\d+) \}", body)}
            if kind == "RegisterClass":
                self.classes[name] = re.findall(r"\tRegs:(.*)", body)[0].split()
                self._class_bits[name] = sizes["SpillSize"]
            elif kind == "SubRegIndex":
                self._indices[name] = (sizes["Offset"], sizes["Size"])
            else:
                self._parts[name] = {part: index for index, part in re.findall(r"SubReg (\S+) = (\S+)", body)}
        if self._isa.pointer_class:
            self.classes["pointer"] = self.classes[self._isa.pointer_class]

    def _order(self, name: str) -> tuple[bool, list[str | int]]:
        """A key that sorts ordinary registers first, each by its number."""
        own = re.sub(r"^fp", "x29", re.sub(r"^lr", "x30", self.rows[name].name))
        natural = [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", own)]
        return bool(re.fullmatch(self._isa.last_registers, name)), natural

    def _members(self, class_name: str | None) -> tuple[str, ...]:
        return tuple(sorted(self.classes.get(class_name or "", ()), key=self.order))

    def covering(self, names: Sequence[str]) -> str | None:
        """The one register that is all of these together."""
        units = sorted({unit for name in names for unit in self.rows[name].units})
        return names[0] if units == self.rows[names[0]].units else self._by_units.get(tuple(units))

    def as_member(self, name: str, class_name: str) -> str:
        """The register of a class that is the same state, if there is one. Decoders are lax about widths."""
        members = self.classes[class_name]
        same = (member for member in members if self.rows[member].units == self.rows[name].units)
        return name if name in members else next(same, name)

    def _files_and_bits(self) -> tuple[dict[str, str], dict[str, int]]:
        files: dict[str, str] = {}
        bits: dict[str, int] = {}
        for file, pattern in self._isa.files.items():
            files |= {name: file for name in self._parts if name not in files and re.fullmatch(pattern, name)}
            for name, members in self.classes.items():
                if re.fullmatch(pattern, name) and not re.search("_with_|_and_", name):
                    for member in members:
                        if files.setdefault(member, file) == file:
                            bits[member] = max(bits.get(member, 0), self._class_bits[name])
        for name, members in self.classes.items():
            for member in members:
                bits.setdefault(member, self._class_bits.get(name, 0))
        # A register may be spilled to more bits than it has; its place in a wider one tells the truth.
        for parts in self._parts.values():
            for part, index in parts.items():
                if 0 < (size := self._indices[index][1]) < bits.get(part, _UNKNOWN):
                    bits[part] = size
        return files, bits

    def _units(self) -> dict[str, set[int]]:
        leaves = {name: unit for unit, name in enumerate(n for n, parts in self._parts.items() if not parts)}
        own = {name: {unit} for name, unit in leaves.items()}
        pairs = {frozenset((name, other)) for name, d in self._declared.items() for other in d.overlaps}
        for unit, pair in enumerate(sorted(pairs, key=sorted), len(leaves)):
            for name in pair:
                own.setdefault(name, set()).add(unit)
        return {
            name: {unit for part in (name, *parts) for unit in own.get(part, ())}
            for name, parts in self._parts.items()
        }

    def _names(self, bits: dict[str, int]) -> dict[str, str]:
        """The assembler's name where that is a word and free, the widest register first; else LLVM's."""
        names: dict[str, str] = {}
        taken: set[str] = set()
        for name in sorted(self._parts, key=lambda name: (self._is_group(name), -bits.get(name, 0))):
            spelling = self._declared[name].spelling.lower() if name in self._declared else ""
            namesake = spelling.upper()
            is_anothers = namesake != name and namesake in self._parts and namesake not in self._parts[name]
            is_word = (
                re.fullmatch(r"[a-z][\w.]*", spelling) and spelling != FLAGS
            )  # As AVR's SREG is spelled.
            choices = [spelling] if is_word and not is_anothers else []
            choices += [name.lower(), f"{name.lower()}_{bits.get(name, 0)}"]
            names[name] = next(choice for choice in choices if choice not in taken)
            taken.add(names[name])
        return names

    def _is_group(self, name: str) -> bool:
        return name not in self._declared or bool(re.fullmatch(self._isa.groups, name))

    def _rows(self) -> dict[str, RegisterRow]:
        files, bits = self._files_and_bits()
        units, names = self._units(), self._names(bits)
        parents = defaultdict(list)
        for name, parts in self._parts.items():
            for part in () if self._is_group(name) else parts:
                parents[part].append(name)
        rows = {}
        for name in self._parts:
            root = max([name, *parents[name]], key=lambda parent: len(self._parts[parent]))
            offset = self._indices[self._parts[root][name]][0] if root != name else 0
            numbered = (self._declared[n].dwarf for n in (name, root) if n in self._declared)
            dwarf = next((number for number in numbered if number is not None), None)
            file = files.get(name) or files.get(root, SPECIAL)
            rows[name] = RegisterRow(
                names[name],
                sorted(units[name]),
                bits.get(name, 0),
                file,
                names[root],
                offset % _UNKNOWN,
                dwarf,
            )
        return rows
