"""Time your own code in a sandbox, in cycles for each pass through it.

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
from functools import partial

from opbench.bench.commands.options import measure_options
from opbench.bench.commands.options.run_options import warn
from opbench.bench.ports.bounds import with_bounds
from opbench.bench.usercode.batch import Batch, Outcome
from opbench.bench.usercode.inputs import Gathered, Input, InputKind, gather
from opbench.results.records import snippet_records
from opbench.results.records.run import Status
from opbench.results.records.snippet_records import SnippetResult
from opbench.results.reports import snippet_report
from opbench.results.reports.text import counted
from opbench.snippets.sources.source import Unreadable
from opbench.targets import registry
from opbench.targets.errors import InputError

_MOST_DETAILED = 24
_LONGEST_TIMEOUT = 86_400


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="*",
        action="extend",
        default=[],
        type=partial(Input, InputKind.FILE),
        metavar="FILE",
        help="assembly or an ELF file; standard input if it is - or if nothing else is given",
    )
    for flag, kind, metavar, text in (
        ("--asm", InputKind.ASM, "TEXT", "instructions, with ; or a new line between them"),
        ("--hex", InputKind.HEX, "HEX", "machine code"),
        ("--blocks", InputKind.BLOCKS, "FILE", "a file with a block of hex on each line"),
    ):
        parser.add_argument(
            flag, dest="inputs", action="append", type=partial(Input, kind), metavar=metavar, help=text
        )
    parser.add_argument(
        "--symbol",
        action="append",
        default=[],
        metavar="NAME",
        help="a function, or START..END for the code between two labels; may be repeated",
    )
    parser.add_argument("--syntax", type=_syntax, metavar="NAME", help="intel or att (default: detected)")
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


def _syntax(text: str) -> str:
    return text.lower().replace("&", "")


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
    gathered = gather(target, args.inputs, args.syntax, args.symbol)
    sources = [item.source for item in gathered]
    unreadable = [source for source in sources if isinstance(source, Unreadable)]
    if len(unreadable) == len(sources):
        for source in unreadable[:_MOST_DETAILED]:
            warn(source.reason)
        return InputError.exit_status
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
    status = _tell_failures([gathered[index] for index in outcomes], list(outcomes.values()))
    return status if len(outcomes) == len(sources) else measure_options.INTERRUPTED


def _report(results: Sequence[SnippetResult], are_named: bool) -> str:
    is_detailed = len(results) == 1 or (are_named and len(results) <= _MOST_DETAILED)
    parts = [snippet_report.details(x) for x in results if is_detailed and x.status is Status.MEASURED]
    if len(results) > 1:
        # Generated snippets differ in length, and blocks have nothing to do with each other.
        compare = are_named and not any(result.instances for result in results)
        parts.append(snippet_report.side_by_side(results, compare))
    return "\n\n".join(parts)


def _tell_failures(gathered: Sequence[Gathered], outcomes: Sequence[Outcome]) -> int:
    """The exit status. Blocks that fail leave it at 0, so long as something was measured."""
    failures = [
        (item, outcome) for item, outcome in zip(gathered, outcomes, strict=True) if outcome.exit_status
    ]
    counting = [outcome for item, outcome in failures if item.is_named or len(failures) == len(outcomes)]
    for item, (result, _) in failures[:_MOST_DETAILED]:
        warn(f"{result.reason}" if isinstance(item.source, Unreadable) else f"{result.name}: {result.reason}")
    if failures and len(outcomes) > 1:
        warn(f"{len(failures):,} of {counted(len(outcomes), 'snippet')} could not be measured")
    return max((outcome.exit_status for outcome in counting), default=0)
