"""A run as an OSACA machine model."""

import json
from collections.abc import Iterator, Sequence
from typing import TypeVar

import yaml

from opbench.results.analysis.unpaired import HIGHEST, LOWEST
from opbench.results.formats.trusted import nothing_to_export
from opbench.results.records.run import Figure, FormResult, LatencyKind, Origin, Run, burst_latencies
from opbench.results.records.run_json import Json
from opbench.targets.osaca import Notation, notation_of

_F = TypeVar("_F", bound=Figure)
_Pressure = list[tuple[float, tuple[str, ...]]]

_UNKNOWN_PORT = "unknown"


def write(run: Run) -> str:
    notation = notation_of(run.host.target)
    best: dict[str, tuple[int, Json]] = {}
    for rank, entry in _entries(run, notation):
        # OSACA does not tell `add reg8` from `add reg64`, and takes the first entry that fits.
        key = json.dumps([entry["name"], entry["operands"]])
        if key not in best or rank > best[key][0]:
            best[key] = rank, entry
    if not best:
        raise nothing_to_export("figure")
    entries = [entry for _, entry in best.values()]
    code = notation.code_of(run.host.core)
    model = {
        "osaca_version": "0.7.1",
        "micro_architecture": run.host.cpu,
        "arch_code": code,
        "isa": notation.isa,
        "hidden_loads": False,
        **_memory(entries, notation),
        "ports": sorted({port for entry in entries for _, ports in entry["port_pressure"] for port in ports}),
        "instruction_forms": entries,
    }
    # The round trip through JSON copies shared objects, which YAML would write as aliases.
    text = yaml.safe_dump(json.loads(json.dumps(model)), sort_keys=False, default_flow_style=None, width=200)
    return f"# Save this as ~/.osaca/data/{code.lower()}.yml, and run: osaca --arch {code} FILE\n{text}"


def _entries(run: Run, notation: Notation) -> Iterator[tuple[int, Json]]:
    """OSACA fails on a null figure, so a form that lacks one is left out, and it marks that as unknown."""
    for form in run.forms:
        shape = notation.shape_of(form.form, form.example.text if form.example else "")
        latency = _latency(form, run.origin)
        throughput = _throughput(form, latency)
        if shape and latency is not None and throughput is not None:
            entry = {
                "operands": shape.operands,
                "latency": latency,
                "throughput": throughput,
                "port_pressure": _pressure(form, throughput),
                **({} if form.uops is None else {"uops": round(form.uops)}),
            }
            yield from ((shape.rank, {"name": name, **entry}) for name in (shape.mnemonic, *shape.aliases))


def _memory(entries: Sequence[Json], notation: Notation) -> Json:
    """What OSACA adds to an entry for registers, where it finds none for the same form with memory."""
    loads, stores = ([one for one in entries if test(one)] for test in (notation.is_load, notation.is_store))
    latencies: dict[str, float] = {}
    for load in sorted(loads, key=lambda one: one["latency"]):
        latencies.setdefault(notation.register_type(load), load["latency"])
    slowest = max(latencies.values(), default=0.0)
    return {
        "load_latency": {kind: latencies.get(kind, slowest) for kind in notation.register_types},
        "load_throughput": [],
        "load_throughput_default": _least_pressure(loads),
        "store_throughput": [],
        "store_throughput_default": _least_pressure(stores),
    }


def _least_pressure(entries: Sequence[Json]) -> _Pressure:
    return min(entries, key=lambda entry: entry["throughput"])["port_pressure"] if entries else []


def _pressure(form: FormResult, throughput: float) -> _Pressure:
    if form.ports is None:
        # OSACA works out throughput from ports alone, and would take a form with none to be free.
        return [(throughput, (_UNKNOWN_PORT,))]
    return [(use.count * use.cycles, use.ports) for use in form.ports if use.ports]


def _throughput(form: FormResult, latency: float | None) -> float | None:
    if not form.throughput:
        return latency or None  # Copies that do not wait for each other are no slower than a chain.
    return _slowest(_usual(form.throughput))


def _latency(form: FormResult, origin: Origin) -> float | None:
    """OSACA takes an entry's latency for that of a chain through registers, so a load counts only alone."""
    memory = {pair.source.removesuffix(".base") for pair in form.latency if pair.source.endswith(".base")}
    pairs = [pair for pair in burst_latencies(form) if not {pair.source, pair.destination} & memory]
    registers = _usual([pair for pair in pairs if pair.source.partition(".")[0] not in memory])
    chains = registers or _usual([pair for pair in pairs if pair.source.endswith(".base")])
    if chains:
        # Of a table's range such as [4;≤13], the bound is the way through memory.
        lowest = [pair for pair in pairs if pair.variant == LOWEST]
        exact = [pair for pair in chains + lowest if pair.kind is LatencyKind.EXACT]
        return _slowest(exact or chains) if all(pair.stable for pair in chains) else None
    # No register waits for a store or a branch. But another tool may just not have measured the latency.
    has_gap = any(gap.figure.startswith("latency") for gap in form.gaps)
    return 0.0 if form.latency or (origin is Origin.MEASURED and form.throughput and not has_gap) else None


def _usual(figures: Sequence[_F]) -> list[_F]:
    """The figures of no special case, or all for a form such as a division, which has only those."""
    known = [figure for figure in figures if figure.cycles is not None]
    plain = [figure for figure in figures if figure.variant in (None, HIGHEST)]
    return [figure for figure in known if figure in plain] if plain else known


def _slowest(figures: Sequence[Figure]) -> float | None:
    if figures and all(figure.stable for figure in figures):
        return max(figure.cycles or 0.0 for figure in figures)
    return None
