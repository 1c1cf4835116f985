"""Find which execution ports each instruction uses, by timing alone, and keep them in the store.

opbench ports
opbench ports imul "vaddps ymm, ymm, ymm" --json
"""

import argparse

from opbench.bench.commands.options import measure_options
from opbench.bench.commands.options.run_options import warn
from opbench.bench.ports.layout import names
from opbench.bench.ports.stored import layout_of, stored_figures
from opbench.bench.ports.survey import Search
from opbench.bench.sweep.choice import distinct, named_forms, swept_forms
from opbench.bench.sweep.collector import collect
from opbench.bench.sweep.session import Session
from opbench.results.records.run import PORTS_ERROR, Run
from opbench.results.records.text import counted
from opbench.results.reports.terminal import paragraph, table
from opbench.results.store.store import Store


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "what",
        nargs="*",
        metavar="WHAT",
        help="a mnemonic, form, glob, instruction or LLVM opcode (default: all that this CPU runs)",
    )
    measure_options.add_timing_options(parser)
    measure_options.add_output_options(parser)


def execute(args: argparse.Namespace) -> int:
    with Store() as store, Session(measure_options.timing_options(args)) as session:
        named = named_forms(session.target, args.what)
        forms = distinct(named) if named else swept_forms(session.target, session.features)
        wanted = [form.name for form in forms]
        before = stored_figures(store, session.host, wanted) or collect(session, session.begin(), wanted)
        if before.partial:
            raise KeyboardInterrupt
        search = Search(session, store, before, is_whole=not named)
        try:
            search.complete()
        finally:  # A store that is full or read-only must not cost the results too.
            _print(run := search.run, args)
    if search.was_stopped:
        warn("the ports found so far are stored; the same command finds the rest")
        raise KeyboardInterrupt
    results = {form.form: form for form in run.forms}
    missing = {name: x for name, x in named.items() if all(results[form.name].ports is None for form in x)}
    for name, (form, *_) in missing.items():
        warn(f"{name} has no ports: {results[form.name].ports_reason or results[form.name].reason}")
    if run.issue_width is None:
        if not named:
            reasons = (form.ports_reason for form in run.forms if form.ports_reason)
            warn(f"no ports were found: {next(reasons, 'no form ran')}")
        return 1
    found = sum(form.ports is not None for form in run.forms)
    warn(f"stored in run {run.id}: the ports of {found:,} of {counted(len(run.forms), 'form')}")
    return int(bool(missing))


def _print(run: Run, args: argparse.Namespace) -> None:
    measure_options.print_run(run, args, for_ports=True)
    if not args.json and (layout := layout_of(run)):
        sets = sorted((names(ports), forms[0]) for ports, forms in layout.blockers.items())
        rows = (("/".join(ports), form) for ports, form in sets)
        about = f"The issue width is {layout.width}. `2*a/b` is two µops, each for port a or b."
        if error := run.settings.get(PORTS_ERROR):
            about += f" On random mixes that it was not fitted to, this layout is off by {error} on average."
        print("", paragraph(about), "", sep="\n")
        print(table(rows, ("ports", "found with"), "ll"))
