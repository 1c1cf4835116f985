"""Gathers a session's results into a run, with a progress bar, saving as it goes if asked to."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from opbench.bench.ports.stored import with_stored_ports
from opbench.bench.sweep.choice import distinct, named_forms
from opbench.bench.sweep.lane import Options
from opbench.bench.sweep.session import Session
from opbench.results.records.run import FormResult, Run
from opbench.targets.model import Form

Save = Callable[[Sequence[FormResult]], None]

_SAVE_SECONDS = 2.0
_WORTH_A_BAR = 40


def measure_named(options: Options, what: Sequence[str]) -> tuple[Run, Mapping[str, list[Form]]]:
    """The run, and the forms that each name stood for."""
    with Session(options) as session:
        named = named_forms(session.target, what, options.settings)
        run = collect(session, session.begin(), distinct(named))
    # Ports are found with the usual operands only.
    return run if options.settings else with_stored_ports(run), named


def collect(session: Session, run: Run, forms: Sequence[Form], save: Save | None = None) -> Run:
    """`run` with these forms measured too. After Ctrl-C it has those done so far, and is partial."""
    results = {result.form: result for result in run.forms}
    unsaved: list[FormResult] = []
    saved_at = time.monotonic()
    wanted = [form for form in forms if form.name not in results]
    interrupted = False
    try:
        with _progress(len(wanted)) as advance:
            for result in session.measure(wanted):
                advance(result.form not in results)
                results[result.form] = result
                unsaved.append(result)
                if save and time.monotonic() > saved_at + _SAVE_SECONDS:
                    save(unsaved)
                    unsaved, saved_at = [], time.monotonic()
    except KeyboardInterrupt:
        interrupted = True
    finally:
        if save and unsaved:
            save(unsaved)
    order = {form.name: position for position, form in enumerate(forms)}
    ordered = sorted(results.values(), key=lambda result: order.get(result.form, -1))
    return replace(run, forms=tuple(ordered), partial=interrupted)


@contextmanager
def _progress(total: int) -> Iterator[Callable[[bool], None]]:
    """Gives a function to call for each result, with whether it is the form's first."""
    if total < _WORTH_A_BAR or not sys.stderr.isatty():
        yield lambda _: None
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # Its thread would run beside the measured code.
    with tqdm(total=total, unit=" forms", leave=False, mininterval=0.25, smoothing=0.02) as bar:
        revisits = 0

        def advance(is_first: bool) -> None:
            nonlocal revisits
            if not is_first:
                revisits += 1
                bar.set_postfix_str(f"{revisits} measured again", refresh=revisits % 16 == 1)
            bar.update(is_first)

        yield advance
