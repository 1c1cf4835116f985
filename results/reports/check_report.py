"""A model's disagreements with a measured run, as JSON and for a terminal."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from opbench.results.analysis.agreement import Agreement
from opbench.results.analysis.clusters import Cluster, SplitClass
from opbench.results.analysis.comparison import Comparison, Group
from opbench.results.analysis.predictions import PLACEHOLDER_NOTE, Prediction
from opbench.results.records.run import FORMAT, FormResult
from opbench.results.records.run_json import Json, header_to_json
from opbench.results.reports.agreement_report import agreement_text, coverage_text, coverage_to_json
from opbench.results.reports.comparison_report import (
    GROUPS_SHOWN,
    MEMBERS_SHOWN,
    counts_to_json,
    difference_to_json,
)
from opbench.results.reports.text import counted, cycles_text, printable, printable_lines, run_title, table

_NAMES_SHOWN = 3


@dataclass(frozen=True)
class Check:
    comparison: Comparison
    """Of the model as `before` with the measured run as `after`."""
    agreement: Agreement
    forms: Mapping[str, FormResult]
    predictions: Mapping[str, Prediction | str]
    command_for: Callable[[str], str]
    """The shell command that asks the model about a line of assembly."""
    clusters: tuple[Sequence[Cluster], Sequence[SplitClass]] | None = None

    @cached_property
    def ranked(self) -> list[Group]:
        return sorted(self.comparison.groups, key=self.is_unmodelled)

    @property
    def unpredicted(self) -> dict[str, str]:
        return {form: reason for form, reason in self.predictions.items() if isinstance(reason, str)}

    def is_unmodelled(self, group: Group) -> bool:
        predictions = (self.predictions[member.form] for member in group.members)
        return all(isinstance(one, Prediction) and one.is_placeholder for one in predictions)

    def commands(self, name: str) -> tuple[str, str]:
        """Those that reproduce the prediction and the measurement."""
        example = self.forms[name].example
        return self.command_for(example.text if example else ""), shlex.join(["opbench", "measure", name])


def to_json(check: Check) -> Json:
    data: Json = {
        "format": FORMAT,
        "runs": [header_to_json(check.comparison.before), header_to_json(check.comparison.after)],
        "coverage": coverage_to_json(check.agreement),
        "agreement": check.agreement.share,
        "counts": counts_to_json(check.comparison),
        "differences": [
            {
                **difference_to_json(difference, rank),
                "llvm_opcode": check.forms[difference.form].llvm_opcode,
                **dict(zip(("command", "measure_command"), check.commands(difference.form), strict=True)),
            }
            for rank, group in enumerate(check.ranked, start=1)
            for difference in group.members
        ],
        "unpredicted": [{"form": form, "reason": reason} for form, reason in check.unpredicted.items()],
    }
    if check.clusters:
        clusters, classes = check.clusters
        data["clusters"] = [_cluster_to_json(cluster) for cluster in clusters]
        data["split_classes"] = [
            {
                "latency": split.prediction.latency,
                "throughput": split.prediction.throughput,
                "uops": split.prediction.uops,
                "resources": dict(split.prediction.resources),
                "clusters": [_cluster_to_json(cluster) for cluster in split.clusters],
            }
            for split in classes
        ]
    return data


def _cluster_to_json(cluster: Cluster) -> Json:
    forms = [form.form for form in cluster.forms]
    return {"latency": cluster.latency, "throughput": cluster.throughput, "forms": forms}


def to_text(check: Check, everything: bool = False) -> str:
    comparison = check.comparison
    runs = [f"model:    {run_title(comparison.before)}", f"measured: {run_title(comparison.after)}"]
    body = _cluster_parts(*check.clusters, everything) if check.clusters else _ranking(check, everything)
    parts = [
        f"{coverage_text(check.agreement)}\n{agreement_text(check.agreement)}",
        "\n".join(map(printable, runs)),
        *body,
    ]
    if unpredicted := check.unpredicted:
        parts.append(
            f"llvm-mca has no prediction for {counted(len(unpredicted), 'form')}; "
            f"`opbench show {comparison.before.id} --status skipped` says why."
        )
    return printable_lines("\n\n".join(parts))


def _ranking(check: Check, everything: bool) -> Iterator[str]:
    shown = check.ranked if everything else check.ranked[:GROUPS_SHOWN]
    for rank, group in enumerate(shown, start=1):
        kind = group.members[0].figure.partition(" ")[0]
        title = f"{rank}. {kind}: LLVM says {cycles_text(group.before)}, measured {cycles_text(group.after)}"
        members = group.members if everything else group.members[:MEMBERS_SHOWN]
        rows = [
            [one.form, check.forms[one.form].llvm_opcode or "-", one.figure, cycles_text(one.after)]
            for one in members
        ]
        lines = table(rows, ("form", "LLVM opcode", "figure", "measured"), "lllr").split("\n")
        if rest := len(group.members) - len(members):
            lines.append(f"... and {rest:,} alike")
        for member in members if everything else members[:1]:
            lines += [f"$ {command}" for command in check.commands(member.form)]
        note = f" ({PLACEHOLDER_NOTE})" if check.is_unmodelled(group) else ""
        yield "\n    ".join([title + note, *lines])
    yield from _left_out(len(check.ranked) - len(shown), "more group")


def _cluster_parts(
    clusters: Sequence[Cluster], classes: Sequence[SplitClass], everything: bool
) -> Iterator[str]:
    limit = None if everything else GROUPS_SHOWN
    yield f"Forms that measure alike: {counted(len(clusters), 'cluster')}\n" + _cluster_table(
        clusters[:limit], everything
    )
    yield from _left_out(len(clusters) - len(clusters[:limit]), "more cluster")
    yield f"Scheduling classes whose members do not measure alike: {len(classes):,}"
    for rank, split in enumerate(classes[:limit], start=1):
        model = split.prediction
        units = ", ".join(f"{name} {cycles:g}" for name, cycles in model.resources) or "no units"
        title = (
            f"{rank}. LLVM says latency {model.latency}, throughput {_number(model.throughput)}, "
            f"{counted(model.uops, 'µop')} on {units}"
        )
        shown = split.clusters if everything else split.clusters[:MEMBERS_SHOWN]
        lines = _cluster_table(shown, everything).split("\n")
        yield "\n    ".join([title, *lines, *_left_out(len(split.clusters) - len(shown), "more cluster")])
    yield from _left_out(len(classes) - len(classes[:limit]), "more split")


def _cluster_table(clusters: Sequence[Cluster], everything: bool) -> str:
    rows = []
    for cluster in clusters:
        shown = cluster.forms if everything else cluster.forms[:_NAMES_SHOWN]
        values = [_number(cluster.latency), _number(cluster.throughput), str(len(cluster.forms))]
        for form in shown:
            rows.append([*values, form.form, form.llvm_opcode or "-"])
            values = ["", "", ""]
    return table(
        rows, ("latency", "throughput", "forms", "form" if everything else "such as", "LLVM opcode"), "rrrll"
    )


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _left_out(count: int, noun: str) -> list[str]:
    return [f"... and {counted(count, noun)}; --all lists them."] if count else []
