"""List the figures that got slower for good, in each CPU's history of runs.

A step counts once it has held for two runs, and so does a slow drift; one noisy run does not.
The exit status is 1 if any figure has regressed and not recovered.
"""

import argparse
import json
from datetime import datetime

from opbench.bench.commands.options.run_options import add_threshold
from opbench.results.analysis.history import began, read_history, sources, timelines
from opbench.results.analysis.regressions import find_regressions
from opbench.results.reports import regressions_report
from opbench.results.store.lookup import RUN_HELP
from opbench.results.store.store import Store
from opbench.targets.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    add_history_options(parser)
    parser.add_argument("--all", action="store_true", help="do not shorten long lists")
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_history_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="*", metavar="RUN", help=f"{RUN_HELP} (default: every stored run)")
    add_threshold(parser)
    parser.add_argument("--since", metavar="RUN", help="accept the changes that had come by this run")


def accepted_until(store: Store, reference: str | None) -> datetime | None:
    if reference is None:
        return None
    (run,) = sources(store, [reference])
    if run.header.created is None:
        raise InputError(f'--since {reference}: the run has no "created" time')
    return began(run.header)


def execute(args: argparse.Namespace) -> int:
    with Store() as store:
        since = accepted_until(store, args.since)
        tracked = [timeline for timeline in timelines(sources(store, args.runs)) if timeline.tracked]
        if not tracked:
            # A gate that lost its store must not pass in silence.
            where = "among those named" if args.runs else f"in {store.path}"
            raise InputError(f"there is no run of real hardware {where}; `opbench sweep` adds one")
        findings = [find_regressions(read_history(one), args.threshold, since) for one in tracked]
    if args.json:
        print(json.dumps(regressions_report.to_json(findings), indent=2))
    else:
        print(regressions_report.to_text(findings, args.all))
    return 1 if any(one.regressed_forms for one in findings) else 0
