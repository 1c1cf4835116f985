"""The public Python interface. Each function does what the command of its name does."""

import math
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from opbench.bench.llvm.answers import with_opcodes
from opbench.bench.llvm.check import check_run
from opbench.bench.ports.stored import stored_figures, with_stored_ports
from opbench.bench.ports.survey import Search
from opbench.bench.probe import table as probe_table
from opbench.bench.probe.stored import keep
from opbench.bench.probe.survey import survey
from opbench.bench.sweep.choice import distinct, named_forms, swept_forms
from opbench.bench.sweep.collector import collect, measure_named
from opbench.bench.sweep.confirming import confirmed
from opbench.bench.sweep.diagnosis import Diagnosis, diagnose
from opbench.bench.sweep.options import MAX_SECONDS, Options
from opbench.bench.sweep.session import Session
from opbench.bench.sweep.sweeper import start_sweep
from opbench.bench.usercode.conditions import conditions_of
from opbench.bench.usercode.inputs import Input, InputKind, Reading
from opbench.bench.usercode.predicting import predict_code
from opbench.bench.usercode.running import TIMEOUT, run_code
from opbench.results.analysis.comparison import compare_sources
from opbench.results.analysis.defaults import DEFAULT_MIN_COVERAGE, DEFAULT_THRESHOLD
from opbench.results.analysis.regressions import find_all, rules_since
from opbench.results.analysis.sources import Source, source_of, sources
from opbench.results.formats.detect import read_any
from opbench.results.records import run_json
from opbench.results.records.run import FormResult, Run
from opbench.results.reports import api_reports
from opbench.results.reports.api_reports import CheckReport, GateReport, Report
from opbench.results.store import lookup
from opbench.results.store.store import Store, check_label
from opbench.snippets.generated import GeneratedForm, generate_forms
from opbench.targets import registry
from opbench.targets.description import FormDescription, describe_form
from opbench.targets.errors import InputError, OpbenchError

__all__ = [
    "CheckReport",
    "Diagnosis",
    "FormDescription",
    "FormResult",
    "GateReport",
    "GeneratedForm",
    "InputError",
    "OpbenchError",
    "Report",
    "Run",
    "check",
    "compare",
    "describe",
    "doctor",
    "generate",
    "import_run",
    "load",
    "measure",
    "ports",
    "predict",
    "probe",
    "regressions",
    "run",
    "runs",
    "sweep",
    "to_json",
]

_Path = str | os.PathLike[str]
_Run = Run | _Path
"""A run, or what `load` takes."""
_Texts = str | Iterable[str]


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
    return with_stored_ports(_whole(measure_named(options, _named(what))[0]))


