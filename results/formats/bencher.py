"""A run in Bencher Metric Format."""

import json

from opbench.results.formats.trusted import benchmarks, nothing_to_export
from opbench.results.records.run import Run
from opbench.results.records.run_json import Json
from opbench.results.records.text import printable


def write(run: Run) -> str:
    """Version 0, in which a benchmark is an object of measures."""
    return json.dumps(_measures(run), indent=2) + "\n"


def write_v1(run: Run) -> str:
    """Version 1, in which it is a list of variants. Ours have no parameters, so each is its only variant."""
    variants = {name: [{"measures": measures}] for name, measures in _measures(run).items()}
    return json.dumps(variants, indent=2) + "\n"


def _measures(run: Run) -> Json:
    metrics: Json = {}
    for benchmark in benchmarks(run):
        # Bencher's own `latency` is in nanoseconds, and for its `throughput` more is better.
        measure = "latency-cycles" if benchmark.is_latency else "cycles-per-instruction"
        cycles, spread = benchmark.cycles, benchmark.reading.spread
        bounds = {"lower_value": round(max(cycles - spread, 0), 6), "upper_value": round(cycles + spread, 6)}
        metrics[benchmark.name] = {measure: {"value": cycles, **bounds}}
    for form in run.forms:
        for use in form.ports or ():
            metrics[printable(f"{form.form}: ports {'/'.join(use.ports)}")] = {"uops": {"value": use.count}}
    if not metrics:
        raise nothing_to_export("figure")
    return metrics
