"""List the targets, with their number of forms and what opbench can do for each.

opbench targets

Any host can describe and generate for any target. Measuring needs a host of that target.
"""

import argparse
import json
from dataclasses import asdict, dataclass

from opbench.results.records.run import FORMAT
from opbench.results.reports.terminal import table
from opbench.targets import registry
from opbench.targets.errors import OpbenchError


@dataclass(frozen=True)
class _Summary:
    target: str
    forms: int | None = None
    describe: bool = False
    generate: bool = False
    measure: bool = False
    reason: str | None = None
    """Why the target cannot be used here."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(args: argparse.Namespace) -> int:
    summaries = [_summary(name) for name in registry.NAMES]
    if args.json:
        print(json.dumps({"format": FORMAT, "targets": list(map(asdict, summaries))}, indent=2))
    else:
        print(table(map(_row, summaries), ("target", "forms", "can"), "lrw"))
    return 0


def _summary(name: str) -> _Summary:
    try:
        target = registry.load(name)
    except OpbenchError as error:
        return _Summary(name, reason=str(error))
    return _Summary(name, target.count_forms(), True, target.idioms is not None, target.harness is not None)


def _row(summary: _Summary) -> list[str]:
    abilities = [name for name in ("describe", "generate", "measure") if getattr(summary, name)]
    return [
        summary.target,
        f"{summary.forms:,}" if summary.forms else "",
        summary.reason or ", ".join(abilities),
    ]
