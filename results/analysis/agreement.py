"""How far a model agrees with a run, and how much of the run that rests on."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from opbench.results.analysis.comparison import Verdict
from opbench.results.records.run import FormResult, Status

LEAST_COVERAGE = 0.5
"""The figures that stay stable on a busy host are the simple ones, so a minority is no fair sample."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Agreement:
    """Counts of figures. A form has at most a latency, a throughput and a number of µops."""

    agreeing: int
    judged: int
    unstable: int
    unpredicted: int
    """Of forms that the model gave no answer for."""
    unmeasured: int
    """That the run tried for, and has no value of."""
    bounds: int
    """Upper bounds that leave room for the model's value. They do not count against the coverage."""
    stopped: bool = False
    """The run was stopped, and nothing says how much it lacks."""

    @property
    def total(self) -> int:
        return self.judged + self.unstable + self.unpredicted + self.unmeasured

    @property
    def share(self) -> float | None:
        """None where too little was judged for a share to say anything of the model."""
        is_fair = self.judged and self.judged >= LEAST_COVERAGE * self.total and not self.stopped
        return self.agreeing / self.judged if is_fair else None


def agreement(
    verdicts: Mapping[Verdict, int],
    model: Iterable[FormResult],
    measured: Iterable[FormResult],
    stopped: bool = False,
    only: str = "",
) -> Agreement:
    """With `only`, the verdicts are of the latencies or of the throughputs alone."""
    counts = Counter(verdicts)
    refused = {form.form for form in model if form.status is not Status.MEASURED}
    unpredicted = unmeasured = 0
    for form in measured:
        if form.status is Status.SKIPPED:
            continue
        kinds = {"latency": form.latency, "throughput": form.throughput}
        present = {kind for kind, figures in kinds.items() if figures}
        tried = {gap.figure.partition(" ")[0] for gap in form.gaps} & kinds.keys() if present else set(kinds)
        wanted = {only} if only else kinds.keys()
        unmeasured += len((tried - present) & wanted)
        unpredicted += len(present & wanted) * (form.form in refused)
    return Agreement(
        agreeing=counts[Verdict.SAME],
        judged=counts[Verdict.SAME] + counts[Verdict.SLOWER] + counts[Verdict.FASTER],
        unstable=counts[Verdict.UNSTABLE],
        unpredicted=unpredicted,
        unmeasured=unmeasured,
        bounds=counts[Verdict.UNDECIDED],
        stopped=stopped,
    )
