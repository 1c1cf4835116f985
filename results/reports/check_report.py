"""A model's disagreements with a measured run, as JSON and for a terminal."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from opbench.results.analysis.clusters import Cluster, SplitClass, analyse
from opbench.results.analysis.faults import Fault, rank_faults
from opbench.results.analysis.findings import Findings
from opbench.results.analysis.levels import levels
from opbench.results.analysis.model_structure import Part
from opbench.results.analysis.predictions import PLACEHOLDER_NOTE, Prediction
from opbench.results.records.run import FORMAT
from opbench.results.records.run_json import Json, summary_to_json
from opbench.results.records.text import (
    counted,
    cycles_text,
    measure_command,
    ports_text,
    run_title,
)
from opbench.results.reports import model_structure_report, patch_report
from opbench.results.reports.agreement_report import agreement_text, coverage_text, coverage_to_json
from opbench.results.reports.comparison_report import (
    GROUPS_SHOWN,
    MEMBERS_SHOWN,
    counts_to_json,
    difference_to_json,
)
from opbench.results.reports.terminal import Style, paint, paragraph, table

_NAMES_SHOWN = 3
_INDENT = "    "


@dataclass(frozen=True)
class Check:
    findings: Findings
    counts_executed: bool = False
    """The µops compared are those on the run's ports."""
    commands: Mapping[str, str] = field(default_factory=dict)
    """For each form, the shell command that asks llvm-mca about it."""
    structure: Sequence[Part] = ()
    """Empty unless the model was read from its source."""
    usage: Mapping[str, int] | None = None
    with_clusters: bool = False
    patch: patch_report.PatchReport | None = None
    warnings: Sequence[str] = ()
    """Why the model may be the wrong one to blame."""

    @cached_property
    def faults(self) -> list[Fault]:
        found = self.findings
        wrong_ports = {form: resources for form, resources in found.ports.items() if resources}
        return rank_faults(found.comparison, found.forms, found.predictions, wrong_ports, self.usage)

    @cached_property
    def clusters(self) -> tuple[list[Cluster], list[SplitClass]]:
        found = self.findings
        run = replace(found.comparison.after, forms=tuple(found.forms.values()))
        return analyse(run, found.predictions, found.comparison.threshold)


def to_json(check: Check) -> Json:
    found = check.findings
    data: Json = {
        "format": FORMAT,
        "runs": [summary_to_json(found.comparison.before), summary_to_json(found.comparison.after)],
        "coverage": coverage_to_json(found.agreement),
        "agreement": found.agreement.share,
        "counts": counts_to_json(found.comparison),
        "differences": [
            {
                **difference_to_json(difference, rank, found.comparison.after),
                "llvm_opcode": found.forms[difference.form].llvm_opcode,
                "command": check.commands.get(difference.form),
            }
            for rank, fault in enumerate(check.faults, start=1)
            for difference in fault.differences
        ],
        "groups": [_fault_to_json(fault, rank, found) for rank, fault in enumerate(check.faults, start=1)],
        "structure": model_structure_report.to_json(check.structure),
        "unpredicted": [{"form": form, "reason": reason} for form, reason in found.unpredicted.items()],
    }
    if check.with_clusters:
        clusters, classes = check.clusters
        data["clusters"] = [_cluster_to_json(cluster) for cluster in clusters]
        data["split_classes"] = [
            {
                **_prediction_to_json(split.prediction),
                "clusters": [_cluster_to_json(cluster) for cluster in split.clusters],
            }
            for split in classes
        ]
    if check.patch:
        data["patch"] = patch_report.to_json(check.patch)
    return data


def _fault_to_json(fault: Fault, rank: int, found: Findings) -> Json:
    data: Json = {"group": rank, "forms": list(fault.errors), "oddity": fault.is_oddity, "uses": fault.uses}
    if fault.sched_class:
        data |= _prediction_to_json(found.predictions[next(iter(fault.errors))])
        data["ports"] = [
            {"form": form, "measured": ports_text(found.forms[form].ports), "lacking": resources}
            for form, resources in fault.ports.items()
        ]
    return data


def _prediction_to_json(model: Prediction) -> Json:
    data: Json = {"latency": model.latency, "throughput": model.throughput, "uops": model.uops}
    if model.sched_class:
        data |= {
            "class": model.sched_class.name,
            "sources": [one._asdict() for one in model.sched_class.sources],
        }
    return data | {"resources": dict(model.resources)}


def _cluster_to_json(cluster: Cluster) -> Json:
    forms = [form.form for form in cluster.forms]
    return {"latency": cluster.latency, "throughput": cluster.throughput, "forms": forms}


def to_text(check: Check, everything: bool = False) -> str:
    found = check.findings
    model, measured = found.comparison.before, found.comparison.after
    lead = [coverage_text(found.agreement), agreement_text(found.agreement)]
    if check.counts_executed:
        lead.append(
            "The model counts the µops that execute, so those on the run's ports are compared with it."
        )
    if found.ports:
        right = sum(not resources for resources in found.ports.values())
        lead.append(
            f"Its resources match the ports of {right:,} of the {counted(len(found.ports), 'form')} compared."
        )
    runs = [paragraph(run_title(model), "model:    "), paragraph(run_title(measured), "measured: ")]
    body = _cluster_parts(*check.clusters, everything) if check.with_clusters else _ranking(check, everything)
    parts = ["\n".join(map(paragraph, lead)), "\n".join(runs), *body]
    if found.unpredicted:
        advice = f"; `opbench show {model.id} --status skipped` says why" if model.id else ""
        parts.append(
            paragraph(f"There is no prediction for {counted(len(found.unpredicted), 'form')}{advice}.")
        )
    parts.append(model_structure_report.to_text(check.structure, everything))
    if check.patch:
        parts.append(patch_report.to_text(check.patch, everything))
    return "\n\n".join(parts)


