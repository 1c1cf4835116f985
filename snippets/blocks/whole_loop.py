"""Reads a loop with all of its branches, so that it can run as it was written."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from opbench.snippets.blocks.block import Block
from opbench.snippets.blocks.control_flow import ControlFlow
from opbench.snippets.blocks.steps import Course, Step, decode_steps, step_at, steps_in_a_row
from opbench.snippets.blocks.straighten import undefined_data, with_aligned_data
from opbench.snippets.blocks.ways import is_exit, onward
from opbench.snippets.sources.source import IMAGE, Source
from opbench.targets.target import Target
from opbench.targets.user_code import Flow, user_code


def is_closed(block: Block) -> bool:
    """Whether its source may be a loop and nothing else."""
    source = block.source
    has_branches = any(step.flow is not Flow.NEXT for step in block.steps)
    return bool(source.loop) or (
        has_branches and source.annotations.instances is None and not block.is_function
    )


def read_loop(target: Target, source: Source) -> Block | None:
    """None unless it is one loop, with a way out, and a way round that neither calls nor uses a table."""
    rules, origin = user_code(target).code, source.origin or IMAGE
    if source.loop:
        steps = [step_at(target, rules, source.code[x : x + rules.longest], x, origin) for x in source.loop]
    else:
        flow = ControlFlow(rules, list(decode_steps(target, source.code, origin)))
        body = next((loop.body for loop in flow.innermost_loops()), frozenset())
        if any(x.instruction.form.mnemonic != "nop" for at, x in enumerate(flow.steps) if at not in body):
            return None
        steps = [flow.steps[index] for index in flow.in_order(body)]
    kept = _without_calls(steps)
    offsets = {step.offset for step in kept}
    if not any(is_exit(step, offsets) for step in kept) or any(
        step.flow is Flow.JUMP and step.destination is None for step in steps
    ):
        return None
    notes = [*source.notes, *source.annotations.notes, *undefined_data(kept, source)]
    if others := len(steps) - len(kept):
        notes.append(f"the ways round the loop that make a call are left out: {others} of its instructions")
    return Block(
        source,
        rules,
        tuple(with_aligned_data(kept) if source.origin is None else kept),
        notes=tuple(notes),
        setup=tuple(steps_in_a_row(target, source.setup)),
        preset=tuple(target.registers[name] for name in source.preset),
        is_loop=True,
        is_closed=True,
    )


def along_one_way(loop: Block) -> Block:
    """With every step skipped that is not on its first way round."""
    on_it = {step.offset for step in loop.ways[0].steps}
    steps = (x if x.offset in on_it else structs.replace(x, course=Course.SKIPPED) for x in loop.steps)
    return replace(loop, steps=tuple(steps), is_followed=True)


def _without_calls(steps: Sequence[Step]) -> list[Step]:
    """Those that lie on a way round which has no call."""
    closing = {step.offset for step in steps[:1]}
    kept = []
    for step in reversed(steps):
        if step.flow is not Flow.CALL and closing.intersection(onward(step)):
            closing.add(step.offset)
            kept.append(step)
    reached, found = {step.offset for step in steps[:1]}, []
    for step in reversed(kept):
        if step.offset in reached:
            reached.update(onward(step))
            found.append(step)
    return found
