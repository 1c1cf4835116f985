"""Measure the latency and throughput of some instructions on this CPU.

opbench measure imul
opbench measure "vaddps ymm, ymm, ymm" 'vfmadd231*' IMUL64rr
opbench measure "shl reg64, imm8" --set op2=17 --show
"""

import argparse
from dataclasses import replace

from opbench.bench.commands.options import form_options, measure_options
from opbench.bench.commands.options.run_options import warn
from opbench.bench.ports.stored import with_stored_ports
from opbench.bench.sweep.collector import measure_named
from opbench.results.records.run import Status


def configure(parser: argparse.ArgumentParser) -> None:
    form_options.add_what(parser)
    form_options.add_operand_options(parser)
    measure_options.add_timing_options(parser)
    parser.add_argument("--show", action="store_true", help="print the code behind each figure")
    measure_options.add_output_options(parser)


def execute(args: argparse.Namespace) -> int:
    settings = form_options.settings_of(args)
    options = replace(measure_options.timing_options(args), alignment=args.alignment, settings=settings)
    run, named = measure_named(options, args.what)
    measure_options.print_run(with_stored_ports(run), args, args.show)
    if run.partial:
        return measure_options.INTERRUPTED
    results = {result.form: result for result in run.forms}
    status = int(any(result.status is Status.FAILED for result in run.forms))
    for name, forms in named.items():
        if all(results[form.name].status is not Status.MEASURED for form in forms):
            warn(f"{name} was not measured: {results[forms[0].name].reason}")
            status = 1
    return status
