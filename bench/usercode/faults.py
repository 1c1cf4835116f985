"""Says in words what stopped a snippet."""

import signal
from contextlib import suppress

from opbench.bench.usercode.job import Trap
from opbench.snippets.blocks.block import Block
from opbench.snippets.blocks.steps import Step
from opbench.targets.target import unmet
from opbench.targets.user_code import Flow

MOST_PAGES = 1024
_ACCESS_DENIED, _SENT_BY_KERNEL = 2, 0x80
_CAUSES: dict[int, str] = {signal.SIGILL: "an illegal instruction", signal.SIGFPE: "an arithmetic error"}


def depends_on_values(trap: Trap) -> bool:
    return trap.signal in (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE)


def out_of_time(seconds: float) -> str:
    return f"timed out: stopped after {seconds:g} s (--timeout)"


def describe(trap: Trap, block: Block, features: frozenset[str], seconds: float) -> str:
    step = _step(trap, block)
    place = f"`{step.text}` at offset {step.offset:#x}" if step else f"{trap.pc:#x}, outside the snippet"
    name = f"signal {trap.signal}"
    with suppress(ValueError):
        name = signal.Signals(trap.signal).name
    if trap.signal == signal.SIGALRM:
        return out_of_time(seconds) + f" in {place}" * bool(step)
    if trap.signal == signal.SIGSYS:
        return f"{name} in {place}: the sandbox allows no system call, and this is number {trap.call}"
    is_access = trap.signal in (signal.SIGSEGV, signal.SIGBUS) and trap.code != _SENT_BY_KERNEL
    address = trap.address if is_access else trap.pc
    cause = _cause(trap, step, features) if step else _departure(trap, block)
    return f"{name} at address {address:#x}" + f" in {place}" * bool(step) + f": {cause}" * bool(cause)


def _step(trap: Trap, block: Block) -> Step | None:
    if trap.offset < 0:
        return None
    # A system call, and x86's breakpoint, are reported at the instruction that follows.
    is_after = trap.signal == signal.SIGSYS or (trap.signal, trap.code) == (signal.SIGTRAP, _SENT_BY_KERNEL)
    offset = (trap.offset - is_after) % len(block.code)
    return next(step for step in block.steps if offset < step.end)


def _departure(trap: Trap, block: Block) -> str:
    if trap.address != trap.pc:
        return "it upset the timing loop"
    jumps = [x for x in block.steps if x.flow is not Flow.NEXT and x.destination is None]
    who = f"`{jumps[0].text}` at offset {jumps[0].offset:#x}" if len(jumps) == 1 else "it"
    return f"{who} jumped out of the snippet"


def _cause(trap: Trap, step: Step, features: frozenset[str]) -> str:
    form = step.instruction.form
    if trap.out_of_pages:
        return f"it touches more pages than the limit of {MOST_PAGES}"
    if trap.signal == signal.SIGILL and (missing := unmet(form.features, features)):
        return f"this CPU or kernel lacks {', '.join(missing)}"
    if form.unrunnable and trap.signal in (signal.SIGILL, signal.SIGSEGV):
        return f"the instruction is {form.unrunnable}"
    if trap.code == _SENT_BY_KERNEL and trap.signal != signal.SIGTRAP:
        return "a protection fault, as from an address that is misaligned or not canonical"
    if trap.signal == signal.SIGSEGV:
        return "that memory is protected" if trap.code == _ACCESS_DENIED else "no page can be mapped there"
    return _CAUSES.get(trap.signal, "")
