"""The AArch64 forms that need more than registers with ordinary values. The first matching row counts."""

import re
from collections.abc import Callable
from dataclasses import replace

from opbench.targets import layout
from opbench.targets.aarch64 import blocks, branches
from opbench.targets.idioms import Case, Special
from opbench.targets.model import Form, Kind, Operand, Role
from opbench.targets.registers import GENERAL, PREDICATE, VECTOR
from opbench.targets.values import ONES, ZERO, Content, floating, word

_LANE_BITS = {"b": 8, "h": 16, "s": 32, "d": 64}
_SIGNED = "together with the instruction that signs its pointer"
_UNALLOCATED_HINT = 127


def lane_bits(form: Form) -> int:
    """The size of the elements of a form's last vector."""
    lanes = re.findall(r"\b[vz]\.\d*([bhsd])\b", form.name)
    return _LANE_BITS[lanes[-1]] if lanes else 64


def _inputs(form: Form, *files: str) -> list[Operand]:
    return [o for o in form.operands if o.reads and o.registers and o.registers.file in files]


def _by_variable(operands: list[Operand], contents: list[Content]) -> dict[str, Content]:
    """Gives the last operand the last content, and so on backwards."""
    pairs = zip(reversed(operands), reversed(contents), strict=False)
    return {operand.tied_to or operand.name: content for operand, content in pairs}


def _fast_and_slow(form: Form, dividend: Content, divisor: Content) -> Special:
    contents = [divisor, dividend] if form.mnemonic.endswith("r") else [dividend, divisor]
    slow = _by_variable(_inputs(form, GENERAL, VECTOR), contents[form.mnemonic == "fsqrt" :])
    # Everything starts as 1, which dividing and taking roots leave as it is.
    return Special(cases=(Case("fast values"), Case("slow values", slow)))


def _divide(form: Form) -> Special:
    bits = 32 if "reg32" in form.name else lane_bits(form)
    # As long a quotient as fits, signed or not.
    return _fast_and_slow(form, word(0x7654_3210_FEDC_BA98 >> 64 - bits, bits), word(3, bits))


def _float_divide(form: Form) -> Special:
    dividend, divisor = (floating(x, form.element_bits) for x in (1.9876543210987654, 1.2345678901234567))
    return _fast_and_slow(form, dividend, divisor)


_SKIPS = {
    r"brk|udf": "it always raises an exception",
    r"svc": "it leaves the process",
    r"wfet": "it waits for an event",
    r"smstart|smstop": "it switches the vector registers to another mode",
    r"tstart|tcommit|tcancel": "it has a meaning only inside a transaction",
    r"gcs\w+": "it needs a guarded control stack",
    r"(ld|st)64b\w*": "it needs a device",
    r"aut\w+(171615|sppcr?)|ret\w+sppcr?": "it needs a pointer that was signed with its own address",
}

_ROWS: dict[str, Special | Callable[[Form], Special]] = {
    **{pattern: Special(skip=reason) for pattern, reason in _SKIPS.items()},
    r"[su]divr?": _divide,
    r"fdivr?|fsqrt": _float_divide,
    r"b imm": branches.JUMP,
    r"bc?\.\w+": branches.on_flags,
    r"[ct]bn?z": branches.on_register,
    r"br(a[ab]z?)?": branches.INDIRECT_JUMP,
    r"bl|blr(a[ab]z?)?": branches.CALL,
    r"ret(a[ab])?": branches.RETURN,
    r"aut\w+|hint #(12|14|2[89]|3[01])": Special(cases=(Case(recipes=blocks.authentications, note=_SIGNED),)),
    r"ldra[ab]": Special(cases=(Case(recipes=blocks.authenticated_loads, note=_SIGNED),)),
    r"ldr(sw)? \w+, imm": Special(cases=(Case(recipes=blocks.literal_loads),)),
    r"(cpyf?|setg?)[pme]\w*": Special(
        cases=(Case(recipes=blocks.memory_operation, note=f"all three parts, on {blocks.MOPS_BYTES} bytes"),)
    ),
    r"stl?x(r[bh]?|p)": Special(
        cases=(Case(note="a store that fails, since no exclusive load comes before it"),),
        no_latency="it stores nothing unless an exclusive load comes just before it",
    ),
    r"ld(r|ur|tr|a?xr|l?ar|apu?r)(sw)? reg\d+|ld(n|a?x|iap)?p reg64": Special(loads_pointer=True),
    r"msr fp[cs]r": Special(cases=(Case(contents={"op2": ZERO}),)),
    r"mrs": Special(traps=True),
    r"hint imm": Special(cases=(Case(immediates={"op1": _UNALLOCATED_HINT}),)),
}
_PATTERNS = [(re.compile(rf"(?:{pattern})(?![\w.])"), row) for pattern, row in _ROWS.items()]


def special(form: Form) -> Special:
    row = next((row for pattern, row in _PATTERNS if pattern.match(form.name)), Special())
    found = row if isinstance(row, Special) else row(form)
    memory = next((operand for operand in form.operands if operand.kind is Kind.MEMORY), None)
    if memory or any(o.writes and o.registers and o.registers.file == VECTOR for o in form.operands):
        # With fewer lanes active there may be less to do.
        found = _holding(found, {operand.name: ONES for operand in _inputs(form, PREDICATE)})
    return _addressed(form, memory, found) if memory else found


def _holding(found: Special, contents: dict[str, Content]) -> Special:
    return replace(found, cases=tuple(replace(c, contents={**contents, **c.contents}) for c in found.cases))


def _addressed(form: Form, memory: Operand, found: Special) -> Special:
    """Makes the access fall where the generator expects it: at the pointer that it gives the base."""
    base, displacement = (form.part(memory.name, role) for role in (Role.BASE, Role.DISPLACEMENT))
    assert base and base.registers
    if displacement and not form.encoding.post_indexed:
        found = replace(
            found, cases=tuple(replace(c, immediates={displacement.name: 0}) for c in found.cases)
        )
    if base.registers.file == VECTOR:
        found = _holding(found, {base.name: word(layout.POINTERS[0], lane_bits(form))})
        return replace(found, aligned_only="each lane has an address of its own")
    if base.writes:
        found = replace(found, cases=tuple(replace(c, also_try=blocks.several_pointers) for c in found.cases))
    if fixed_step := re.search(r"#-(\d+)\]!", form.name):
        found = _holding(found, {base.name: word(layout.POINTERS[0] + int(fixed_step[1]))})
        return replace(found, aligned_only="it needs aligned data")
    return found
