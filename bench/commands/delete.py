"""Delete stored runs.

opbench delete before-update
opbench delete --keep 30

If one of them is not in the store, none is deleted.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Sequence

from opbench.results.records.identity import identity
from opbench.results.records.run import FORMAT
from opbench.results.records.text import run_title
from opbench.results.reports.terminal import paragraph
from opbench.results.store.lookup import stored_id
from opbench.results.store.store import RunSummary, Store
from opbench.targets.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="*", metavar="RUN", help="a stored run's id or label, or `latest`")
    parser.add_argument("--keep", type=int, metavar="N", help="delete all but each CPU's N newest runs")
    parser.add_argument("--dry-run", action="store_true", help="only say what would be deleted")
    parser.add_argument("--json", action="store_true", help="print the deleted ids as JSON")


def execute(args: argparse.Namespace) -> int:
    if bool(args.runs) == (args.keep is not None):
        raise InputError("either name the runs to delete, or give --keep N")
    if args.keep is not None and args.keep < 1:
        raise InputError(f"--keep: expected a number from 1 up, found {args.keep}")
    with Store() as store:
        runs = store.runs()
        ids = _named(store, runs, args.runs) if args.runs else _surplus(runs, args.keep)
        if not args.dry_run:
            store.delete(*ids)
    if args.json:
        print(json.dumps({"format": FORMAT, "would_delete" if args.dry_run else "deleted": ids}))
        return 0
    verb = "Would delete" if args.dry_run else "Deleted"
    titles = [paragraph(f"{verb} {run_title(run.header)}", hanging="  ") for run in runs if run.id in ids]
    print("\n".join(titles) or "There is nothing to delete.")
    return 0


def _named(store: Store, runs: Sequence[RunSummary], references: Sequence[str]) -> list[str]:
    for reference in references:
        labelled = [run.id for run in runs if run.header.label == reference]
        if len(labelled) > 1:
            raise InputError(f"several runs are labelled {reference!r}; name ids: {' '.join(labelled)}")
    return list(dict.fromkeys(stored_id(store, reference) for reference in references))


def _surplus(runs: Sequence[RunSummary], keep: int) -> list[str]:
    """A CPU's newest finished run is kept too, so that stopped or running sweeps cannot displace it."""
    by_cpu = defaultdict(list)
    for run in runs:
        by_cpu[identity(run.header)].append(run)
    kept: set[str] = set()
    for own in by_cpu.values():
        finished = [run for run in own if not run.header.partial]
        kept.update(run.id for run in own[-keep:] + finished[-1:])
    return [run.id for run in runs if run.id not in kept]
