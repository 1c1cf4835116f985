"""Print a run, or some of its forms."""

import argparse

from opbench.bench.commands.options import run_filter
from opbench.results.records import run_json
from opbench.results.reports.text import printable, run_title
from opbench.results.store.lookup import RUN_HELP, resolve
from opbench.targets.naming import WHAT_HELP


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    parser.add_argument("what", nargs="*", metavar="WHAT", help=WHAT_HELP)
    run_filter.configure(parser)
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

    print(printable(run_title(run)), end="\n\n")
    print(render(run, show_snippets=args.snippets) if run.forms else "No form matches.")
    return 0
