"""Turns a block and its measurement into the record that is printed."""

from dataclasses import replace

from opbench.bench.engine.program import doubt_text
from opbench.bench.usercode.dataflow import instructions_of, live_register
from opbench.bench.usercode.meter import Measurement
from opbench.results.records.run import Status
from opbench.results.records.snippet_records import (
    CarriedChain,
    ChainLink,
    SnippetResult,
)
from opbench.snippets.blocks.block import Block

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
        changes=measurement.notes + (_LATENCY_IGNORED,) * bool(block.given_latencies),
    )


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
