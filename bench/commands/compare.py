"""Show which figures differ between two runs.

opbench compare before-update latest
opbench compare baseline.json.gz latest --threshold 10 --markdown
opbench compare baseline.json latest --confirm

A difference counts only if both figures are stable and it exceeds their spreads together,
the threshold, and 0.2 cycles for a latency or 0.03 for a throughput.

The exit status is 1 if a figure is slower in AFTER or a form has begun to fail, and otherwise
3 if it cannot tell, as when too few figures could be judged.
"""

import argparse
import json
from functools import partial

from opbench.bench.commands.options import run_options
from opbench.results.analysis.comparison import compare_sources
from opbench.results.analysis.sources import Source, source_of, sources
from opbench.results.reports import comparison_report
from opbench.results.store.lookup import RUN_HELP, is_file, resolve
from opbench.results.store.store import Store
from opbench.targets.naming import WHAT_HELP


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="BEFORE", help=RUN_HELP)
    parser.add_argument("after", metavar="AFTER", help="the run to hold against it")
    parser.add_argument("what", nargs="*", metavar="WHAT", help=f"only these: {WHAT_HELP}")
    run_options.add_threshold(parser)
    run_options.add_min_coverage(parser)
    parser.add_argument(
        "--confirm",
        action="store_true",
        help="measure what differs again, if AFTER is of this host, and report what holds",
    )
    run_options.add_report_options(parser)


def execute(args: argparse.Namespace) -> int:
    with Store() as store:
        before, after = _source(store, args.before), _source(store, args.after)
        compare = partial(
            compare_sources, before, threshold=args.threshold, min_coverage=args.min_coverage, what=args.what
        )
        comparison = compare(after)
        if args.confirm:
            from opbench.bench.sweep.confirming import confirmed  # Most comparisons need no engine.

            comparison, remark = confirmed(comparison, after, compare)
            run_options.warn(remark)
    run_options.warn_if_emulated(before.header, args.before)
    run_options.warn_if_emulated(after.header, args.after)
    if args.json:
        print(json.dumps(comparison_report.to_json(comparison), indent=2))
    elif args.markdown:
        print(comparison_report.to_markdown(comparison, args.all))
    else:
        print(comparison_report.to_text(comparison, args.all))
    return comparison.gate.verdict.exit_status


def _source(store: Store, reference: str) -> Source:
    # Two files fit in memory, and need not be read again as those of a history are.
    return source_of(resolve(reference), reference) if is_file(reference) else sources(store, [reference])[0]