def _ranking(check: Check, everything: bool) -> Iterator[str]:
    shown = check.faults if everything else check.faults[:GROUPS_SHOWN]
    for rank, fault in enumerate(shown, start=1):
        yield "\n".join([_heading(rank, _fault_title(fault, check)), *_fault_lines(fault, check, everything)])
    yield from _left_out(len(check.faults) - len(shown), "more group")


def _heading(rank: int, title: str) -> str:
    return paragraph(title, f"{rank}. ", _INDENT, Style.STRONG)


def _fault_title(fault: Fault, check: Check) -> str:
    if fault.sched_class:
        title = f"{fault.sched_class.name}: {counted(len(fault.errors), 'form')}"
    else:
        typical = sorted(fault.differences, key=lambda one: one.cycles)[len(fault.differences) // 2]
        kind = typical.figure.partition(" ")[0]
        title = f"{kind}: LLVM says {cycles_text(typical.before)}, measured {cycles_text(typical.after)}"
    notes = [] if fault.uses is None else [f"{counted(fault.uses, 'use')} in the program"]
    if all(check.findings.predictions[form].is_placeholder for form in fault.errors):
        notes.append(PLACEHOLDER_NOTE)
    elif fault.is_oddity:
        notes.append("system or microcoded")
    return title + f" ({'; '.join(notes)})" * bool(notes)


def _fault_lines(fault: Fault, check: Check, everything: bool) -> Iterator[str]:
    forms = check.findings.forms
    if fault.sched_class:
        places = (f"{file}:{line}: {name}" for name, file, line in fault.sched_class.sources)
        for text in (*places, _says(check.findings.predictions[next(iter(fault.errors))])):
            yield paragraph(text, _INDENT, _INDENT + "  ")
    rows = [[one.form, one.figure, cycles_text(one.after)] for one in fault.differences]
    rows += [[form, f"runs on {', '.join(resources)}", ""] for form, resources in fault.ports.items()]
    if fault.sched_class and not everything:
        rows = _one_of_each(fault, rows)
    shown = rows if everything else rows[:MEMBERS_SHOWN]
    cells = [[form, forms[form].llvm_opcode or "-", *rest] for form, *rest in shown]
    headers = ("form", "LLVM opcode", "figure", "measured", "alike")[: len(cells[0])]
    yield table(cells, headers, "llwrr"[: len(headers)], len(_INDENT))
    if len(rows) > len(shown):
        yield f"{_INDENT}... and {len(rows) - len(shown):,} more"
    for form in dict.fromkeys(row[0] for row in (rows if everything else rows[:1])):
        for command in filter(None, (check.commands.get(form), measure_command(form))):
            yield _INDENT + paint(f"$ {command}", Style.COMMAND)


def _one_of_each(fault: Fault, rows: Sequence[list[str]]) -> list[list[str]]:
    """One row for those that measure alike, with their number."""
    level = levels(one.cycles[1] for one in fault.differences)
    keys: list[object] = [
        (x.figure.partition(" ")[0], x.after.kind, level[x.cycles[1]]) for x in fault.differences
    ]
    keys += [tuple(row[1:]) for row in rows[len(keys) :]]
    alike = defaultdict(list)
    for key, row in zip(keys, rows, strict=True):
        alike[key].append(row)
    # With a program to weigh by, its commonest forms already come first.
    groups = sorted(alike.values(), key=len, reverse=True) if fault.uses is None else alike.values()
    return [[*group[0], f"{len(group):,}"] for group in groups]


def _says(model: Prediction) -> str:
    units = ", ".join(f"{name} {cycles:g}" for name, cycles in model.resources) or "no units"
    return (
        f"LLVM says latency {model.latency}, throughput {_number(model.throughput)}, "
        f"{counted(model.uops, 'µop')} on {units}"
    )


def _cluster_parts(
    clusters: Sequence[Cluster], classes: Sequence[SplitClass], everything: bool
) -> Iterator[str]:
    limit = None if everything else GROUPS_SHOWN
    title = paint(f"Forms that measure alike: {counted(len(clusters), 'cluster')}", Style.STRONG)
    yield f"{title}\n{_cluster_table(clusters[:limit], everything)}"
    yield from _left_out(len(clusters) - len(clusters[:limit]), "more cluster")
    yield paint(f"Scheduling classes whose members do not measure alike: {len(classes):,}", Style.STRONG)
    for rank, split in enumerate(classes[:limit], start=1):
        named = split.prediction.sched_class
        title = _heading(rank, f"{f'{named}: ' if named else ''}{_says(split.prediction)}")
        shown = split.clusters if everything else split.clusters[:MEMBERS_SHOWN]
        more = (_INDENT + line for line in _left_out(len(split.clusters) - len(shown), "more cluster"))
        yield "\n".join([title, _cluster_table(shown, everything, len(_INDENT)), *more])
    yield from _left_out(len(classes) - len(classes[:limit]), "more split")


def _cluster_table(clusters: Sequence[Cluster], everything: bool, indent: int = 0) -> str:
    rows = []
    for cluster in clusters:
        shown = cluster.forms if everything else cluster.forms[:_NAMES_SHOWN]
        values = [_number(cluster.latency), _number(cluster.throughput), str(len(cluster.forms))]
        for form in shown:
            rows.append([*values, form.form, form.llvm_opcode or "-"])
            values = ["", "", ""]
    headers = ("latency", "throughput", "forms", "form" if everything else "such as", "LLVM opcode")
    return table(rows, headers, "rrrll", indent)


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _left_out(count: int, noun: str) -> list[str]:
    return [f"... and {counted(count, noun)}; --all lists them."] if count else []
