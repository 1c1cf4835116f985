"""A run as a pyperf benchmark suite, in version 1.0 of its JSON.

pyperf's own classes are not used to write it, as they take quadratic time in the number of benchmarks.
"""

import json

from opbench.results.analysis.comparison import floor_of
from opbench.results.formats.trusted import Benchmark, benchmarks, nothing_to_export
from opbench.results.records.run import Run
from opbench.results.records.run_json import Json
from opbench.results.records.text import ports_text, printable

# pyperf has no unit for cycles, so one is written as a nanosecond.
_SECONDS_PER_CYCLE = 1e-9


def write(run: Run) -> str:
    # pyperf takes only values above zero.
    entries = [_entry(benchmark) for benchmark in benchmarks(run) if benchmark.cycles > 0]
    if not entries:
        raise nothing_to_export("figure")
    metadata = _metadata(
        unit="second",
        description="opbench: 1 ns is 1 core cycle; the values are a figure and the ends of its spread",
        cpu_model_name=run.host.cpu,
        hostname=run.host.name,
        opbench_core=run.host.core,
        opbench_label=run.label,
    )
    return json.dumps({"version": "1.0", "metadata": metadata, "benchmarks": entries}) + "\n"


def _entry(benchmark: Benchmark) -> Json:
    # A run keeps only a summary of its samples. Given the figure and both ends of its spread, pyperf's
    # t-test finds about the same differences as `opbench compare`; given one value, it reports an error.
    cycles = benchmark.cycles
    floor = floor_of("latency" if benchmark.is_latency else "throughput")
    spread = min(max(benchmark.reading.spread, floor / 2), cycles / 2)
    return {
        "metadata": _metadata(name=benchmark.name, opbench_ports=ports_text(benchmark.form.ports)),
        "runs": [{"values": [(cycles + step) * _SECONDS_PER_CYCLE for step in (-spread, 0, spread)]}],
    }


def _metadata(**values: str | None) -> dict[str, str]:
    """pyperf refuses a value that is empty or has a line break."""
    return {key: printable(value).strip() for key, value in values.items() if value and value.strip()}
