"""A run as the instruction forms of an OSACA machine model."""

import json
from collections.abc import Iterator

import yaml

from opbench.results.formats.trusted import nothing_to_export, plain_throughput, slowest_exact
from opbench.results.records.run import FormResult, Run
from opbench.results.records.run_json import Json
from opbench.targets.osaca import Notation, notation_of

_UNKNOWN_PORT = "unknown"


def write(run: Run) -> str:
    notation = notation_of(run.host.target)
    best: dict[str, tuple[int, Json]] = {}
    for key, rank, entry in _entries(run, notation):
        # OSACA does not tell `add reg8` from `add reg64`, and takes the first entry that fits.
        if key not in best or rank > best[key][0]:
            best[key] = rank, entry
    if not best:
        raise nothing_to_export("figure")
    entries = [entry for _, entry in best.values()]
    model = {
        "osaca_version": "0.7.1",
        "micro_architecture": run.host.cpu,
        "arch_code": run.host.core.upper(),
        "isa": notation.isa,
        "hidden_loads": False,
        "load_latency": {},
        "load_throughput": [],
        "load_throughput_default": [],
        "store_throughput": [],
        "store_throughput_default": [],
        "ports": sorted({port for entry in entries for _, ports in entry["port_pressure"] for port in ports}),
        "instruction_forms": entries,
    }
    # The round trip through JSON copies shared objects, which YAML would write as aliases.
    return yaml.safe_dump(json.loads(json.dumps(model)), sort_keys=False, default_flow_style=None, width=200)


def _entries(run: Run, notation: Notation) -> Iterator[tuple[str, int, Json]]:
    for form in run.forms:
        latency, throughput = _latency(form), plain_throughput(form)
        if (latency, throughput) == (None, None):
            continue
        if shape := notation.shape_of(form.form, form.example.text if form.example else ""):
            entry = {
                "name": shape.mnemonic,
                "operands": shape.operands,
                "latency": latency,
                "throughput": throughput,
                "port_pressure": _pressure(form, throughput),
                "uops": None if form.uops is None else round(form.uops),
            }
            yield json.dumps([shape.mnemonic, shape.operands]), shape.rank, entry


def _pressure(form: FormResult, throughput: float | None) -> list[tuple[float, tuple[str, ...]]]:
    if form.ports is None:
        # OSACA works out throughput from ports alone, and would take a form with none to be free.
        return [(throughput or 0.0, (_UNKNOWN_PORT,))]
    return [(use.count * use.cycles, use.ports) for use in form.ports]


def _latency(form: FormResult) -> float | None:
    """OSACA takes an entry's latency for that of a chain through registers, so a load counts only alone."""
    memory = {pair.source.removesuffix(".base") for pair in form.latency if pair.source.endswith(".base")}
    pairs = [pair for pair in form.latency if not {pair.source, pair.destination} & memory]
    registers = [pair for pair in pairs if pair.source.partition(".")[0] not in memory]
    if any(pair.cycles is not None for pair in registers):
        return slowest_exact(registers)
    return slowest_exact(pair for pair in pairs if pair.source.endswith(".base"))
