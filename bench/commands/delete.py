"""Delete stored runs.

opbench delete before-update
opbench delete --keep 30

If one of them is not in the store, none is deleted. --keep also keeps labelled runs, and each CPU's
newest whole sweep and ports.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from opbench.results.records.identity import identity, may_be_whole_sweep
from opbench.results.records.run import FORMAT
from opbench.results.records.text import counted, run_title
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
        try:
            runs = store.runs()
            ids = _named(store, runs, args.runs) if args.runs else _surplus(runs, args.keep)
        except InputError:
            # A run whose header is damaged stops the list of runs, and can be named only by its id.
            if not args.runs or not set(args.runs) <= set(store.ids()):
                raise
            runs, ids = [], list(dict.fromkeys(args.runs))
        if not args.dry_run:
            store.delete(*ids)
    if args.json:
        print(json.dumps({"format": FORMAT, "would_delete" if args.dry_run else "deleted": ids}))
        return 0
    verb = "Would delete" if args.dry_run else "Deleted"
    titles = {run.id: run_title(run.header) for run in runs}
    lines = [paragraph(f"{verb} {titles.get(run_id, run_id)}", hanging="  ") for run_id in ids]
    if labelled := sum(bool(run.header.label) for run in runs if not args.runs):
        lines.append(f"Kept {counted(labelled, 'labelled run')}, which only a name deletes.")
    print(*["There is nothing to delete."] * (not ids), *lines, sep="\n")
    return 0


def _named(store: Store, runs: Sequence[RunSummary], references: Sequence[str]) -> list[str]:
    for reference in references:
        labelled = [run.id for run in runs if run.header.label == reference]
        if len(labelled) > 1:
            raise InputError(f"several runs are labelled {reference!r}; name ids: {' '.join(labelled)}")
    return list(dict.fromkeys(stored_id(store, reference) for reference in references))


def _surplus(runs: Sequence[RunSummary], keep: int) -> list[str]:
    by_cpu = defaultdict(list)
    for run in runs:
        by_cpu[identity(run.header)].append(run)
    kept = {run.id for run in runs if run.header.label}
    for own in by_cpu.values():
        # Stopped or running sweeps must not displace a finished one, nor sweeps one with ports.
        finished = [run for run in own if not run.header.partial]
        sweeps = [run for run in own if may_be_whole_sweep(run.header)]
        with_ports = [run for run in finished if run.header.issue_width]
        probed = {value.name: run.id for run in own for value in run.header.structure}
        kept.update(probed.values())
        kept.update(
            run.id for run in (*own[-keep:], *finished[-1:], *_fullest(sweeps), *_fullest(with_ports))
        )
    return [run.id for run in runs if run.id not in kept]


def _fullest(runs: Sequence[RunSummary]) -> Iterator[RunSummary]:
    """The large ones that have more forms than every later one. The newest whole sweep is among them."""
    most, later = max((run.forms for run in runs), default=0), -1
    for run in reversed(runs):
        if run.forms > later and run.forms >= most / 2:
            yield run
        later = max(later, run.forms)
