"""The x86-64 forms that need more than registers with ordinary values. The first matching row counts."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import iced_x86 as iced

from opbench.targets import layout
from opbench.targets.idioms import Case, Special, Walk
from opbench.targets.model import Form, Kind, Role
from opbench.targets.registers import FLAGS, GENERAL, SPECIAL
from opbench.targets.values import ONES, ZERO, Content, floating, word
from opbench.targets.x86_64 import branches, padding, x87
from opbench.targets.x86_64.encoding import MASK
from opbench.targets.x86_64.registers import X87

_USER_DATA_SELECTOR = word(0x2B)  # Linux's __USER_DS
_STATE = "it moves processor state, not operands"


def _holding(**contents: Content) -> Special:
    return Special(cases=(Case(contents=contents),))


def _divide(form: Form) -> Special:
    bits = form.operand("op1").bits or int(re.findall(r"\d+", form.name)[0])
    low, high = {8: ("ax", ""), 16: ("ax", "dx"), 32: ("eax", "edx"), 64: ("rax", "rdx")}[bits]
    # As long a dividend and a quotient as fit, signed or not.
    dividend = 0x1_7654_3210_FEDC_BA98 >> 64 - bits
    slow = {low: word(dividend % 2**bits if high else dividend), high: word(1), "op1": word(3, bits)}
    fast = {low: word(1), high: ZERO, "op1": word(1, bits)}
    return Special(cases=(Case("fast values", fast), Case("slow values", slow)))


def _float_divide(form: Form) -> Special:
    inputs = [
        operand
        for operand in form.operands
        if operand.reads and not operand.parent and operand.name != MASK
        if not (operand.registers and operand.registers.file in (FLAGS, SPECIAL))
    ]
    slow = {}
    for operand, value in zip(reversed(inputs), (1.2345678901234567, 1.9876543210987654, 1.0), strict=False):
        bits = 80 if operand.registers and operand.registers.file == X87 else form.element_bits
        slow[operand.name] = floating(value, bits) if bits else word(12345, operand.bits)
    # Everything starts as 1, which dividing and taking roots leave as it is.
    return Special(cases=(Case("fast values"), Case("slow values", slow)))


def _transcendental(form: Form) -> Special:
    contents = {"st0": floating(0.27, 80), "st1": floating(1.7, 80)}
    return Special(cases=(Case(contents=contents, note="depends on the value; st0 held 0.27"),))


def _address_shapes(form: Form) -> Special:
    b, i, s, d = Role.BASE, Role.INDEX, Role.SCALE, Role.DISPLACEMENT
    shapes = {
        None: {b, d},
        "base": {b},
        "base+index": {b, i},
        "base+index+disp": {b, i, d},
        "base+index*scale": {b, i, s},
        "base+index*scale+disp": {b, i, s, d},
        "index*scale+disp": {i, s, d},
        "disp": {d},
    }
    return Special(cases=tuple(Case(name, address=frozenset(parts)) for name, parts in shapes.items()))


def _string(form: Form) -> Special:
    size = next(operand.bits for operand in form.operands if operand.kind is Kind.MEMORY) // 8
    return Special(walks={"rsi": Walk(size), "rdi": Walk(size)})


def _repeated(form: Form) -> Special:
    # Memory is zero. To run to the end, `repne` needs the other side to differ, which two pointers cannot.
    accumulator = ONES if form.name.startswith("repne") else ZERO
    contents = dict.fromkeys(("al", "ax", "eax", "rax"), accumulator) | {"[rsi]": ZERO, "[rdi]": ZERO}
    counts = (0, 1) if form.name.startswith("repne cmps") else (0, 1, 128)
    cases = tuple(Case(f"count {count}", contents | {"rcx": word(count)}) for count in counts)
    return Special(cases=cases, no_latency="its time depends on the count, not on when an operand is ready")


def _stack(form: Form, **contents: Content) -> Special:
    step = _blank(form).stack_pointer_increment
    return Special(cases=(Case(contents=contents),), walks={"rsp": Walk(step, min(step, 0))})


def _shift(form: Form) -> Special:
    count = "op3" if "op3" in form.positions else "op2"
    # A count of zero leaves the flags as they were, which a core may bet against and pay for.
    return Special(cases=(Case(contents={count: word(1)}), Case("count 0", {count: ZERO})))


def _selector(operand: str) -> Special:
    return Special(
        cases=(Case(contents={operand: _USER_DATA_SELECTOR}), Case("null selector", {operand: ZERO}))
    )


def _gather(form: Form) -> Special:
    return _holding(op3=ONES) if "op3" in form.positions else Special()


def _masked_move(form: Form) -> Special:
    return _holding(op2=ONES)


def _counter(form: Form) -> str:
    return "ecx" if "ecx" in form.positions else "rcx"


def _implicit_zeros(form: Form, **others: Content) -> tuple[Case, ...]:
    inputs = (o for o in form.operands if o.registers and o.registers.file == GENERAL and not o.explicit)
    return (Case(contents={operand.name: ZERO for operand in inputs} | others),)


def _processor_state(form: Form) -> Special:
    # A block of zeros is a valid image for every kind of restore. 7 selects x87, SSE and AVX.
    return Special(cases=_implicit_zeros(form, eax=word(7), op1=ZERO), no_latency=_STATE)


def _query(form: Form, traps: bool = True) -> Special:
    return Special(
        cases=_implicit_zeros(form), no_latency="its result does not come from its operands", traps=traps
    )


def _blank(form: Form) -> iced.Instruction:
    instance = iced.Instruction()
    instance.code = form.encoding.shape.code
    return instance


_SKIPS = {
    r"ud[012]|int|int[13]": "it always raises an exception",
    r"syscall|sysenter|vmmcall|vmgexit|vmfunc|enclu|getsec": "it leaves the process",
    r"(call|jmp) far\d+|retf|iret[dq]?|uiret": "it is a far transfer, which needs a code segment",
    r"l[fg]s|pop [fg]s|wr[fg]sbase": "it would move the thread's local storage",
    r"u?mwaitx?|u?monitorx?|tpause": "it waits for an event or sets up such a wait",
    r"rdpmc": "it faults unless the kernel has opened a counter",
    r"x(begin|end|abort|susldtrk|resldtrk)": "it has a meaning only inside a transaction",
    r"f(clex|disi|eni|init|save|setpm|stcw|stenv|stsw)": "it is two instructions: wait, then the fn form",
    r"incssp[dq]|saveprevssp|rstorssp|wrss[dq]": "it needs a shadow stack",
    r"clui|stui|testui|senduipi": "it needs user interrupts, which the kernel must enable",
    r"(ld|st)tilecfg|tile\w+|tdp\w+|tcmm\w+": "it needs the kernel's permission and a tile configuration",
    r"enqcmd|ptwrite|[ls]lwpcb|lwp\w+|mcommit": "it needs a device or a trace buffer",
    r"aes\w+kl|encodekey\d+": "it needs a wrapping key, which the kernel must load",
    r"v4f\w+|vp4dp\w+": "it reads a block of four registers, which the model does not follow",
    r"movdir64b reg32": "it needs 32-bit addresses",
    r"xstore\w*|xcrypt\w+|xsha\w+|montmul|ccs_\w+|undoc": "it works on a PadLock control block",
}

_ROWS: dict[str, Special | Callable[[Form], Special]] = {
    **{pattern: Special(skip=reason) for pattern, reason in _SKIPS.items()},
    r"i?div": _divide,
    r"v?(div|sqrt)[ps][hsd]|fi?divr?p?|fsqrt": _float_divide,
    r"f2xm1|fcos|fsin|fsincos|fp(a?tan|rem1?)|fscale|fxtract|fyl2x(p1)?": _transcendental,
    r"pdep|pext": Special(cases=(Case(contents={"op3": word(1)}), Case("slow values", {"op3": ONES}))),
    r"bs[fr]": _holding(op2=word(0x100, 16)),
    r"bt[crs]? mem\d+, reg\d+": _holding(op2=word(1)),
    r"(sh[lr]d?|sar|r[oc][lr]) [\w, ]+, cl": _shift,
    r"lea": _address_shapes,
    r"mov reg(64|32), mem\d+|movsxd reg64, mem32": Special(loads_pointer=True),
    r"rep(n?e)?": _repeated,
    r"(movs|cmps|lods|stos|scas)[bwdq]$": _string,
    r"xlatb": Special(cases=(Case(contents={"al": ZERO, "[rbx]": ZERO}),)),
    r"popfq?": lambda form: _stack(form, **{"[rsp]": ZERO}),
    r"push(fq?)?|pop": _stack,
    r"enter": Special(cases=(Case(immediates={"op1": 16, "op2": 0}),)),
    r"v?p?(gather|scatter)\w+": _gather,
    r"vp?maskmov(p[sd]|[dq])|v?maskmov(q|dqu)": _masked_move,
    r"jmp rel\d+": Special(cases=branches.JUMP),
    r"jmp": Special(cases=branches.INDIRECT_JUMP),
    r"j[er]cxz": lambda form: Special(cases=branches.on_zero(_counter(form))),
    r"j\w+": lambda form: Special(cases=branches.conditional(form.mnemonic[1:])),
    r"loop(n?e)?": lambda form: Special(cases=branches.loop(_counter(form), form.mnemonic)),
    r"call": Special(cases=branches.CALL),
    r"ret": Special(cases=branches.RETURN),
    r"lar|lsl": _selector("op2"),
    r"ver[rw]": _selector("op1"),
    r"mov sreg": _holding(op2=_USER_DATA_SELECTOR),
    r"clflush(opt)?|clwb|cldemote|prefetchw?": Special(whole_lines=True),
    r"lss": Special(cases=(Case(contents={"op2": word(0x2B, 16)}),), no_latency=_STATE),
    r"v?ldmxcsr": _holding(op1=word(0x1F80, 32)),
    r"fldcw": _holding(op1=word(0x37F, 16)),
    r"f?x(save|rstor)\w*|frstor|fn(save|stenv|init)|fldenv|f(in|de)cstp|vzero\w+": _processor_state,
    r"cpuid|xgetbv|rdpru|rdtscp?|rdrand|pause|s[gil]dt|smsw|str": _query,
    r"rdseed": lambda form: replace(_query(form), leaves_core=True),
    r"(rd|wr)pkru": partial(_query, traps=False),
    r"clzero": Special(
        cases=(Case(contents=dict.fromkeys(("rax", "eax"), word(layout.POINTERS[0]))),), leaves_core=True
    ),
    r"movdir64b": Special(cases=(Case(contents={"op1": word(layout.POINTERS[1])}),)),
}
# A row matches whole words from the mnemonic on. `rep` counts as the mnemonic; the other prefixes do not.
_PREFIXES = re.compile(r"^((\{e?vex\}|data16|addr32|rex64|lock) )+")
_USUAL = Special()
_FIRST_ROW = re.compile("|".join(rf"(?P<row{at}>(?:{pattern})\b)" for at, pattern in enumerate(_ROWS)))
_ROW_OF = {f"row{at}": row for at, row in enumerate(_ROWS.values())}
# Forms of one byte, and those whose operand size prefix changes their length.
_DENSE = re.compile(r"cdq|cwde|cmc|[ls]ahf|(?!lock|mov)\w+ .*, imm16")
# Forms that overflow Intel's µop cache, and after how many copies a NOP makes them fit.
_DENSE_UPDATES = {
    re.compile(r"(inc|dec|not) mem\d+|(s[ah][lr]|ro[lr]|bt[crs]) mem\d+, (1|imm8)"): 4,
    re.compile(r"(add|sub|and|x?or) mem\d+, imm32"): 2,
}


def special(form: Form) -> Special:
    name = _PREFIXES.sub("", form.name)
    row = _ROW_OF[first.lastgroup or ""] if (first := _FIRST_ROW.match(name)) else _USUAL
    found = row if isinstance(row, Special) else row(form)
    if MASK in form.positions:
        found = replace(
            found, cases=tuple(replace(c, contents={**c.contents, MASK: ONES}) for c in found.cases)
        )
    if form.name.startswith(("lock", "xchg mem")) or form.extension in ("cmpccxadd", "rao_int"):
        found = replace(found, aligned_only="a split lock stalls every core of the machine")
    if _DENSE.fullmatch(form.name):
        found = replace(found, pad=padding.padded)
    if re.fullmatch(r"(xadd|xchg) reg\d+, reg\d+", form.name):
        found = replace(found, pad=partial(padding.thinned, every=2))
    for every in (count for pattern, count in _DENSE_UPDATES.items() if pattern.fullmatch(form.name)):
        blocks = partial(padding.long_updates, every)
        found = replace(found, cases=tuple(replace(c, also_try=blocks) for c in found.cases))
    return found if found.no_latency == _STATE else _balanced(form, found)


def _balanced(form: Form, found: Special) -> Special:
    """Adds what puts the x87 stack back as it was."""
    pops = _blank(form).fpu_stack_increment_info().increment
    if pops > 0:
        return replace(found, after=partial(x87.refill, pops))
    if pops < 0 and form.operand("st0").reads:
        return replace(found, after=x87.drop_top)
    return replace(found, after=x87.replace_top, after_delays=True) if pops < 0 else found
