"""Takes a batch of forms through their plans' stages, on anything that times programs."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from opbench.bench.engine.program import FaultError, Timing
from opbench.bench.figures.experiments import Catalogue, Chain, Experiment
from opbench.bench.figures.plan import Plan
from opbench.bench.figures.timings import HelperCosts, Timings
from opbench.snippets.form_code import FormCode
from opbench.snippets.snippet import NoSnippetError

_Timed = dict[Experiment, Timing | Exception]
_UNDER_WAY = FaultError("it is being timed")


class Request(NamedTuple):
    form: str
    """Empty for a helper's probe."""
    experiment: Experiment
    block: bytes


class Timer(Protocol):
    def start(self, requests: Sequence[Request]) -> Any:
        """Gives what the other two take."""

    def first_timings(self, series: Any) -> Sequence[Timing | FaultError]:
        """Good enough to plan by."""

    def timings(self, series: Any) -> Sequence[Timing | FaultError]: ...


class Measured(NamedTuple):
    code: FormCode
    plan: Plan | None
    """None for a form that cannot be run."""
    timings: Timings


def measure(codes: Sequence[FormCode], catalogue: Catalogue, timer: Timer) -> list[Measured]:
    """A stage starts on the first timings of the last, whose later takes go on meanwhile."""
    probes: _Timed = {}
    costs, own = HelperCosts(probes), [_Timed() for _ in codes]
    plans = [Plan(catalogue.of(code.template)) if code.identity.template else None for code in codes]
    forms = [
        Measured(code, plan, Timings(timed, costs))
        for code, plan, timed in zip(codes, plans, own, strict=True)
    ]
    staged = [
        (x.code, timed, x.plan.stages(x.timings)) for x, timed in zip(forms, own, strict=True) if x.plan
    ]
    started = []
    while staged:
        stages = [(form, next(form[2], None)) for form in staged]
        staged = [form for form, stage in stages if stage is not None]
        requests, places = list[Request](), list[_Timed]()
        for (code, timed, _), stage in stages:
            for request in _requests(code, stage or (), timed, probes):
                requests.append(request)
                places.append(timed if request.form else probes)
        if requests:
            started.append((timer.start(requests), [x.experiment for x in requests], places))
            catalogue.library.forget_snippets()
            _record(timer.first_timings(started[-1][0]), *started[-1][1:])
    catalogue.library.save(codes)
    for series, experiments, places in started:
        _record(timer.timings(series), experiments, places)
    costs.forget()
    return forms


def _requests(
    code: FormCode, stage: Sequence[Experiment | str], timed: _Timed, probes: _Timed
) -> Iterator[Request]:
    for experiment in stage:
        if isinstance(experiment, str):
            continue
        assert experiment.piece
        try:
            yield Request(code.name, experiment, code.block(experiment.piece))
        except NoSnippetError as error:
            timed[experiment] = NoSnippetError(str(error))  # Its traceback would keep the batch alive.
        for probe in experiment.probes if isinstance(experiment, Chain) else ():
            for alone in (probe.burst, probe.full):
                if alone and alone not in probes:
                    probes[alone] = _UNDER_WAY
                    yield Request("", alone, alone.code.block)


def _record(
    timings: Sequence[Timing | FaultError], experiments: Sequence[Experiment], places: Sequence[_Timed]
) -> None:
    for timing, experiment, timed in zip(timings, experiments, places, strict=True):
        timed[experiment] = timing
