"""Sweep many machines, and keep a run for each CPU model in the store.

opbench fleet --ssh zen3,ci@graviton:2222 --label nightly
opbench fleet --scheduler tcp://head:8786 --workers 8 --extension avx2
opbench fleet --local 2 --only 'imul*'
"""

import argparse
import json
import math
import shlex
import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from opbench.bench.commands.options import measure_options
from opbench.bench.commands.options.run_options import warn_if_emulated
from opbench.bench.fleet.messages import Job
from opbench.bench.fleet.ssh_hosts import parse_hosts
from opbench.results.reports.terminal import table
from opbench.results.store.store import RunSummary, check_label
from opbench.targets.errors import InputError, OpbenchError

if TYPE_CHECKING:
    from opbench.bench.fleet.sweep import OpenCluster

_EXTRA = ("dask", "distributed", "asyncssh", "cryptography")
_MAX_LOCAL = 16
_MAX_WORKERS = 10_000
_HEADERS = ("run", "cpu", "microcode", "machines", "measured", "skipped", "failed", "notes")
_ONLY_WITH = {
    "remote_python": "ssh",
    "workers": "scheduler",
    "tls_ca_file": "scheduler",
    "tls_cert": "scheduler",
    "tls_key": "scheduler",
}


def configure(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--scheduler", metavar="ADDRESS", help="use the Dask cluster with this scheduler")
    where.add_argument(
        "--ssh", action="append", metavar="HOST,HOST", help="start workers on these [USER@]HOST[:PORT]"
    )
    where.add_argument(
        "--local", type=_count(_MAX_LOCAL), metavar="N", help="start N workers on this machine"
    )
    parser.add_argument("--each-host", action="store_true", help="give every machine a whole run of its own")
    measure_options.add_sweep_filters(parser)
    parser.add_argument("--probe", action="store_true", help="also find the structure of each run's core")
    parser.add_argument("--label", help="a name to find the runs by")
    measure_options.add_timing_options(parser)
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=30.0,
        metavar="SECONDS",
        help="how long to wait for a scheduler, host or worker to answer or start (default: 30)",
    )
    parser.add_argument("--json", action="store_true", help="print the ids of the runs as JSON")
    ssh = parser.add_argument_group("with --ssh")
    ssh.add_argument(
        "--remote-python",
        metavar="PATH",
        help="the hosts' Python that has opbench (default: the same path as here, or else python3)",
    )
    existing = parser.add_argument_group("with --scheduler")
    existing.add_argument(
        "--workers", type=_count(_MAX_WORKERS), metavar="N", help="wait for N workers to join (default: 1)"
    )
    existing.add_argument("--tls-ca-file", metavar="FILE", help="the cluster's certificate authority")
    existing.add_argument("--tls-cert", metavar="FILE", help="this client's certificate")
    existing.add_argument("--tls-key", metavar="FILE", help="its key, if that is not in the same file")


def _count(most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.strip().isdecimal() and 1 <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"expected a number from 1 to {most:,}, found {text!r}")
        return int(text)

    return parse


def _seconds(text: str) -> float:
    try:
        seconds = float(text.strip().removesuffix("s"))
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number of seconds above 0, found {text!r}")
    return seconds


def execute(args: argparse.Namespace) -> int:
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        install = f"{shlex.quote(sys.executable)} -m pip install '.[fleet]'"
        raise OpbenchError(f"fleet needs {', '.join(missing)}; in your clone of opbench, run `{install}`")
    check_label(args.label)
    open_cluster = _chosen_cluster(args)
    from opbench.bench.fleet.sweep import sweep_fleet

    options, extensions = measure_options.timing_options(args), measure_options.extensions_of(args)
    job = Job(options, tuple(extensions), tuple(args.only), args.label, args.probe)
    outcome = sweep_fleet(open_cluster, job, args.each_host, args.timeout)
    if args.json:
        print(json.dumps({"runs": [run.id for run in outcome.runs]}))
    elif outcome.runs:
        print(table(map(_row, outcome.runs), _HEADERS, "lwlwrrrl"))
    for run in outcome.runs:
        warn_if_emulated(run.header, f"run {run.id}")
    return outcome.exit_status


def _chosen_cluster(args: argparse.Namespace) -> "OpenCluster":
    if args.scheduler is args.ssh is args.local is None:
        raise InputError("say where to sweep: --ssh HOST,HOST, --scheduler ADDRESS or --local N")
    for option, mode in _ONLY_WITH.items():
        if getattr(args, option) is not None and getattr(args, mode) is None:
            raise InputError(f"--{option.replace('_', '-')} goes only with --{mode}")
    hosts = parse_hosts(args.ssh) if args.ssh else []
    from opbench.bench.fleet.cluster import TlsFiles, existing_cluster, own_cluster

    if hosts:
        from opbench.bench.fleet.ssh import SshLauncher

        return partial(own_cluster, [SshLauncher(host, args.remote_python) for host in hosts], args.timeout)
    if args.local:
        from opbench.bench.fleet.local import LocalLauncher

        return partial(
            own_cluster, [LocalLauncher(f"local-{n + 1}") for n in range(args.local)], args.timeout
        )
    tls = TlsFiles(args.tls_ca_file, args.tls_cert, args.tls_key)
    return lambda _: existing_cluster(args.scheduler, tls, args.workers or 1, args.timeout)


def _row(run: RunSummary) -> list[str]:
    host = run.header.host
    counts = [f"{count:,}" for count in (run.measured, run.skipped, run.failed)]
    return [run.id, host.cpu, host.microcode or "", host.name or "", *counts, "partial" * run.header.partial]
