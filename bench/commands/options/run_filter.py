"""The options with which `show` and `export` narrow a run."""

import argparse
from collections.abc import Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from opbench.results.records.readings import figures_of
from opbench.results.records.run import FormResult, Run, Status
from opbench.targets.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="WHAT",
        help="only these forms, named in any way; may be repeated",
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
    named = run.select(*what, *args.only) if what or args.only else run
    extended = _of_extensions(run, extensions) if extensions else {form.form for form in run.forms}
    forms = [
        _only_figure(form, args.figure) if args.figure else form
        for form in named.forms
        if form.form in extended and args.status in (None, form.status)
    ]
    if args.unstable:
        forms = [form for form in forms if not all(figure.stable for figure in figures_of(form).values())]
    is_of_forms = what or args.only or extensions or args.status or args.figure
    structure = [value for value in run.structure if not is_of_forms and not (args.unstable and value.stable)]
    return replace(run, forms=tuple(forms), structure=tuple(structure))


def _of_extensions(run: Run, patterns: Sequence[str]) -> set[str]:
    chosen = set()
    for pattern in patterns:
        wanted = pattern.strip().lower()
        found = {form.form for form in run.forms if fnmatchcase((form.extension or "").lower(), wanted)}
        if not found:
            known = ", ".join(sorted({form.extension for form in run.forms if form.extension})) or "none"
            raise InputError(f"the run has no extension that matches {pattern!r}. It has: {known}")
        chosen |= found
    return chosen


def _only_figure(form: FormResult, kind: str) -> FormResult:
    return replace(
        form,
        latency=form.latency if kind == "latency" else (),
        throughput=form.throughput if kind == "throughput" else (),
        gaps=tuple(gap for gap in form.gaps if gap.figure.startswith(kind)),
    )
