"""Turns a function into a snippet for each of its innermost loops."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from opbench.snippets.blocks.control_flow import ControlFlow, Loop
from opbench.snippets.blocks.presets import Presets
from opbench.snippets.blocks.steps import Step, decodable_steps
from opbench.snippets.blocks.straighten import read_block
from opbench.snippets.blocks.whole_loop import read_loop
from opbench.snippets.sources.source import IMAGE, MAX_CODE_BYTES, Source, Unreadable
from opbench.targets.errors import OpbenchError
from opbench.targets.target import Target
from opbench.targets.user_code import Flow, user_code


def loops_of(target: Target, source: Source) -> Sequence[Source | Unreadable]:
    """The source itself, unless it is a function with a loop."""
    function = source.function
    if not function or len(source.code) > MAX_CODE_BYTES or source.annotations.instances is not None:
        return [source]
    rules, steps = user_code(target).code, list(decodable_steps(target, source.code, source.origin or IMAGE))
    if not function.is_certain and not any(step.flow is Flow.RETURN for step in steps):
        return [source]
    flow = ControlFlow(rules, steps)
    loops = sorted(flow.innermost_loops(), key=lambda loop: min(loop.body))
    if function.wanted is not None:
        loops = [x for x in loops if any(steps[at].offset == function.wanted for at in x.body)]
        if not loops:
            problem = f"no innermost loop has an instruction at offset {function.wanted:#x}"
            return [Unreadable(source.name, f"{source.name}: {problem}; name the code as START..END")]
    presets, found = Presets(rules, source, flow), []
    for loop in loops:
        snippet = _snippet(source, flow, loop)
        with suppress(OpbenchError):  # Whoever times it says why that cannot be done.
            snippet = presets.added_to(read_block(target, snippet), read_loop(target, snippet), loop)
        found.append(snippet)
    return found or [source]


def _snippet(source: Source, flow: ControlFlow, loop: Loop) -> Source:
    assert source.function
    body = [flow.steps[index] for index in sorted(loop.body)]
    start = body[0].offset
    path: tuple[int, ...] = ()
    if not _is_plain(body):
        path = tuple(flow.steps[index].offset - start for index in flow.way_round(loop))
    return replace(
        source,
        name=source.name + _place(source.function.labels, start),
        code=source.code[start : body[-1].end],
        origin=source.origin and source.origin + start,
        function=None,
        path=path,
        loop=tuple(flow.steps[index].offset - start for index in flow.in_order(loop.body)),
    )


def _place(labels: Mapping[int, str], offset: int) -> str:
    """A listing's text may assemble to other lengths than it had, so its own addresses give the offset."""
    first, label = labels.get(0, ""), labels.get(offset, "")
    if first.startswith("0x") and label.startswith("0x"):
        offset = int(label, 16) - int(first, 16)
    return f"+{offset:#x}" + f" ({label})" * (label not in ("", f"{offset:#x}"))


def _is_plain(body: Sequence[Step]) -> bool:
    """It lies in one piece, and only its last instruction goes back. So it can run as it stands."""
    start, last = body[0].offset, body[-1]
    return (
        sum(len(step.code) for step in body) == last.end - start
        and last.destination == start
        and any(step.flow is Flow.CONDITIONAL for step in body)
        and all(
            step.flow is Flow.NEXT
            or (
                step.flow is not Flow.CALL
                and step.destination is not None
                and not start <= step.destination <= step.offset
            )
            for step in body[:-1]
        )
    )
