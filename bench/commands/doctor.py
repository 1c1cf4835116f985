"""Say what this host can measure, and how noisy it is.

opbench doctor
opbench doctor --cpu 3 --clock counter
"""

import argparse
import json
from dataclasses import asdict

from opbench.bench.commands.options import measure_options
from opbench.bench.sweep.diagnosis import Diagnosis, diagnose
from opbench.bench.sweep.session import Session
from opbench.results.records import run_json
from opbench.results.records.run import FORMAT
from opbench.results.reports.terminal import Style, labelled, paragraph


def configure(parser: argparse.ArgumentParser) -> None:
    measure_options.add_timing_options(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(args: argparse.Namespace) -> int:
    with Session(measure_options.timing_options(args)) as session:
        diagnosis = diagnose(session)
    if args.json:
        data = {"format": FORMAT, **asdict(diagnosis), "host": run_json.host_to_json(diagnosis.host)}
        print(json.dumps(data, indent=2))
        return 0
    for name, value in _facts(diagnosis).items():
        if value:
            print(labelled(name, Style.STRONG, value, 15))
    print()
    for warning in diagnosis.warnings:
        print(paragraph(warning, style=Style.DOUBT))
    if not diagnosis.warnings:
        print(paragraph("This host is fit to measure.", style=Style.GOOD))
    return 0


def _facts(diagnosis: Diagnosis) -> dict[str, str | None]:
    host = diagnosis.host
    width = f", at {diagnosis.canary_rate} instructions a cycle" if diagnosis.canary_rate else ""
    unknown = ", ".join(diagnosis.unknown_features)
    return {
        "CPU": f"{host.cpu} ({host.core}, {host.target}), running at {diagnosis.core_ghz} GHz",
        "microcode": host.microcode,
        "kernel": host.kernel,
        "hypervisor": host.hypervisor,
        "SMT": host.smt,
        "store bypass": host.store_bypass,
        "vector length": f"{host.vector_bits} bits" if host.vector_bits else None,
        "features": " ".join(diagnosis.features),
        "left out": f"{unknown}: opbench does not know their instructions, so no sweep has them"
        if unknown
        else None,
        "forms": f"{diagnosis.forms:,} in user mode",
        "clock": f"{diagnosis.clock}, since {diagnosis.clock_reason}",
        "cores": f"CPU {', '.join(map(str, sorted(diagnosis.cpus)))} proved to be separate"
        if diagnosis.cpus[1:]
        else f"no other CPU proved to be separate from CPU {diagnosis.cpus[0]}",
        "noise": None if host.emulated else f"quiet {diagnosis.quiet_share:.0%} of the time{width}",
    }
