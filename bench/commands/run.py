"""Time your own code in a sandbox, in cycles for each pass through it.

Of a function, each innermost loop is timed.

opbench run kernel.c --cflags "-O3 -march=native"
opbench run kernel.c --working-set 64M
opbench run loop.s
opbench run --asm "imul rax, rbx" --asm "add rax, rbx"
opbench run --hex 480fafc3
opbench run kernel.o --symbol dot
opbench run --blocks blocks.csv --json
"""

import argparse
import math
from collections.abc import Sequence

from opbench.bench.commands.options import input_options, measure_options
from opbench.bench.usercode.conditions import conditions_of
from opbench.bench.usercode.running import LONGEST_TIMEOUT, TIMEOUT, run_code
from opbench.bench.usercode.verdict import NothingReadError
from opbench.results.records import snippet_records
from opbench.results.records.run import Status
from opbench.results.records.snippet_records import SnippetResult
from opbench.results.reports import snippet_report, snippet_table
from opbench.results.reports.progress import progress_bar


def configure(parser: argparse.ArgumentParser) -> None:
    input_options.add_inputs(parser)
    parser.add_argument(
        "--data",
        metavar="zeros|random|FILE",
        help="what memory holds (default: random, and zeros too where the time may depend on it)",
    )
    parser.add_argument(
        "--working-set", metavar="SIZE", help="how much memory pointers walk, such as 512K or 64M (up to 1G)"
    )
    parser.add_argument(
        "--unroll",
        type=int,
        metavar="N",
        help="copies in the timing loop (default: 1 of a loop, many of a block)",
    )
    parser.add_argument(
        "--timeout", type=_seconds, default=TIMEOUT, metavar="SECONDS", help="for each snippet (default: 5)"
    )
    parser.add_argument(
        "--allow-unsandboxed",
        action="store_true",
        help="go on even if the seccomp filter cannot be installed",
    )
    measure_options.add_timing_options(parser, has_clock=False)
    input_options.add_explain(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def _seconds(text: str) -> float:
    try:
        seconds = float(text.removesuffix("s"))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= LONGEST_TIMEOUT:
        raise argparse.ArgumentTypeError(
            f"expected seconds above 0 and up to {LONGEST_TIMEOUT}, found {text!r}"
        )
    return seconds


def execute(args: argparse.Namespace) -> int:
    reading, options = input_options.reading(args), measure_options.timing_options(args)
    conditions = conditions_of(args.data, args.working_set, args.unroll, args.explain)
    try:
        with progress_bar("timing", 0, "snippets") as bar:

            def show(done: int, total: int) -> None:
                bar.total = total
                bar.update(done - bar.done)

            timed = run_code(
                args.inputs, reading, options, args.timeout, args.allow_unsandboxed, show, conditions
            )
    except NothingReadError as error:
        return input_options.tell_unread(error)
    results = timed.snippets
    if args.json:
        print(snippet_records.dumps(timed.host, timed.is_sandboxed, results))
    elif len(results) > 1 or results[0].status is Status.MEASURED:
        print(_report(results, timed.verdict.are_named, args.explain))
    warnings = timed.warnings + ["interrupted: these results are partial"] * timed.is_partial
    status = input_options.tell(timed.verdict, "measured", warnings)
    return measure_options.INTERRUPTED if timed.is_partial else status


def _report(results: Sequence[SnippetResult], are_named: bool, explains: bool) -> str:
    is_detailed = explains or len(results) == 1 or (are_named and len(results) <= input_options.MOST_DETAILED)
    parts = [snippet_report.details(x) for x in results if is_detailed and x.status is Status.MEASURED]
    if len(results) > 1:
        # Generated snippets differ in length, and blocks have nothing to do with each other.
        compare = are_named and not any(result.instances for result in results)
        parts.append(snippet_table.side_by_side(results, compare))
    return "\n\n".join(parts)
