"""Makes a snippet fit to repeat: it ends at its first return, and no branch leaves it or goes back."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache

from msgspec import structs

from opbench.snippets.blocks.block import Block
from opbench.snippets.blocks.steps import Course, Step, check_size, decode_steps, step_at, steps_in_a_row
from opbench.snippets.sources.source import IMAGE, Source
from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.model import Form, Kind
from opbench.targets.registers import Register
from opbench.targets.target import Target
from opbench.targets.user_code import Flow, user_code

_MOST_WATCHED = 32
_WIDEST_ACCESS = 64


def read_block(target: Target, source: Source) -> Block:
    """Raises InputError for bytes that are no code, and OpbenchError for code that cannot run alone."""
    check_size(source.code)
    rules, origin = user_code(target).code, source.origin or IMAGE
    is_generated = source.annotations.instances is not None
    if source.path:
        pieces = ((origin + at, source.code[at : at + rules.longest]) for at in source.path)
        steps, last = list(steps_in_a_row(target, pieces)), None
    else:
        decoded = decode_steps(target, source.code, origin)
        steps, last = (list(decoded), None) if is_generated else _until_return(decoded, len(source.code))
    if not steps:
        raise InputError(f"there are no instructions{f' before `{last.text}`' if last else ''}")
    if source.origin is None:
        steps = with_aligned_data(steps)
    notes = [*source.notes, *source.annotations.notes]
    if source.path and (others := len(source.loop) - len(steps)):
        count = len(source.loop)
        notes.append(f"this is one path through the loop, without {others} of its {count} instructions")
    if last:
        rest = ", and so is all that follows it" * (last.end < len(source.code))
        notes.append(f"`{last.text}` at offset {last.offset:#x} is left out{rest}")
    notes += undefined_data(steps, source)
    is_closed = bool(source.loop) or (
        steps[-1].flow is Flow.CONDITIONAL and steps[-1].destination == 0 and not is_generated
    )
    if not is_generated and _has_branches(steps):
        _refuse_calls(steps, source)
        steps, changes = _falling_through(target, steps, is_path=bool(source.path))
        notes += changes
    return Block(
        source,
        rules,
        tuple(steps),
        last is not None,
        tuple(notes),
        setup=tuple(steps_in_a_row(target, source.setup)) if source.setup else (),
        preset=tuple([target.registers[name] for name in source.preset]),
        is_closed=is_closed,
    )


def _has_branches(steps: Sequence[Step]) -> bool:
    return [step.flow for step in steps].count(Flow.NEXT) < len(steps)


def _refuse_calls(steps: Sequence[Step], source: Source) -> None:
    for index, step in enumerate(steps):
        destination = step.destination
        if step.flow is Flow.CALL and (source.path or not 0 <= (destination or 0) <= steps[-1].end):
            moved = source.path[index] - step.offset if source.path else 0
            address = (source.origin or IMAGE) + moved + (destination or 0)
            callee = source.undefined.get(address, "code")
            raise OpbenchError(f"offset {step.offset:#x} calls {callee}, which is not part of the snippet")


def _falling_through(target: Target, steps: Sequence[Step], is_path: bool) -> tuple[list[Step], list[str]]:
    """The steps with no branch that strays, and a note of each change. On a path, every branch strays."""
    rules, loops = user_code(target).code, _Loops(steps)
    changed, notes = list(steps), []
    for index, step in enumerate(steps):
        if kind := "the branch" if is_path and step.flow is not Flow.NEXT else loops.straying(step):
            is_jump = step.flow is Flow.JUMP
            code = rules.nop(len(step.code)) if is_jump else rules.aim(step.code, step.offset, step.end)
            assert code
            changed[index] = structs.replace(
                step_at(target, rules, code, step.offset, 0), course=Course.FALLS_THROUGH
            )
            notes.append(
                f"{kind} `{step.text.split()[0]}` at offset {step.offset:#x} was made to fall through"
            )
    if loops.has_code_around and not is_path:
        notes.append(
            "every pass also runs the code around the loop; "
            "to time the loop alone, put it between the comments LLVM-MCA-BEGIN and LLVM-MCA-END"
        )
    return changed, notes


def _until_return(decoded: Iterable[Step], size: int) -> tuple[list[Step], Step | None]:
    """The steps before the function's end, and the return or tail call that is its end."""
    steps: list[Step] = []
    calls_itself = False
    for step in decoded:
        if step.flow is Flow.NEXT:
            steps.append(step)
            continue
        is_inside = step.destination is not None and 0 <= step.destination <= size
        calls_itself |= step.flow is Flow.CALL and is_inside
        is_tail_call = step.flow is Flow.JUMP and step.destination is not None and not is_inside
        if is_tail_call or (step.flow is Flow.RETURN and not calls_itself):
            return steps, step
        steps.append(step)
    return steps, None