def sweep(
    *,
    extensions: _Texts = (),
    only: _Texts = (),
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
    swept = _whole(start_sweep(options, _listed(extensions), _listed(only), label).run)
    with Store() as store:
        return store.load(swept.id or "")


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


def ports(*what: str, cpu: int | None = None, precision: str = "normal", clock: str = "auto") -> Run:
    """Finds the ports of the forms named, or of all, and keeps them in the store."""
    with Store() as store, Session(Options(cpu, precision, clock)) as session:
        named = named_forms(session.target, what)
        forms = distinct(named) if named else swept_forms(session.target, session.features)
        names = [form.name for form in forms]
        figures = stored_figures(store, session.host, names) or _whole(
            collect(session, session.begin(), names)
        )
        search = Search(session, store, figures, is_whole=not named)
        search.complete()
    if search.was_stopped:
        raise KeyboardInterrupt
    return search.run


def probe(*names: str, cpu: int | None = None, precision: str = "normal") -> Run:
    """Runs the probes named, or all, and keeps their values in the store. The run has them as `structure`."""
    found = survey(probe_table.named(names), cpu, precision)
    with Store() as store:
        return _whole(keep(store, found) if found.structure else found)


def run(
    *files: _Path,
    asm: _Texts = (),
    hex: _Texts = (),
    blocks: _Path | None = None,
    symbols: _Texts = (),
    whole: bool = False,
    raw: bool = False,
    syntax: str | None = None,
    cc: str | None = None,
    cflags: str | None = None,
    data: _Path | None = None,
    working_set: int | str | None = None,
    unroll: int | None = None,
    explain: bool = False,
    timeout: float = TIMEOUT,
    cpu: int | None = None,
    precision: str = "normal",
) -> Report:
    """Times code in the sandbox. A snippet that fails is among the results, with its reason."""
    reading = Reading(syntax, _listed(symbols), whole, raw, cc, cflags)
    inputs, conditions = _inputs(files, asm, hex, blocks), conditions_of(data, working_set, unroll, explain)
    timed = run_code(inputs, reading, Options(cpu, precision), timeout, conditions=conditions)
    if timed.is_partial:
        raise KeyboardInterrupt
    return api_reports.of_timings(timed.host, timed.is_sandboxed, timed.snippets, timed.warnings)


def predict(
    *files: _Path,
    on: _Run | Iterable[_Run],
    asm: _Texts = (),
    hex: _Texts = (),
    blocks: _Path | None = None,
    symbols: _Texts = (),
    whole: bool = False,
    raw: bool = False,
    syntax: str | None = None,
    cc: str | None = None,
    cflags: str | None = None,
    explain: bool = False,
) -> Report:
    reading = Reading(syntax, _listed(symbols), whole, raw, cc, cflags)
    given = [on] if isinstance(on, Run | str | os.PathLike) else on
    cores = [one if isinstance(one, Run) else os.fspath(one) for one in given]
    found = predict_code(_inputs(files, asm, hex, blocks), reading, cores, explain)
    return api_reports.of_predictions(found.runs, found.snippets, found.warnings)


def compare(
    before: _Run,
    after: _Run,
    *what: str,
    threshold: float = 100 * DEFAULT_THRESHOLD,
    min_coverage: float = 100 * DEFAULT_MIN_COVERAGE,
    confirm: bool = False,
) -> GateReport:
    limits = _threshold(threshold), _coverage(min_coverage)
    with Store() as store:
        old, new = _source(store, before, "BEFORE"), _source(store, after, "AFTER")
        comparison = compare_sources(old, new, *limits, what)
        if confirm:
            comparison, _ = confirmed(
                comparison, new, lambda again: compare_sources(old, again, *limits, what)
            )
        return api_reports.of_comparison(comparison)


def regressions(
    *runs: _Run,
    since: _Run | None = None,
    threshold: float = 100 * DEFAULT_THRESHOLD,
    min_coverage: float = 100 * DEFAULT_MIN_COVERAGE,
) -> GateReport:
    """Of the runs given, or of all that are stored."""
    with Store() as store:
        accepted = None if since is None else _source(store, since, "since")
        rules = rules_since(accepted, _threshold(threshold), _coverage(min_coverage))
        given = [_source(store, one, f"run {at}") for at, one in enumerate(runs, start=1)]
        where = "among those given" if runs else f"in {store.path}"
        return api_reports.of_regressions(find_all(given or sources(store, ()), rules, where))


def check(
    run: _Run,
    *what: str,
    threshold: float = 100 * DEFAULT_THRESHOLD,
    llvm_mca: str | None = None,
    llvm_cpu: str | None = None,
    llvm_source: _Path | None = None,
    llvm_tblgen: str | None = None,
    patch: bool = False,
    new_model: str | None = None,
    weigh: _Path | None = None,
) -> CheckReport:
    """Holds LLVM's model against a run, and keeps the model's predictions in the store."""
    measured = run if isinstance(run, Run) else lookup.resolve(os.fspath(run), snippets=False)
    measured = with_opcodes(measured, registry.load(measured.host.target))
    found = check_run(
        measured,
        _threshold(threshold),
        forms=[form.form for form in measured.select(*what).forms] if what else None,
        llvm_mca=llvm_mca,
        llvm_cpu=llvm_cpu,
        llvm_source=None if llvm_source is None else os.fspath(llvm_source),
        llvm_tblgen=llvm_tblgen,
        patch=patch,
        new_model=new_model,
        weigh=None if weigh is None else os.fspath(weigh),
        keep=_kept,
    )
    return api_reports.of_check(found)


def import_run(run: _Run, *, label: str | None = None, core: str | None = None) -> Run:
    """Stores a run, or a file that `opbench import` takes. Returns it as stored."""
    check_label(label)
    if not isinstance(run, Run):
        path = os.fspath(run)
        run, unmatched = read_any(path, core)
        if unmatched:
            message = f"{path}: left out {len(unmatched):,} that match no form, such as {unmatched[0]!r}"
            warnings.warn(message, stacklevel=2)
    with Store() as store:
        return store.load(store.save_once(run, label)[0])


def runs() -> list[dict[str, Any]]:
    """A flat record of each stored run, oldest first."""
    with Store() as store:
        return list(map(api_reports.summary_record, store.runs()))


def load(run: _Path) -> Run:
    """A stored run by its id or label, `latest`, or a JSON file by its path."""
    return lookup.resolve(os.fspath(run))


def to_json(run: Run) -> str:
    """What `--json` prints."""
    return run_json.dumps(run)


def _named(what: tuple[str, ...]) -> tuple[str, ...]:
    if not what or not all(isinstance(name, str) for name in what):
        raise InputError("name one or more instructions, each as an argument of its own")
    return what


def _listed(names: _Texts) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _inputs(files: Iterable[_Path], asm: _Texts, hex: _Texts, blocks: _Path | None) -> list[Input]:
    inputs = [Input(InputKind.FILE, os.fspath(file)) for file in files]
    inputs += [Input(InputKind.ASM, text) for text in _listed(asm)]
    inputs += [Input(InputKind.HEX, text) for text in _listed(hex)]
    inputs += [] if blocks is None else [Input(InputKind.BLOCKS, os.fspath(blocks))]
    if not inputs:  # The commands would wait for standard input.
        raise InputError("give some code: a file's path, asm=, hex= or blocks=")
    return inputs


def _source(store: Store, run: _Run, name: str) -> Source:
    return source_of(run, name) if isinstance(run, Run) else sources(store, [os.fspath(run)])[0]


def _kept(model: Run) -> Run:
    with Store() as store:
        return replace(model, id=store.save_once(model)[0])


def _threshold(percent: float) -> float:
    if not 0 <= percent < math.inf:
        raise InputError(f"threshold is a percentage such as 5, not {percent!r}")
    return percent / 100


def _coverage(percent: float) -> float:
    # Taken at its word, 0.9 would let next to anything pass.
    if not (percent == 0 or 1 <= percent <= 100):
        raise InputError(f"min_coverage is a percentage, 0 or from 1 to 100, not {percent!r}")
    return percent / 100


def _settings(operands: Mapping[str, str | int] | None) -> tuple[tuple[str, str], ...]:
    return tuple((name, str(value)) for name, value in (operands or {}).items())


def _whole(run: Run) -> Run:
    """A command prints what it has after Ctrl-C, but a program must be stopped by it."""
    if run.partial:
        raise KeyboardInterrupt
    return run
