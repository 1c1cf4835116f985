"""Options and warnings that the commands on stored runs share."""

import argparse
import math
import sys

from opbench.results.analysis.comparison import DEFAULT_THRESHOLD
from opbench.results.records.run import Run
from opbench.results.reports.text import printable


def add_threshold(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=_percentage,
        default=DEFAULT_THRESHOLD,
        metavar="PERCENT",
        help=f"the least change that counts (default: {DEFAULT_THRESHOLD * 100:g})",
    )


def _percentage(text: str) -> float:
    try:
        percent = float(text.strip().removesuffix("%").replace(",", "."))
    except ValueError:
        percent = math.nan
    if not 0 <= percent < math.inf:
        raise argparse.ArgumentTypeError(f"expected a percentage such as 5 or 2.5%, found {text!r}")
    return percent / 100


def warn(message: str) -> None:
    print(f"opbench: {printable(message)}", file=sys.stderr)


def warn_if_emulated(run: Run, reference: str) -> None:
    if run.host.emulated:
        warn(f"{reference} was measured under an emulator, so its figures say nothing about any CPU")
