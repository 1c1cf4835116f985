"""The public Python interface. Each function does what the command of its name does."""

from collections.abc import Iterable, Mapping

from opbench.bench.sweep.choice import distinct, named_forms
from opbench.bench.sweep.collector import measure_named
from opbench.bench.sweep.diagnosis import Diagnosis, diagnose
from opbench.bench.sweep.options import MAX_SECONDS, Options
from opbench.bench.sweep.session import Session
from opbench.bench.sweep.sweeper import start_sweep
from opbench.results.records import run_json
from opbench.results.records.run import Run
from opbench.results.store import lookup
from opbench.snippets.generated import GeneratedForm, generate_forms
from opbench.targets import registry
from opbench.targets.description import FormDescription, describe_form
from opbench.targets.errors import InputError, OpbenchError

__all__ = [
    "Diagnosis",
    "FormDescription",
    "GeneratedForm",
    "InputError",
    "OpbenchError",
    "Run",
    "describe",
    "doctor",
    "generate",
    "load",
    "measure",
    "sweep",
    "to_json",
]


def measure(
    *what: str,
    operands: Mapping[str, str | int] | None = None,
    alignment: bool = False,
    cpu: int | None = None,
    precision: str = "normal",
    clock: str = "auto",
) -> Run:
    """Measures the forms named. One that cannot be measured is in the run, with its reason."""
    options = Options(cpu, precision, clock, alignment, _settings(operands))
    return _whole(measure_named(options, _named(what))[0])


def sweep(
    *,
    extensions: str | Iterable[str] = (),
    only: str | Iterable[str] = (),
    label: str | None = None,
    cpu: int | None = None,
    precision: str = "normal",
    clock: str = "auto",
    max_time: float = MAX_SECONDS,
) -> Run:
    """Measures every form that this CPU runs, and keeps the run in the store."""
    if not max_time >= 0:
        raise InputError(f"max_time is a number of seconds, not {max_time!r}")
    options = Options(cpu, precision, clock, max_seconds=max_time)
    return _whole(start_sweep(options, _listed(extensions), _listed(only), label).run)


def describe(*what: str, target: str | None = None) -> list[FormDescription]:
    model = registry.named_or_native(target)
    return [describe_form(model, form) for form in distinct(named_forms(model, _named(what)))]


def generate(
    *what: str,
    target: str | None = None,
    operands: Mapping[str, str | int] | None = None,
    alignment: bool = False,
) -> list[GeneratedForm]:
    model, settings = registry.named_or_native(target), _settings(operands)
    forms = distinct(named_forms(model, _named(what), settings))
    return list(generate_forms(model, forms, settings, alignment))


def doctor(*, cpu: int | None = None, clock: str = "auto") -> Diagnosis:
    with Session(Options(cpu=cpu, clock=clock)) as session:
        return diagnose(session)


def load(run: str) -> Run:
    """A stored run by its id or label, `latest`, or a JSON file by its path."""
    return lookup.resolve(run)


def to_json(run: Run) -> str:
    """What `--json` prints."""
    return run_json.dumps(run)


def _named(what: tuple[str, ...]) -> tuple[str, ...]:
    if not what or not all(isinstance(name, str) for name in what):
        raise InputError("name one or more instructions, each as an argument of its own")
    return what


def _listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _settings(operands: Mapping[str, str | int] | None) -> tuple[tuple[str, str], ...]:
    return tuple((name, str(value)) for name, value in (operands or {}).items())


def _whole(run: Run) -> Run:
    """A command prints what it has after Ctrl-C, but a program must be stopped by it."""
    if run.partial:
        raise KeyboardInterrupt
    return run
