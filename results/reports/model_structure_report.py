"""A model's structure against a run, as JSON and for a terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from opbench.results.analysis.model_structure import Part, Standing
from opbench.results.records.run_json import Json
from opbench.results.reports.terminal import Style, paint, paragraph, table

_NAMES_SHOWN = 4
_NEEDS_SOURCE = (
    "The model's structure was not checked: its width, pipes, buffers, penalties, fusions and idioms. "
    "That needs --llvm-source, and a run of `opbench ports` and `opbench probe`."
)


def to_json(parts: Sequence[Part]) -> list[Json]:
    return [
        {
            "name": part.name,
            "standing": part.standing.value,
            "model": part.model,
            "measured": part.measured,
            "bound": {"≤": "at_most", "≥": "at_least"}.get(part.bound),
            "note": part.note or None,
            "command": part.command,
            "source": part.source and part.source._asdict(),
            "only_measured": list(part.only_measured),
            "only_modelled": list(part.only_modelled),
        }
        for part in parts
    ]


def number(value: float | None, bound: str = "") -> str:
    return "-" if value is None else f"{bound}{value:g}"


def to_text(parts: Sequence[Part], everything: bool) -> str:
    if not parts:
        return paragraph(_NEEDS_SOURCE)
    checked = [part for part in parts if part.standing is not Standing.UNCHECKED]
    agreeing = sum(part.standing is Standing.AGREES for part in checked)
    lines = [
        paint(f"Structure: {len(checked)} of {len(parts)} parts checked, {agreeing} agree", Style.STRONG)
    ]
    rows = [
        [
            x.name,
            number(x.model),
            number(x.measured, x.bound),
            x.standing.value,
            f"{x.source.file.rpartition('/')[2]}:{x.source.line}" if x.source else "",
        ]
        for x in checked
    ]
    if rows:
        lines.append(table(rows, ("", "LLVM", "run", "", "where"), "lrrfl"))
    return "\n".join([*lines, *(paragraph(x, "", "  ") for x in _remarks(parts, everything))])


def _remarks(parts: Sequence[Part], everything: bool) -> Iterator[str]:
    alike = defaultdict(list)
    for part in parts:
        if part.standing is Standing.UNCHECKED:
            bound = f"the run has {number(part.measured, part.bound)}" if part.bound else ""
            advice = part.command and f"`{part.command}` measures that"
            alike["; ".join(filter(None, (bound, part.note, advice)))].append(part.name)
        elif part.standing is not Standing.AGREES:
            lists = {"only measured": part.only_measured, "only in LLVM": part.only_modelled}
            listed = (f"{title}: {_some(names, everything)}" for title, names in lists.items() if names)
            if text := ". ".join(x[0].upper() + x[1:] for x in filter(None, (part.note, *listed))):
                yield f"- {part.name}: {text}"
    for reason, names in alike.items():
        yield f"Not checked: {', '.join(names)} ({reason})."


def _some(names: Sequence[str], everything: bool) -> str:
    shown = names if everything else names[:_NAMES_SHOWN]
    return "; ".join([*shown, *[f"and {len(names) - len(shown)} more"] * (len(shown) < len(names))])
