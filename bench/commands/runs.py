"""List the stored runs, oldest first.

opbench runs
opbench runs --json

The store is the file that OPBENCH_STORE names, or else one in your data folder.
"""

import argparse
import json

from opbench.results.records.run import FORMAT
from opbench.results.records.run_json import Json, moment, summary_to_json
from opbench.results.records.text import cpu_text
from opbench.results.reports.terminal import paragraph, table
from opbench.results.store.store import RunSummary, Store

_HEADERS = ("id", "created (UTC)", "label", "cpu", "forms", "notes")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(args: argparse.Namespace) -> int:
    with Store() as store:
        runs = store.runs()
    if args.json:
        print(json.dumps({"format": FORMAT, "runs": [_to_json(run) for run in runs]}, indent=2))
    elif runs:
        print(table(map(_row, runs), _HEADERS, "lfwwrw"))
    else:
        print(paragraph(f"No runs in {store.path} yet. `opbench sweep` or `opbench import` adds one."))
    return 0


def _to_json(run: RunSummary) -> Json:
    counts = {"measured": run.measured, "skipped": run.skipped, "failed": run.failed}
    return {**summary_to_json(run.header), "counts": counts}


def _row(run: RunSummary) -> list[str]:
    header, host = run.header, run.header.host
    notes = [header.origin.value, *["partial"] * header.partial, *["emulated"] * host.emulated]
    notes += [f"{run.failed:,} failed"] * bool(run.failed)
    return [
        run.id,
        f"{moment(header.created):%Y-%m-%d %H:%M}" if header.created else "",
        header.label or "",
        cpu_text(host),
        f"{run.measured:,}",
        ", ".join(notes),
    ]
