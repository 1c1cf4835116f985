"""Turns a block and its measurement into the record that is printed."""

from dataclasses import replace

from opbench.bench.engine.program import Timing, doubt_text
from opbench.bench.usercode.dataflow import instructions_of, live_register
from opbench.bench.usercode.measurement import Measurement
from opbench.results.records.run import Status
from opbench.results.records.snippet_records import (
    CarriedChain,
    ChainLink,
    SnippetResult,
    TimeOnData,
)
from opbench.snippets.blocks.block import Block
from opbench.snippets.blocks.typed_seeds import Typed

_DIGITS = 4
_LATENCY_IGNORED = "LLVM-MCA-LATENCY is ignored: only `opbench predict` can follow it"


def failed(name: str, reason: str, block: Block | None = None) -> SnippetResult:
    return replace(
        _described(block) if block else SnippetResult(name=name, status=Status.FAILED), reason=reason
    )


def measured(measurement: Measurement) -> SnippetResult:
    block, timing = measurement.block, measurement.timing
    instances, count = block.source.annotations.instances, block.instructions_run
    return replace(
        _described(block),
        status=Status.MEASURED,
        cycles=round(timing.cycles, _DIGITS),
        spread=round(timing.spread, _DIGITS),
        stable=timing.doubt is None,
        note=doubt_text(timing.doubt, timing.also),
        samples=timing.samples,
        ipc=round(count / timing.cycles, _DIGITS) if count and timing.cycles > 10**-_DIGITS else None,
        cycles_per_instance=round(timing.cycles / instances, _DIGITS) if instances else None,
        memory=_memory(measurement),
        by_data=tuple(_on_data(*x) for x in measurement.by_data),
        changes=measurement.notes + (_LATENCY_IGNORED,) * bool(block.given_latencies),
    )


def _on_data(data: str, timing: Timing) -> TimeOnData:
    cycles, spread = round(timing.cycles, _DIGITS), round(timing.spread, _DIGITS)
    return TimeOnData(data, cycles, spread, timing.doubt is None, doubt_text(timing.doubt, timing.also))


def _memory(measurement: Measurement) -> str | None:
    block = measurement.block
    annotations, held = block.source.annotations, [*measurement.seeds.held, *_spread(measurement.typed)]
    if not any(isinstance(x, str) for step in block.accesses for _, x in step.reads):
        return None
    declared = ["what its annotations declare"] * bool(annotations.regions or annotations.memory)
    return "; ".join(declared if annotations.instances else [*declared, *held]) or "its own constants"


def _spread(typed: Typed | None) -> list[str]:
    """How much memory it was given, if that was asked for or is a large table."""
    if not typed or not typed.extents or not (typed.guess.working_set or typed.guess.tables):
        return []
    size = sum(x.size for x in typed.extents)
    return [f"spread over {size / 2**20:,.4g} MiB" if size >> 20 else f"spread over {size >> 10} KiB"]


def _described(block: Block) -> SnippetResult:
    instructions = instructions_of(block)
    return SnippetResult(
        name=block.source.name,
        status=Status.FAILED,
        instances=block.source.annotations.instances,
        bytes_per_pass=block.bytes_per_pass,
        changes=block.notes,
        disassembly="\n".join(x.text for x in instructions if not x.skipped),
        instructions=instructions,
        live_in=tuple(map(live_register, block.live_in)),
        live_out=tuple(map(live_register, block.live_out)),
        chains=tuple(
            CarriedChain(x.through, tuple(ChainLink(*link) for link in x.links)) for x in block.chains
        ),
    )
