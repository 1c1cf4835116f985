"""The options with which a command is given a user's code."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

from opbench.bench.commands.options.run_options import warn
from opbench.bench.usercode.inputs import Input, InputKind, Reading
from opbench.bench.usercode.verdict import NothingReadError, Verdict
from opbench.results.records.text import counted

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
        help="assembly, C, C++, Rust, a listing or an ELF file; standard input if it is - or not given",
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
    parser.add_argument(
        "--cc", metavar="PROGRAM", help="the compiler (default: $CC or cc; $CXX or c++; $RUSTC or rustc)"
    )
    parser.add_argument("--cflags", metavar="TEXT", help="its flags (default: -O2 -march=native)")
    # Left to itself, argparse takes the value in `--cflags -O3` for an option.
    parser.parse_known_args = partial(_parse_with_flags, parser.parse_known_args)  # type: ignore[method-assign]


def add_explain(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--explain",
        action="store_true",
        help="list each instruction's latency on the chain and load on each port",
    )


def _parse_with_flags(parse: Any, arguments: Sequence[str], namespace: object = None) -> Any:
    words = iter(arguments)
    return parse([f"{x}={next(words, '')}" if x == "--cflags" else x for x in words], namespace)


def _syntax(text: str) -> str:
    return text.lower().replace("&", "")


def reading(args: argparse.Namespace) -> Reading:
    return Reading(args.syntax, args.symbol, args.whole, args.raw, args.cc, args.cflags)


def tell_unread(error: NothingReadError) -> int:
    for reason in error.reasons[:MOST_DETAILED]:
        warn(reason)
    return error.exit_status


def tell(verdict: Verdict, verb: str, warnings: Sequence[str] = ()) -> int:
    """Prints the warnings and the failures, and gives the exit status."""
    sys.stdout.flush()
    for message in (*warnings, *verdict.failures[:MOST_DETAILED]):
        warn(message)
    if verdict.failures and verdict.snippets > 1:
        rest = "; --json has each reason" * (len(verdict.failures) > MOST_DETAILED)
        warn(f"{len(verdict.failures):,} of {counted(verdict.snippets, 'snippet')} could not be {verb}{rest}")
    return verdict.exit_status
