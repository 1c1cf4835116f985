"""Time your own code in a sandbox, in cycles for each pass through it.

Of a function, each innermost loop is timed.

opbench run kernel.c --cflags "-O3 -march=native"
opbench run loop.s
opbench run --asm "imul rax, rbx" --asm "add rax, rbx"
opbench run --hex 480fafc3
opbench run kernel.o --symbol dot
opbench run --blocks blocks.csv --json
"""

import argparse
import math
import sys
from collections.abc import Sequence

from opbench.bench.commands.options import input_options, measure_options
from opbench.bench.commands.options.run_options import warn
from opbench.bench.ports.bounds import with_bounds
from opbench.bench.usercode.batch import Batch, Outcome
from opbench.results.records import snippet_records
from opbench.results.records.run import Status
from opbench.results.records.snippet_records import SnippetResult
from opbench.results.reports import snippet_report
from opbench.targets import registry
from opbench.targets.errors import InputError

_LONGEST_TIMEOUT = 86_400


def configure(parser: argparse.ArgumentParser) -> None:
    input_options.add_inputs(parser)
    parser.add_argument(
        "--timeout", type=_seconds, default=5.0, metavar="SECONDS", help="for each snippet (default: 5)"
    )
    parser.add_argument(
        "--allow-unsandboxed",
        action="store_true",
        help="go on even if the seccomp filter cannot be installed",
    )
    measure_options.add_timing_options(parser, has_clock=False)
    parser.add_argument("--json", action="store_true", help="print JSON")


def _seconds(text: str) -> float:
    try:
        seconds = float(text.removesuffix("s"))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= _LONGEST_TIMEOUT:
        raise argparse.ArgumentTypeError(
            f"expected seconds above 0 and up to {_LONGEST_TIMEOUT}, found {text!r}"
        )
    return seconds


def execute(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    target = registry.host()
    if not (gathered := input_options.gather(target, args)):
        return InputError.exit_status
    sources = [item.source for item in gathered]
    outcomes: dict[int, Outcome] = {}
    with Batch(measure_options.timing_options(args), args.timeout, args.allow_unsandboxed) as batch:
        if batch.why_unsandboxed:
            warn(f"running without the seccomp filter ({batch.why_unsandboxed})")
        try:
            with tqdm(total=len(sources), unit=" snippets", delay=1, leave=False, disable=None) as progress:
                for index, outcome in batch.measure(sources):
                    progress.update()
                    outcomes[index] = outcome
        except KeyboardInterrupt:
            if not outcomes:
                raise
            warn("interrupted: these results are partial")
    outcomes = dict(sorted(outcomes.items()))
    results = with_bounds(batch.host, [outcome.result for outcome in outcomes.values()])
    if args.json:
        print(snippet_records.dumps(batch.host, not batch.why_unsandboxed, results))
    elif len(results) > 1 or results[0].status is Status.MEASURED:
        print(_report(results, all(item.is_named for item in gathered)))
    sys.stdout.flush()
    if batch.host.emulated:
        warn("this was measured under an emulator, so its figures say nothing about any CPU")
    reasons = [(result.reason, status) for result, status in outcomes.values()]
    status = input_options.tell_failures([gathered[index] for index in outcomes], reasons, "measured")
    return status if len(outcomes) == len(sources) else measure_options.INTERRUPTED


def _report(results: Sequence[SnippetResult], are_named: bool) -> str:
    is_detailed = len(results) == 1 or (are_named and len(results) <= input_options.MOST_DETAILED)
    parts = [snippet_report.details(x) for x in results if is_detailed and x.status is Status.MEASURED]
    if len(results) > 1:
        # Generated snippets differ in length, and blocks have nothing to do with each other.
        compare = are_named and not any(result.instances for result in results)
        parts.append(snippet_report.side_by_side(results, compare))
    return "\n\n".join(parts)
