"""Print a run, or some of its forms.

opbench show latest imul
opbench show latest --extension avx2 --pairs
opbench show before-update --unstable

A few forms are printed with every figure, and many with a line each.
"""

import argparse

from opbench.bench.commands.options import run_filter
from opbench.results.records import run_json
from opbench.results.store.lookup import RUN_HELP, resolve
from opbench.targets.naming import WHAT_HELP


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    parser.add_argument("what", nargs="*", metavar="WHAT", help=WHAT_HELP)
    run_filter.configure(parser)
    parser.add_argument("--pairs", action="store_true", help="print every figure, however many the forms")
    snippets = parser.add_mutually_exclusive_group()
    snippets.add_argument("--snippets", action="store_true", help="print the code behind each figure")
    snippets.add_argument("--no-snippets", action="store_true", help="leave that code out of the JSON")
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(args: argparse.Namespace) -> int:
    snippets = args.snippets or (args.json and not args.no_snippets)
    run = run_filter.apply(resolve(args.run, snippets), args, args.what)
    if args.json:
        print(run_json.dumps(run))
        return 0
    from opbench.results.reports.table import render

    # A line for each form has no room to say why a figure is unstable.
    print(render(run, args.snippets, show_pairs=args.pairs or args.unstable))
    if not run.forms and not run.structure:
        print("\nNo form matches.")
    return 0
