"""All that holding a model against a run shows."""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from opbench.results.analysis.agreement import Agreement, agreement
from opbench.results.analysis.comparison import Comparison, compare
from opbench.results.analysis.port_names import PortNames
from opbench.results.analysis.predictions import Answers, Prediction
from opbench.results.records.run import FormResult, Run


@dataclass(frozen=True, kw_only=True)
class Findings:
    comparison: Comparison
    """Of the model as `before` with the measured run as `after`."""
    agreement: Agreement
    forms: Mapping[str, FormResult]
    predictions: Mapping[str, Prediction]
    unpredicted: Mapping[str, str]
    ports: Mapping[str, list[str]]
    """For each form whose ports could be compared, the resources that its class lacks."""


def findings_of(
    model: Run, measured: Run, answers: Answers, threshold: float, ports: PortNames | None = None
) -> Findings:
    """Of the forms of `measured`, which may be fewer than the model's."""
    forms = {form.form: form for form in measured.forms}
    model = replace(model, forms=tuple(form for form in model.forms if form.form in forms))
    comparison = compare(model, measured, threshold)
    predictions = {
        name: one for name, one in answers.items() if name in forms and isinstance(one, Prediction)
    }
    lacking = {name: ports.lacking(forms[name], one) for name, one in predictions.items()} if ports else {}
    return Findings(
        comparison=comparison,
        agreement=agreement(comparison.verdicts, model.forms, measured.forms, measured.partial),
        forms=forms,
        predictions=predictions,
        unpredicted={name: one for name, one in answers.items() if name in forms and isinstance(one, str)},
        ports={name: resources for name, resources in lacking.items() if resources is not None},
    )
