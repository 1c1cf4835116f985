"""The options with which `show` and `export` narrow a run."""

import argparse
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from opbench.results.records.readings import figures_of
from opbench.results.records.run import FormResult, Run, Status
from opbench.targets.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="GLOB",
        help="only these forms or mnemonics; may be repeated",
    )
    parser.add_argument(
        "--extension",
        action="append",
        default=[],
        metavar="NAME",
        help="only this extension; may be repeated",
    )
    parser.add_argument("--status", choices=[status.value for status in Status], help="only such forms")
    parser.add_argument("--unstable", action="store_true", help="only forms that have an unstable figure")
    parser.add_argument("--figure", choices=("latency", "throughput"), help="only this kind of figure")


def apply(run: Run, args: argparse.Namespace, what: Sequence[str] = ()) -> Run:
    """A name that matches nothing in the run is an error, since it is most likely mistyped."""
    extensions = [name for names in args.extension for name in names.split(",")]
    named = _matching(run, [*what, *args.only], _is_named, "form")
    extended = _matching(run, extensions, _is_of_extension, "extension")
    forms = [
        _only_figure(form, args.figure) if args.figure else form
        for form in run.forms
        if form.form in named and form.form in extended and args.status in (None, form.status)
    ]
    if args.unstable:
        forms = [form for form in forms if not all(figure.stable for figure in figures_of(form).values())]
    return replace(run, forms=tuple(forms))


def _matching(
    run: Run, patterns: Sequence[str], test: Callable[[FormResult, str], bool], noun: str
) -> set[str]:
    chosen = set() if patterns else {form.form for form in run.forms}
    for pattern in patterns:
        tidy = _tidy(pattern)
        found = {form.form for form in run.forms if test(form, tidy)}
        if not found:
            raise InputError(f"the run has no {noun} that matches {pattern!r}")
        chosen |= found
    return chosen


def _tidy(text: str) -> str:
    return re.sub(" ?, ?", ", ", " ".join(text.lower().split()))


def _is_named(form: FormResult, pattern: str) -> bool:
    name = form.form.lower()
    return any(
        one == pattern or fnmatchcase(one, pattern)
        for one in (name, name.partition(" ")[0], (form.llvm_opcode or "").lower())
        if one
    )


def _is_of_extension(form: FormResult, pattern: str) -> bool:
    return fnmatchcase((form.extension or "").lower(), pattern)


def _only_figure(form: FormResult, kind: str) -> FormResult:
    return replace(
        form,
        latency=form.latency if kind == "latency" else (),
        throughput=form.throughput if kind == "throughput" else (),
        gaps=tuple(gap for gap in form.gaps if gap.figure.startswith(kind)),
    )
