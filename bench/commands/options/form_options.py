"""The options with which a command is told which forms, of which target, with which operands."""

import argparse

from opbench.snippets.settings import parse_setting
from opbench.targets.naming import WHAT_HELP


def add_what(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("what", nargs="+", metavar="WHAT", help=WHAT_HELP)


def add_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", help="the ISA, from `opbench targets` (default: this machine's)")


def add_operand_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="OPERAND=VALUE",
        help="fix an operand, as in op3=0x7f or op2=rcx; may be repeated",
    )
    parser.add_argument(
        "--alignment",
        action="store_true",
        help="add unaligned, line-crossing and page-crossing variants of memory forms",
    )


def settings_of(args: argparse.Namespace) -> tuple[tuple[str, str], ...]:
    return tuple(map(parse_setting, args.set))
