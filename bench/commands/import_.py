"""Store runs from files: opbench's own, uops.info's, InstLatx64's or llvm-exegesis's.

opbench import baseline.json.gz
opbench import instructions.xml --core ZEN4

The format is told from the content. A run that is in the store already is not stored again,
and if one file is damaged, none is stored.
"""

import argparse
import json

from opbench.bench.commands.options.run_options import warn
from opbench.results.records.run import FORMAT
from opbench.results.records.text import counted, printable
from opbench.results.store.files import place_of
from opbench.results.store.store import Store, check_label


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a file, or - for standard input")
    parser.add_argument("--label", help="the label to give it, even if it is stored already")
    parser.add_argument(
        "--core", help="the core that it is of, such as zen4; for uops.info's XML, the one to import"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(args: argparse.Namespace) -> int:
    from opbench.results.formats.detect import read_any

    check_label(args.label)
    imports = [(place_of(path), read_any(path, args.core)) for path in args.files]
    entries = []
    with Store() as store:
        labels = {one.id: one.header.label for one in store.runs()}
        for place, (run, unmatched) in imports:
            run_id, is_new = store.save_once(run, args.label)
            entries.append(
                {"id": run_id, "file": place, "new": is_new, "forms": len(run.forms), "unmatched": unmatched}
            )
            if args.label and (old := labels.pop(run_id, args.label)) != args.label:
                warn(f"run {run_id} is now labelled {args.label!r}" + (f" instead of {old!r}" if old else ""))
            if unmatched:
                examples = ", ".join(map(repr, unmatched[:3]))
                warn(f"{place}: left out {len(unmatched):,} that match no form, such as {examples}")
            if not args.json:
                outcome = f"stored {counted(len(run.forms), 'form')}" if is_new else "already stored"
                print(printable(f"{place}: {outcome} as run {run_id}"))
    if args.json:
        print(json.dumps({"format": FORMAT, "runs": entries}, indent=2))
    return 0
