"""Options and warnings that the commands on stored runs share."""

import argparse
import math

from opbench.results.analysis.defaults import DEFAULT_MIN_COVERAGE, DEFAULT_THRESHOLD
from opbench.results.records.run import Run
from opbench.results.records.text import printable
from opbench.results.reports.terminal import tell


def add_threshold(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=_percentage,
        default=DEFAULT_THRESHOLD,
        metavar="PERCENT",
        help=f"the least change that counts (default: {DEFAULT_THRESHOLD * 100:g})",
    )


def add_min_coverage(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--min-coverage",
        type=_share,
        default=DEFAULT_MIN_COVERAGE,
        metavar="PERCENT",
        help=f"the share of the figures that a pass must rest on (default: {DEFAULT_MIN_COVERAGE * 100:g})",
    )


def add_report_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="do not shorten long lists")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print JSON")
    output.add_argument("--markdown", action="store_true", help="print Markdown for a pull request")


def _share(text: str) -> float:
    share = _percentage(text)
    if share > 1:
        raise argparse.ArgumentTypeError(f"expected a percentage from 0 to 100, found {text!r}")
    # Taken at its word, 0.9 would let next to anything pass.
    if 0 < share < 0.01 and "%" not in text:
        raise argparse.ArgumentTypeError(
            f"{text!r} could be a fraction or a percentage; write {share * 10_000:g}% or {share * 100:g}%"
        )
    return share


def _percentage(text: str) -> float:
    try:
        percent = float(text.strip().removesuffix("%").replace(",", "."))
    except ValueError:
        percent = math.nan
    if not 0 <= percent < math.inf:
        raise argparse.ArgumentTypeError(f"expected a percentage such as 5 or 2.5%, found {text!r}")
    return percent / 100


def warn(message: str) -> None:
    tell(printable(message))


def warn_if_emulated(run: Run, reference: str) -> None:
    if run.host.emulated:
        warn(f"{reference} was measured under an emulator, so its figures say nothing about any CPU")
