"""The options with which a command is given a user's code."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

from opbench.bench.commands.options.run_options import warn
from opbench.bench.usercode import inputs
from opbench.bench.usercode.inputs import Gathered, Input, InputKind, Reading
from opbench.results.reports.text import counted
from opbench.snippets.sources.source import Unreadable
from opbench.targets.target import Target

MOST_DETAILED = 24
"""More snippets than this get only a table, and more failures only a count."""


def add_inputs(parser: argparse.ArgumentParser, is_timed: bool = True) -> None:
    """Code that is not timed is taken whole, and a file of it that is not text is taken for machine code."""
    parser.add_argument(
        "inputs",
        nargs="*",
        action="extend",
        default=[],
        type=partial(Input, InputKind.FILE),
        metavar="FILE",
        help="assembly, C or C++, a listing or an ELF file; standard input if it is - or if nothing is given",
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
        "--raw",
        action="store_true",
        default=False if is_timed else None,
        help="each FILE is bare machine code",
    )
    parser.add_argument(
        "--symbol",
        action="append",
        default=[],
        metavar="NAME",
        help="a function; a label, offset or address in a loop; or START..END; may be repeated",
    )
    if is_timed:
        parser.add_argument(
            "--whole", action="store_true", help="take a function from its top, not its loops"
        )
    parser.set_defaults(whole=not is_timed)
    parser.add_argument("--syntax", type=_syntax, metavar="NAME", help="intel or att (default: detected)")
    parser.add_argument("--cc", metavar="PROGRAM", help="the compiler (default: $CC or cc; $CXX or c++)")
    parser.add_argument("--cflags", metavar="TEXT", help="its flags (default: -O2 -march=native)")
    # Left to itself, argparse takes the value in `--cflags -O3` for an option.
    parser.parse_known_args = partial(_parse_with_flags, parser.parse_known_args)  # type: ignore[method-assign]


def _parse_with_flags(parse: Any, arguments: Sequence[str], namespace: object = None) -> Any:
    words = iter(arguments)
    return parse([f"{x}={next(words, '')}" if x == "--cflags" else x for x in words], namespace)


def _syntax(text: str) -> str:
    return text.lower().replace("&", "")


def gather(target: Target, args: argparse.Namespace) -> list[Gathered] | None:
    """None if nothing at all could be read, once the reasons have been printed."""
    reading = Reading(args.syntax, args.symbol, args.whole, args.raw, args.cc, args.cflags)
    gathered = inputs.gather(target, args.inputs, reading)
    reasons = [item.source.reason for item in gathered if isinstance(item.source, Unreadable)]
    if len(reasons) < len(gathered):
        return gathered
    for reason in reasons[:MOST_DETAILED] or ["there are no instructions"]:
        warn(reason)
    return None


def tell_failures(gathered: Sequence[Gathered], outcomes: Sequence[tuple[str | None, int]], verb: str) -> int:
    """Takes each snippet's reason and exit status. Blocks that fail leave the status at 0, unless all do."""
    failures = [(item, *outcome) for item, outcome in zip(gathered, outcomes, strict=True) if outcome[1]]
    sys.stdout.flush()
    for item, reason, _ in failures[:MOST_DETAILED]:
        warn(f"{reason}" if isinstance(item.source, Unreadable) else f"{item.source.name}: {reason}")
    if failures and len(outcomes) > 1:
        warn(f"{len(failures):,} of {counted(len(outcomes), 'snippet')} could not be {verb}")
    counting = (status for item, _, status in failures if item.is_named or len(failures) == len(outcomes))
    return max(counting, default=0)
