"""List the figures that got slower for good, in each CPU's history of runs.

A step counts once it has held for two runs, and so does a slow drift; one noisy run does not.

The exit status is 1 while a figure has regressed or a form fails that used to be measured, and
otherwise 3 if it cannot tell, as when too few figures could be judged.
"""

import argparse
import json

from opbench.bench.commands.options import run_options
from opbench.results.analysis.regressions import Rules, find_all, rules_since, verdict_of
from opbench.results.analysis.sources import sources
from opbench.results.reports import regressions_report
from opbench.results.store.lookup import RUN_HELP
from opbench.results.store.store import Store


def configure(parser: argparse.ArgumentParser) -> None:
    add_history_options(parser)
    run_options.add_report_options(parser)


def add_history_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="*", metavar="RUN", help=f"{RUN_HELP} (default: every stored run)")
    run_options.add_threshold(parser)
    run_options.add_min_coverage(parser)
    parser.add_argument("--since", metavar="RUN", help="accept the changes that had come by this run")


def rules_of(store: Store, args: argparse.Namespace) -> Rules:
    since = None if args.since is None else sources(store, [args.since])[0]
    return rules_since(since, args.threshold, args.min_coverage)


def execute(args: argparse.Namespace) -> int:
    with Store() as store:
        where = "among those named" if args.runs else f"in {store.path}"
        findings = find_all(sources(store, args.runs), rules_of(store, args), where)
    if args.json:
        print(json.dumps(regressions_report.to_json(findings), indent=2))
    elif args.markdown:
        print(regressions_report.to_markdown(findings, args.all))
    else:
        print(regressions_report.to_text(findings, args.all))
    return verdict_of(findings).exit_status
