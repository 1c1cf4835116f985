"""What the models page loads: each model's predictions beside the hardware's figures."""

from collections import Counter
from collections.abc import Iterator, Sequence

from opbench.results.analysis.agreement import agreement
from opbench.results.analysis.comparison import Difference, Verdict, judged
from opbench.results.analysis.predictions import CLASS_TRAIT, PATCHED, PLACEHOLDER_NOTE
from opbench.results.dashboard.columns import Column
from opbench.results.records.readings import figures_of
from opbench.results.records.run import Origin, Status
from opbench.results.records.run_json import Json
from opbench.results.records.text import LEAST_FOR_RATIO, counted
from opbench.results.reports.agreement_report import coverage_text, why_no_share

_Agrees = dict[tuple[str, str], bool]
"""By form and kind of figure."""


def checks(columns: Sequence[Column], threshold: float) -> Iterator[tuple[Json, list[Json]]]:
    """A summary and the figures, for each model of each CPU. Columns come with the oldest LLVM first."""
    for hardware in columns:
        earlier: dict[str | None, tuple[int, _Agrees]] = {}
        originals: dict[str, tuple[int, _Agrees]] = {}
        for model in columns:
            if not _is_model_of(model, hardware):
                continue
            verdicts = list(judged(model.side, hardware.side, threshold))
            pairs = [
                _pair(pair, verdict, model, hardware)
                for pair, verdict in verdicts
                if verdict in (Verdict.SAME, Verdict.SLOWER, Verdict.FASTER)
            ]
            agrees = {(pair["form"], pair["figure"].partition(" ")[0]): pair["agrees"] for pair in pairs}
            # A patch is held against the model that it was made from, and a release against the one before.
            original, is_patched, _ = (model.run.label or "").partition(PATCHED)
            llvm_cpu = model.run.host.details.get("llvm_cpu")
            base = originals.get(original) if is_patched else earlier.get(llvm_cpu)
            both, latency, throughput = (
                _coverage(verdicts, model, hardware, kind)
                | _progress(base[1] if base else None, agrees, kind)
                for kind in ("", "latency", "throughput")
            )
            summary = {
                "hardware": hardware.index,
                "model": model.index,
                "original": base[0] if base and is_patched else None,
                "only": {"latency": latency, "throughput": throughput},
            }
            yield summary | both, sorted(pairs, key=_error, reverse=True)
            if not is_patched:
                earlier[llvm_cpu] = originals[original] = model.index, agrees


def _is_model_of(model: Column, hardware: Column) -> bool:
    ours, theirs = model.run.host, hardware.run.host
    return (
        model.run.origin is Origin.MODEL
        and hardware.run.origin is not Origin.MODEL
        and not theirs.emulated
        and (ours.target, ours.cpu, ours.core) == (theirs.target, theirs.cpu, theirs.core)
    )


def _coverage(
    verdicts: Sequence[tuple[Difference, Verdict]], model: Column, hardware: Column, kind: str
) -> Json:
    measured = {name for name, form in hardware.forms.items() if form.status is Status.MEASURED}
    unchecked = measured - model.forms.keys()
    found = agreement(
        Counter(verdict for pair, verdict in verdicts if pair.figure.startswith(kind)),
        model.forms.values(),
        (form for name, form in hardware.forms.items() if name not in unchecked),
        stopped=all(run.header.partial for run in hardware.timeline.runs),
        only=kind,
    )
    note = f" The check left out {counted(len(unchecked), 'measured form')}." if unchecked else ""
    texts = {"coverage": coverage_text(found) + note, "cannotTell": why_no_share(found)}
    return {"total": found.judged, "agreeing": found.agreeing} | texts


def _pair(pair: Difference, verdict: Verdict, model: Column, hardware: Column) -> Json:
    form = hardware.forms[pair.form]
    prediction = figures_of(model.forms[pair.form]).get(pair.figure)
    traits = model.forms[pair.form].traits
    classes = (trait.removeprefix(CLASS_TRAIT) for trait in traits if trait.startswith(CLASS_TRAIT))
    return {
        "form": pair.form,
        "figure": pair.figure,
        "extension": form.extension,
        "opcode": form.llvm_opcode or model.forms[pair.form].llvm_opcode,
        "class": next(classes, None),
        "predicted": round(pair.cycles[0], 3),
        "measured": round(pair.cycles[1], 3),
        "kind": pair.after.kind,
        "agrees": verdict is Verdict.SAME,
        "unmodelled": prediction is not None and prediction.note == PLACEHOLDER_NOTE,
        "trapped": pair.trapped,
    }


def _error(pair: Json) -> float:
    """The ratio that the page shows. Against no cycles it shows the difference."""
    low, high = sorted(map(float, (pair["predicted"], pair["measured"])))
    return high / low if low >= LEAST_FOR_RATIO else 1 + high - low


def _progress(before: _Agrees | None, after: _Agrees, kind: str) -> Json:
    if before is None:
        return {"fixed": None, "broken": None}
    moved = [
        agrees for x, agrees in after.items() if x[1].startswith(kind) and before.get(x, agrees) != agrees
    ]
    return {"fixed": moved.count(True), "broken": moved.count(False)}
