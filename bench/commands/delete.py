"""Delete stored runs.

If one of them is not in the store, none is deleted.
"""

import argparse
import json

from opbench.results.records.run import FORMAT
from opbench.results.reports.text import printable, run_title
from opbench.results.store.lookup import stored_id
from opbench.results.store.store import Store
from opbench.targets.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a stored run's id or label, or `latest`")
    parser.add_argument("--json", action="store_true", help="print the deleted ids as JSON")


def execute(args: argparse.Namespace) -> int:
    with Store() as store:
        headers = {run.id: run.header for run in store.runs()}
        for reference in args.runs:
            labelled = [run_id for run_id, header in headers.items() if header.label == reference]
            if len(labelled) > 1:
                raise InputError(f"several runs are labelled {reference!r}; name ids: {' '.join(labelled)}")
        ids = list(dict.fromkeys(stored_id(store, reference) for reference in args.runs))
        store.delete(*ids)
    if args.json:
        print(json.dumps({"format": FORMAT, "deleted": ids}))
    else:
        print("\n".join(printable(f"Deleted {run_title(headers[run_id])}") for run_id in ids))
    return 0