class _Loops:
    def __init__(self, steps: Sequence[Step]) -> None:
        self._size = steps[-1].end
        self._conditions = [step.offset for step in steps if step.flow is Flow.CONDITIONAL]
        self._starts = {
            step.offset: step.destination
            for step in steps
            if step.flow in (Flow.CONDITIONAL, Flow.JUMP)
            and step.destination is not None
            and 0 <= step.destination <= step.offset
            # A jump back with no way out is an endless loop, and runs as one.
            and _has_within(self._conditions, step.destination, step.end)
        }
        """Where each loop starts, by the offset of its closing branch."""
        self._closers = list(self._starts)
        self.has_code_around = bool(self._starts) and list(self._starts.items()) != [(steps[-1].offset, 0)]

    def straying(self, step: Step) -> str | None:
        """What kind of branch this is, if it must not go where it says."""
        destination = step.destination
        if destination is None or step.flow not in (Flow.CONDITIONAL, Flow.JUMP):
            return None
        if not 0 <= destination <= self._size:
            return "the exit branch"
        if step.offset in self._starts:
            return "the loop's closing branch"
        if step.flow is Flow.CONDITIONAL:
            # With made-up values, a test for an empty loop could leave nothing to time.
            is_past = _has_within(self._closers, step.end, destination)
            return "the branch past the loop" if is_past else None
        # Unoptimized code enters a loop at its test, and the body would never run.
        later = self._closers[bisect_left(self._closers, destination) :][:_MOST_WATCHED]
        return "the loop's entry" if any(step.end <= self._starts[x] < destination for x in later) else None


def _has_within(offsets: Sequence[int], start: int, end: int) -> bool:
    return bisect_left(offsets, start) < bisect_left(offsets, end)


def with_aligned_data(steps: list[Step]) -> list[Step]:
    """Bare bytes come from an unknown address. Take one at which the widest access is aligned."""
    addressing = [step for step in steps if step.data is not None]
    widest = max(addressing, key=lambda step: _width(step.instruction.form)) if addressing else None
    if not widest or not widest.data or not (width := _width(widest.instruction.form)):
        return steps
    shift = -widest.data % min(1 << width.bit_length() - 1, _WIDEST_ACCESS)
    return [step if step.data is None else structs.replace(step, data=step.data + shift) for step in steps]


@cache
def _width(form: Form) -> int:
    return max((x.bits // 8 for x in form.operands if x.kind is Kind.MEMORY), default=0)


def undefined_data(steps: Sequence[Step], source: Source) -> list[str]:
    if not source.undefined:
        return []
    values = {x for step in steps for x in (step.data, *step.instruction.values) if isinstance(x, int)}
    names = [name for address, name in source.undefined.items() if address in values]
    return [f"memory stands in for what is not defined: {', '.join(names)}"] if names else []


def with_reloads(
    target: Target,
    block: Block,
    values: Mapping[Register, int],
    cause: str = "it overwrites what it needs for an address",
) -> Block | None:
    """The block, and then instructions that give these registers their values again."""
    codes = [block.rules.constant(register, value) for register, value in values.items()]
    if not codes or not all(codes):
        return None
    added = decode_steps(target, b"".join(codes), 0)
    steps = (*block.steps, *(structs.replace(step, offset=step.offset + len(block.code)) for step in added))
    names = ", ".join(register.name for register in values)
    note = f"{cause}, so each pass ends by setting {names} again"
    return replace(block, steps=steps, notes=(*block.notes, note))


def with_no_branch_taken(block: Block) -> Block:
    """The way through a block that nobody runs: only a jump that has no condition skips anything."""
    if block.is_followed and not _has_branches(block.steps):
        return block
    steps, notes, resume = [], list(block.notes), 0
    for step in block.steps:
        steps.append(structs.replace(step, course=Course.SKIPPED) if step.offset < resume else step)
        if step.offset >= resume and step.destination not in (None, step.end):
            if step.flow is Flow.JUMP:
                resume = step.destination or 0
            elif step.flow is Flow.CONDITIONAL:
                notes.append(f"`{step.text.split()[0]}` at offset {step.offset:#x} counts as not taken")
    is_endless = any(x.flow is Flow.JUMP and (x.destination or 0) <= x.offset for x in steps)
    return replace(block, steps=tuple(steps), notes=tuple(notes), is_followed=not is_endless)


def follow_branches(target: Target, block: Block, is_taken: Callable[[Block, int], bool]) -> Block:
    """Asks which way each branch goes. One that should fall through and does not is negated."""
    if block.has_computed_flow:
        return block
    steps, resume, watched = list(block.steps), 0, 0
    for index, step in enumerate(block.steps):
        if step.offset < resume:
            steps[index] = structs.replace(step, course=Course.SKIPPED)
        elif step.flow is Flow.JUMP and step.destination is not None:
            resume = step.destination
        elif step.flow is Flow.CONDITIONAL and step.destination is not None:
            if step.course is Course.AS_WRITTEN and step.destination == step.end:
                continue
            if (watched := watched + 1) > _MOST_WATCHED:
                return replace(
                    block, notes=(*block.notes, "it has too many branches to follow"), is_followed=False
                )
            if is_taken(block, index):
                resume = step.destination
                if step.course is Course.FALLS_THROUGH and (code := block.rules.negate(step.code)):
                    steps[index] = structs.replace(
                        step_at(target, block.rules, code, step.offset, 0), course=step.course
                    )
    if tuple(steps) == block.steps:
        return block
    return replace(block, steps=tuple(steps))
