"""Write a static site: a table of every form, regressions, and LLVM's models against the hardware.

opbench dashboard -o site
opbench dashboard -o site zen3.json zen4.json

The site opens from the folder itself or from any static host. Files in the folder that opbench did
not write are never replaced or deleted.
"""

import argparse
import json
from pathlib import Path

from opbench.bench.commands.options.run_options import warn
from opbench.bench.commands.regressions import add_history_options, rules_of
from opbench.results.analysis.history import timelines
from opbench.results.analysis.sources import sources
from opbench.results.dashboard.columns import in_order
from opbench.results.dashboard.folder import check_folder, write_site
from opbench.results.dashboard.neutral_hosts import with_numbered_hosts
from opbench.results.records.run import FORMAT
from opbench.results.records.text import counted, printable
from opbench.results.reports.progress import progress_bar
from opbench.results.store.store import Store
from opbench.targets.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="the folder to write it in")
    add_history_options(parser)
    parser.add_argument("--host-names", action="store_true", help="show the hosts' names, not numbers")
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(args: argparse.Namespace) -> int:
    from opbench.results.dashboard.site import Site

    if not args.output:
        raise InputError("-o needs the name of a folder")
    folder = Path(args.output)
    check_folder(folder)
    with Store() as store:
        site = Site(rules_of(store, args))
        named = sources(store, args.runs)
        found = in_order(timelines(named if args.host_names else with_numbered_hosts(named)))
        with progress_bar("reading", len(found), "CPUs") as bar:
            for timeline in found:
                site.add(timeline)
                bar.update()
        files = site.files()
    write_site(folder, files)
    runs, index = sum(len(timeline.runs) for timeline in found), folder / "index.html"
    if not runs:
        warn(f"there are no runs in {store.path} yet, so the site only says how to add one")
    if args.json:
        print(json.dumps({"format": FORMAT, "index": str(index), "runs": runs}, indent=2))
    else:
        print(printable(f"Wrote a site of {counted(runs, 'run')}: {index}"))
    return 0
