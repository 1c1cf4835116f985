"""A core's structure for the terminal: a short table for each group, and a plot of a curve."""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from opbench.results.records import structure
from opbench.results.records.run import Probed
from opbench.results.records.structure import amount_text, pair_of, widths_of
from opbench.results.reports.terminal import Style, Styled, paint, paragraph, table, width

_PLOT_ROWS, _PLOT_COLUMNS, _LABEL = 10, 64, 8
_WIDE_RANGE = 20
"""An axis whose ends are so many times apart is logarithmic."""
_MARKS = {structure.RENAMED: "r", structure.FORWARDED: "", structure.FAILED: "x"}


def sections(values: Sequence[Probed], plotted: Collection[str] = ()) -> list[str]:
    """`plotted` names the values whose curves are drawn, and `forwarding` for its every offset."""
    notes: dict[str, int] = {}
    blocks = []
    for group in dict.fromkeys(value.group for value in values):
        own = [value for value in values if value.group == group]
        plain = [
            x
            for x in own
            if not (widths_of(x) or pair_of(x, structure.FUSION) or pair_of(x, structure.BYPASS))
        ]
        if plain:
            rows = [[x.name, _cell(x, amount_text(x.value, x.unit)), _references(x, notes)] for x in plain]
            blocks.append(
                table(rows, (group or "structure", "value", "notes" * any(x[2] for x in rows)), "lfl")
            )
        blocks += [*_forwarding(own, structure.FORWARDING in plotted), *_fusion(own), *_bypasses(own)]
    legend = [paragraph(note, f"({number}) ", style=Style.FAINT) for note, number in notes.items()]
    if not all(value.stable for value in values):
        legend.insert(0, paragraph("unstable: do not rely on it", "? ", style=Style.FAINT))
    plots = {x.curve: x for x in reversed(values) if x.name in plotted and len(x.curve) > 2}
    return [*blocks, *map(plot, reversed(plots.values())), "\n".join(legend)]


def _cell(value: Probed, text: str) -> str:
    return text if value.stable else Styled(f"{text} ?", Style.DOUBT)


def _references(value: Probed, notes: dict[str, int]) -> str:
    own = value.note.split("; ") if value.note else ()
    return " ".join(f"({notes.setdefault(note, len(notes) + 1)})" for note in own)


def _grid(corner: str, cells: dict[tuple[str, str], str]) -> str:
    rows, columns = (list(dict.fromkeys(key[at] for key in cells)) for at in range(2))
    lines = [[row, *(cells.get((row, column), "") for column in columns)] for row in rows]
    return table(lines, (corner, *columns), "l" + "r" * len(columns))


def _number(value: Probed) -> str:
    return "–" if value.value is None else f"{round(value.value, 1):g}"


def _forwarding(values: Sequence[Probed], every_offset: bool) -> Iterator[str]:
    found = {widths: value for value in values if (widths := widths_of(value))}
    if not found:
        return
    cells = {
        (f"store {stored}", f"load {loaded}"): _cell(
            x, f"{_MARKS.get(''.join(x.outcomes[:1]), '')} {_number(x)}".strip()
        )
        for (stored, loaded), x in found.items()
    }
    about = (
        "Cycles from a store to a load of the same address, by their bytes. r: renamed; x: failed. "
        "Between a general and a vector register, they include a move back."
    )
    yield f"{_grid(structure.FORWARDING, cells)}\n{paragraph(about, style=Style.FAINT)}"
    if every_offset:
        rows = [[str(stored), str(loaded), offsets_text(x)] for (stored, loaded), x in found.items()]
        yield table(rows, ("store", "load", "offsets, and their cycles"), "rrw")


def offsets_text(value: Probed) -> str:
    """`0–4 forwarded, 8; 5–7 failed, 14 to 15`."""
    parts = []
    for outcome, pairs in groupby(zip(value.outcomes, value.curve, strict=False), lambda pair: pair[0]):
        offsets, times = zip(*(point for _, point in pairs), strict=True)
        span = "–".join(dict.fromkeys(f"{x:g}" for x in (offsets[0], offsets[-1])))
        cycles = " to ".join(dict.fromkeys(f"{x:.0f}" for x in (min(times), max(times))))
        parts.append(f"{span} {outcome}, {cycles}")
    return "; ".join(parts)


def _fusion(values: Sequence[Probed]) -> Iterator[str]:
    partners: dict[str, tuple[list[str], ...]] = {}
    for value in values:
        if pair := pair_of(value, structure.FUSION):
            column = {1.0: 0, 2.0: 1}.get(value.value or 0, 2) if value.stable else 2
            partners.setdefault(pair[0], ([], [], []))[column].append(pair[1])
    alike: dict[tuple[str, ...], list[str]] = {}
    for first, columns in partners.items():
        alike.setdefault(tuple(map(" ".join, columns)), []).append(first)
    if alike:
        shown = 4 if any(columns[2] for columns in alike) else 3
        rows = [[" ".join(firsts), *columns][:shown] for columns, firsts in alike.items()]
        yield table(rows, (structure.FUSION, "fuses with", "does not", "not known")[:shown], "w" * shown)


def _bypasses(values: Sequence[Probed]) -> Iterator[str]:
    if cells := {pair: _cell(x, _number(x)) for x in values if (pair := pair_of(x, structure.BYPASS))}:
        about = "Cycles that a result loses on its way to the other kind of vector unit and back."
        yield f"{_grid(structure.BYPASS, cells)}\n{paragraph(about, style=Style.FAINT)}"


class _Axis:
    def __init__(self, values: Sequence[float], cells: int) -> None:
        self.low, self.high, self._cells = min(values), max(values), cells
        self.is_logarithmic = self.low > 0 and self.high > _WIDE_RANGE * self.low

    def place(self, value: float) -> int:
        ends = min(max(value, self.low), self.high), self.low, self.high
        at, low, high = map(math.log, ends) if self.is_logarithmic else ends
        return round((at - low) / (high - low) * (self._cells - 1)) if high > low else 0


def plot(value: Probed) -> str:
    columns = max(min(_PLOT_COLUMNS, width() - _LABEL - 2), 20)
    across, up = _Axis([x for x, _ in value.curve], columns), _Axis([y for _, y in value.curve], _PLOT_ROWS)
    grid = [[" "] * columns for _ in range(_PLOT_ROWS)]
    for row in grid if value.knee is not None else ():
        row[across.place(value.knee or 0)] = ":"
    for x, y in value.curve:
        grid[up.place(y)][across.place(x)] = "*"
    labels = {0: f"{up.low:.4g}", _PLOT_ROWS - 1: f"{up.high:.4g}"}
    lines = [f"{labels.get(at, ''):>{_LABEL - 1}} |{''.join(row)}".rstrip() for at, row in enumerate(grid)]
    first, last = (amount_text(x, value.axis) for x in (across.low, across.high))
    logarithmic = [name for name, axis in (("x", across), ("y", up)) if axis.is_logarithmic]
    about = [f"{value.name}: cycles by {value.axis}"]
    about += [f"log {' and '.join(logarithmic)}"] * bool(logarithmic)
    about += [f"read at {amount_text(value.knee, value.axis)}"] * (value.knee is not None)
    foot = [
        f"{'':{_LABEL}}+{'-' * columns}",
        f"{'':{_LABEL}}{first}{last:>{max(columns + 1 - len(first), 0)}}",
    ]
    drawn = (paint(line, Style.PLAIN) for line in (*reversed(lines), *foot))
    return "\n".join([paragraph("; ".join(about), style=Style.STRONG), *drawn])
