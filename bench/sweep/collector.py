"""Gathers a session's results into a run, with a progress bar, saving as it goes if asked to."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from msgspec import structs

from opbench.bench.engine.program import precision_named
from opbench.bench.engine.stopwatch import Phase
from opbench.bench.sweep.choice import distinct, named_forms
from opbench.bench.sweep.options import Options
from opbench.bench.sweep.session import Session
from opbench.results.records.run import FormResult, Run
from opbench.results.reports.progress import progress_bar
from opbench.targets.model import Form

Save = Callable[[Sequence[FormResult]], None]

_NAMED_SECONDS, _NAMED_FORMS = 1.75, 200
"""Somebody is watching, so named forms wait only this long for quiet, and as long again for so many."""
_SAVE_SECONDS = 0.5
_WORTH_A_BAR = 40


def measure_named(options: Options, what: Sequence[str]) -> tuple[Run, Mapping[str, list[Form]]]:
    """The run, and the forms that each name stood for."""
    waiting = _NAMED_SECONDS * precision_named(options.precision).patience
    with Session(replace(options, max_seconds=waiting)) as session:
        named = named_forms(session.target, what, options.settings)
        forms = [form.name for form in distinct(named)]
        session.deadline += waiting * len(forms) / _NAMED_FORMS
        return collect(session, session.begin(), forms), named


def collect(session: Session, run: Run, forms: Sequence[str]) -> Run:
    """`run` with these forms too, and its unstable figures measured again."""
    results = {result.form: result for result in run.forms}
    header = gather(session, run, forms, lambda some: results.update({x.form: x for x in some}))
    order = {form: position for position, form in enumerate(forms)}
    return structs.replace(header, forms=tuple(sorted(results.values(), key=lambda x: order.get(x.form, -1))))


def gather(session: Session, run: Run, forms: Sequence[str], save: Save) -> Run:
    """Gives `save` every result, some at a time, and returns the run's header.

    After Ctrl-C that is partial, unless it was whole before.
    """
    wanted = set(forms) - {result.form for result in run.forms}
    unsaved: list[FormResult] = []
    saved_at = time.monotonic()
    session.was_interrupted = False
    try:
        with _progress(len(wanted)) as advance:
            for result in session.measure(forms, run.forms):
                advance(result.form in wanted)
                wanted.discard(result.form)
                unsaved.append(result)
                if time.monotonic() > saved_at + _SAVE_SECONDS:
                    with session.stopwatch.timing(Phase.SAVING):
                        save(unsaved)
                    unsaved, saved_at = [], time.monotonic()
    except KeyboardInterrupt:
        session.was_interrupted = True
    finally:
        if unsaved:
            with session.stopwatch.timing(Phase.SAVING):
                save(unsaved)
    is_partial = session.was_interrupted and (run.partial or not run.forms)
    # A run that was resumed is as doubtful as its busier part.
    share = min((x for x in (run.quiet_share, session.pool.quiet.share) if x is not None), default=None)
    return structs.replace(run, forms=(), partial=is_partial, quiet_share=share)


@contextmanager
def _progress(total: int) -> Iterator[Callable[[bool], None]]:
    """Gives a function to call for each result, with whether it is the form's first."""
    # The first results of a long list take seconds, and only a result redraws the bar.
    with progress_bar("measuring", total, delay=0 if total >= _WORTH_A_BAR else 1) as bar:
        revisits = 0

        def advance(is_first: bool) -> None:
            nonlocal revisits
            if not is_first:
                revisits += 1
                bar.remark = f"{revisits:,} measured again"
            bar.update(is_first)

        yield advance
