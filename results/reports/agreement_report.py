"""A model's coverage and agreement in words, the same in a terminal and on the dashboard."""

import math

from opbench.results.analysis.agreement import Agreement
from opbench.results.records.run_json import Json
from opbench.results.records.text import counted


def percent(share: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{math.floor(share * 1000 + 1e-9) / 10:.1f}%"


def coverage_to_json(found: Agreement) -> Json:
    names = ("judged", "total", "unstable", "unpredicted", "unmeasured", "bounds")
    return {name: getattr(found, name) for name in names}


def coverage_text(found: Agreement) -> str:
    share = f" ({percent(found.judged / found.total)})" if found.total else ""
    text = f"Compared {found.judged:,} of {counted(found.total, 'figure')}{share}."
    reasons = {
        "unstable": found.unstable,
        "with no prediction": found.unpredicted,
        "not measured": found.unmeasured,
    }
    if missing := [f"{count:,} {why}" for why, count in reasons.items() if count]:
        text += f" Not compared: {', '.join(missing)}."
    if found.bounds:
        text += f" Left aside: {counted(found.bounds, 'upper bound')} that the model does not exceed."
    return text


def why_no_share(found: Agreement) -> str | None:
    if found.share is not None:
        return None
    if found.stopped:
        cause, advice = "the sweep was stopped", "Finish it with `opbench sweep --resume RUN`."
    else:
        cause = "too few figures could be compared" if found.judged else "no figure could be compared"
        if found.unpredicted > found.unstable + found.unmeasured:
            advice = "The model covers little of this run: is it of the right CPU?"
        elif found.unstable + found.unmeasured:
            advice = "Sweep again, on a quieter host if you can."
        else:
            advice = "Measure more forms."
    return f"Cannot tell how well the model agrees: {cause}. {advice}"


def agreement_text(found: Agreement) -> str:
    if found.share is None:
        return why_no_share(found) or ""
    return f"The model agrees with {found.agreeing:,} ({percent(found.share)}) of those compared."
