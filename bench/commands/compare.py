"""Show which figures differ between two runs.

A difference counts only if both figures are stable and it exceeds their spreads together,
0.05 cycles and the threshold. The exit status is 1 if any figure is slower in AFTER.
"""

import argparse
import json

from opbench.bench.commands.options.run_options import add_threshold, warn, warn_if_emulated
from opbench.results.analysis.comparison import Verdict, compare
from opbench.results.reports import comparison_report
from opbench.results.store.lookup import RUN_HELP, resolve


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="BEFORE", help=RUN_HELP)
    parser.add_argument("after", metavar="AFTER", help="the run to hold against it")
    add_threshold(parser)
    parser.add_argument("--all", action="store_true", help="do not shorten long lists")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print JSON")
    output.add_argument("--markdown", action="store_true", help="print Markdown for a pull request")


def execute(args: argparse.Namespace) -> int:
    before, after = resolve(args.before, snippets=False), resolve(args.after, snippets=False)
    comparison = compare(before, after, args.threshold)
    warn_if_emulated(before, args.before)
    warn_if_emulated(after, args.after)
    if not comparison.compared:
        warn("the runs have no stable figure in common, so nothing was compared")
    if args.json:
        print(json.dumps(comparison_report.to_json(comparison), indent=2))
    elif args.markdown:
        print(comparison_report.to_markdown(comparison, args.all))
    else:
        print(comparison_report.to_text(comparison, args.all))
    return 1 if comparison.verdicts[Verdict.SLOWER] else 0
