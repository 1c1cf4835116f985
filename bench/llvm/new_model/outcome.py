"""What a new model mends and makes worse beside its parent, and why some forms still disagree."""

from collections.abc import Mapping

from opbench.bench.llvm.new_model.make import Made
from opbench.bench.llvm.patch.evidence import Obstacle
from opbench.bench.llvm.source_model import Placed
from opbench.results.analysis.faults import error_size
from opbench.results.analysis.findings import Findings
from opbench.results.records.run import is_trapped
from opbench.results.reports.patch_report import Outcome

_TOO_RARE = "it would need one more InstRW, for too few forms"
_NO_FIT = "no whole number of cycles gives the figure, or other forms of its opcode measure otherwise"


def outcome_of(made: Made, placed: Mapping[str, Placed], before: Findings, after: Findings) -> Outcome:
    old, new = _errors(before), _errors(after)

    def reason(form: str) -> str:
        if is_trapped(after.forms[form]):
            return str(Obstacle.TRAPPED)
        if after.predictions[form].is_placeholder and after.predictions[form].side_effects:
            return str(Obstacle.ODDITY)
        return _TOO_RARE if placed[form].opcode in made.would_mend else _NO_FIT

    schedule = made.source.schedule
    return Outcome(
        definitions=len(schedule.own("WriteRes")) + len(schedule.aliases),
        overrides=len(schedule.own("InstRW")),
        mended=[form for form in old if form not in new],
        worse=[
            form for form, error in new.items() if form in before.predictions and error > old.get(form, 0)
        ],
        left={form: reason(form) for form in new},
        unmeasured=(),
    )


def _errors(findings: Findings) -> dict[str, float]:
    errors: dict[str, float] = {}
    for one in (one for group in findings.comparison.groups for one in group.members):
        errors[one.form] = errors.get(one.form, 0) + error_size(*one.cycles)
    return errors
