"""Fills the arrays, tables and lists that a snippet's pointers lead to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from opbench.snippets.blocks.linear import Input, Slot
from opbench.snippets.blocks.seeds import LOADED_POINTER
from opbench.snippets.blocks.streams import Motion, Place
from opbench.snippets.blocks.uses import Uses
from opbench.snippets.blocks.values import RANDOM, Data, Record, Type, Values, cached
from opbench.snippets.sources.source import Pool
from opbench.targets.layout import LINE_BYTES, PAGE_BYTES
from opbench.targets.values import ZERO

_TABLE_BYTES = 0x1000
_LIST_BYTES = 0x2000
_LIST = 0x50 << 32
_STILL_BYTES = 0x8000
_FRESH_BYTES = 2 << 20
"""Far more than a branch predictor can learn."""
_MOST_FRESH = 8

Area = Input | int | None
"""By its pointer, or else its page. None is all that pointers from arrays and lists lead to."""


class Guess(NamedTuple):
    """How to fill memory. If a snippet does not run on the first guess, it gets another."""

    data: Data = RANDOM
    working_set: int = 0
    is_fresh: bool = False
    """Every run gets other data."""
    is_tame: bool = False
    """All data that goes into an address is small."""
    has_ones: bool = False
    """Every float is 1.0."""
    is_low: bool = False
    """A limit that would end the loop lies below the data, not above."""
    tables: tuple[tuple[Area, int], ...] = ()
    """The bytes of those that have turned out to be large."""


class Extent(NamedTuple):
    """Memory that is filled once, and is there from the start."""

    address: int
    size: int
    record: Record
    origin: int
    """An address at which a record starts."""
    data: Data
    nodes: int = 0
    """If its records are a list, how many it has."""


class Areas:
    def __init__(
        self, uses: Uses, guess: Guess, numbers: Mapping[Input, int], free: frozenset[Input]
    ) -> None:
        self._uses, self._streams, self._guess = uses, uses.streams, guess
        self._numbers, self._free = numbers, free
        self.types: set[Type] = set()
        """Those that it has filled memory with."""
        self._has_list = uses.block.is_loop or bool(guess.working_set)
        self._areas: dict[Area, list[Place]] = {}
        for place in self._streams.places:
            self._areas.setdefault(area_of(uses, place), []).append(place)

    def _address(self, place: Place) -> int | None:
        return place.address.value(self._numbers)

    @cached_property
    def strides(self) -> dict[Place, int]:
        walking = (x for x in self._streams.places if x.motion is Motion.WALKING)
        return {x: (x.stride and x.stride.value(self._numbers)) or x.size for x in walking}

    @cached_property
    def _tables(self) -> list[Area]:
        scattered = (x for x, places in self._areas.items() if places[0].motion is Motion.SCATTERED)
        return [x for x in scattered if x is None or x in self._free]

    @cached_property
    def _walks(self) -> dict[Place, int]:
        """Those that may be given a working set."""
        return {x: stride for x, stride in self.strides.items() if area_of(self._uses, x) in self._free}

    @cached_property
    def _share(self) -> int:
        """Of the working set: each table has one, and so have the arrays between them."""
        return self._guess.working_set // max(len(self._tables) + bool(self._walks), 1)

    @cached_property
    def span(self) -> int:
        walk = sum({x.address.terms: abs(stride) for x, stride in self._walks.items()}.values())
        return max(self._share // walk, 2) if walk and self._share else 0

    @property
    def table_mask(self) -> int:
        scale = max((n for x, n in self._streams.factors.items() if not self._streams.is_input(x)), default=1)
        return (1 << max((self._share or _TABLE_BYTES) // scale, 2).bit_length() - 1) - 1

    @cached_property
    def _nodes(self) -> range:
        """Where the pointers in arrays and lists lead."""
        if not self._has_list:
            return range(LOADED_POINTER, LOADED_POINTER + 1)
        reach = max((x.address.constant + x.size for x in self._areas.get(None, ())), default=0)
        size = min(max(reach + -reach % LINE_BYTES, LINE_BYTES), PAGE_BYTES)
        return range(_LIST, _LIST + max((self._share or _LIST_BYTES) // size, 2) * size, size)

    def values(self, place: Place) -> Values:
        found = self._uses.values(place, self._share or _TABLE_BYTES, self._guess.is_tame)
        if found.type is Type.POINTER:
            return replace(found, choices=self._nodes)
        return (
            replace(found, choices=range(1)) if found.type is Type.FLOAT and self._guess.has_ones else found
        )

    def entries(self, values: Mapping[int, Values]) -> dict[Input, int]:
        """The registers that follow a list start in it."""
        chasing = (x for x in self._uses.pointers if x in self._free and _is_chased(self._uses, x))
        return {x: self._nodes[at * 61 % len(self._nodes)] for at, x in enumerate(chasing) if self._has_list}

    def filled(self, values: Mapping[int, Values]) -> tuple[dict[int, Pool], tuple[Extent, ...], list[str]]:
        """What fills the page that each step touches first, the larger areas, and all of it in words."""
        fills, extents, held, data = dict[int, Pool](), list[Extent](), [], self._guess.data
        for number, (area, places) in enumerate(self._areas.items()):
            loose = [x for x in places if x.motion is not Motion.FIXED or self._address(x) is None]
            loads = [x for x in loose if x.is_load]
            if not loose or (area is None and not self._has_list):
                held += ["pointers"] * bool(loads)
                continue
            if any(self._uses.steps[x.offset].instruction.form.element_bits > 64 for x in loads):
                held.append("80-bit floats, all 1.0")
                continue
            record, origin = (
                self._nodes_record(loads, values) if area is None else self._record(loads, values)
            )
            if not self._is_declared(area, loose[0]):
                kinds = [x for _, x in record.fields if loads]
                self.types.update(x.type for x in kinds)
                held += (data.name if data.content and x.type is not Type.POINTER else str(x) for x in kinds)
            extents += self._extents(area, loose, record, origin)
            if area is not None:
                pool = (
                    self._pool(places, record, origin, number)
                    if loads
                    else Pool(ZERO, 0, 0, len(loose) < len(places))
                )
                fills |= dict.fromkeys((x.offset for x in places), pool)
        return fills, tuple(_merged(extents)), held

    def _is_declared(self, area: Area, place: Place) -> bool:
        start = self._numbers.get(area, 0) if isinstance(area, str | Slot) else 0
        start, source = start + place.address.constant, self._uses.block.source
        spans = [(x, len(data)) for x, data in source.patches]
        spans += [(x, region.size) for region in source.annotations.regions for x in region.addresses]
        return any(0 <= start - at < size for at, size in spans)

    def _pool(self, places: Sequence[Place], record: Record, origin: int, number: int) -> Pool:
        data, is_walked = self._guess.data, any(x.motion is Motion.WALKING and x.is_load for x in places)
        is_written = any(not x.is_load and x.motion is not Motion.SCATTERED for x in places)
        is_fresh = self._guess.is_fresh and is_walked and number < _MOST_FRESH and data.content != ZERO
        size = _FRESH_BYTES if is_fresh else _STILL_BYTES
        if data.content and data.content != ZERO:
            size = len(data.content)
        step = record.size * LINE_BYTES if size > 2 * _STILL_BYTES else record.size
        return Pool(cached(record, data, size, number), origin, step * is_fresh, is_written)

    def _record(self, loads: Sequence[Place], values: Mapping[int, Values]) -> tuple[Record, int]:
        kinds = [values[x.offset] for x in loads] or [Values(Type.INTEGER, 8)]
        chief = max(kinds, key=lambda x: (x.type.value, bool(x.planted), len(x.avoided)))
        chief = replace(
            chief, avoided=chief.avoided.union(*(x.avoided for x in kinds if x.size == chief.size))
        )
        strides, addresses = {abs(self.strides.get(x, 0)) for x in loads}, list(map(self._address, loads))
        origin = next((x for x in addresses if x is not None), 0)
        is_mixed = len({(x.type, x.size * (x.type is not Type.INTEGER)) for x in kinds}) > 1
        if (
            is_mixed
            and len(strides) == 1
            and None not in addresses
            and 0 < (size := min(strides)) <= PAGE_BYTES
        ):
            origin = min(filter(None, addresses), default=0)
            starts = [((address or 0) - origin) % size for address in addresses]
            return _with_fields(size, list(zip(starts, loads, strict=True)), values), origin
        return Record(chief.size, ((0, chief),)), origin

    def _nodes_record(self, loads: Sequence[Place], values: Mapping[int, Values]) -> tuple[Record, int]:
        return _with_fields(self._nodes.step, [(x.address.constant, x) for x in loads], values), _LIST

    def _extents(self, area: Area, places: Sequence[Place], record: Record, origin: int) -> Iterator[Extent]:
        data = self._guess.data
        if area is None:
            yield Extent(_LIST, self._nodes.stop - _LIST, record, origin, data, len(self._nodes))
            return
        for place in places:
            if place in self._walks and self.span and (start := self._address(place)) is not None:
                end = start + self.strides[place] * self.span
                yield Extent(
                    min(start, end) - place.size, abs(end - start) + 2 * place.size, record, origin, data
                )
        size = dict(self._guess.tables).get(area) or self._share * (area in self._tables)
        if size and isinstance(area, str | Slot):
            yield Extent(self._numbers[area], size + PAGE_BYTES, record, origin, data)


def area_of(uses: Uses, place: Place) -> Area:
    for term, _ in place.address.terms:
        if isinstance(term, str | Slot) and term in uses.pointers:
            return term if uses.streams.is_input(term) and not _is_chased(uses, term) else None
    return place.address.constant // PAGE_BYTES + place.offset * (not place.address.is_absolute)


def _is_chased(uses: Uses, pointer: Input) -> bool:
    """It is loaded anew in each pass, from a place that moves."""
    terms = (term for way in uses.streams.ways for term, _ in way.end(pointer).terms)
    return any(x in uses.pointers and not uses.streams.is_input(x) for x in terms)


def _with_fields(size: int, loads: Sequence[tuple[int, Place]], values: Mapping[int, Values]) -> Record:
    fields = {
        (at, own): None
        for start, place in loads
        for own in [values[place.offset]]
        for at in range(start, start + place.size, own.size)
        if 0 <= at <= size - own.size
    }
    return Record(size, tuple(sorted(fields, key=lambda field: field[1].type.value)))


def _merged(extents: Sequence[Extent]) -> list[Extent]:
    """In whole pages, with no two on one."""
    found: list[Extent] = []
    for extent in sorted(extents, key=lambda x: x.address):
        start, end = extent.address - extent.address % PAGE_BYTES, extent.address + extent.size
        if found and start < found[-1].address + found[-1].size:
            extent = found.pop()
            start, end = extent.address, max(end, extent.address + extent.size)
        found.append(extent._replace(address=start, size=end + -end % PAGE_BYTES - start))
    return found
