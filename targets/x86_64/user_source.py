"""x86-64 assembly as people and compilers write it."""

import re
from collections.abc import Iterator, Sequence

import iced_x86 as iced

from opbench.targets.registers import FLAGS, GENERAL, PREDICATE, VECTOR, Register
from opbench.targets.user_code import SourceRules, Statement
from opbench.targets.x86_64 import user_msvc
from opbench.targets.x86_64.registers import MMX, REGISTERS, X87

_SYNTAXES = {"intel": ".intel_syntax noprefix", "att": ".att_syntax"}
_LLVM_NAMES = {
    "eflags": REGISTERS["flags"],
    "rflags": REGISTERS["flags"],
    "df": Register("df", REGISTERS["flags.control"].units, 1, FLAGS, "flags", offset=10, dwarf=49),
    **{f"fp{n}": REGISTERS[f"st{n}"] for n in range(8)},
}
_ATT = re.compile(r"%[a-z]|[\s,]\$[-~(\w.']", re.I)
# What GCC and the manuals write, and what LLVM wants in its place.
_INTEL_SPELLINGS = [
    (re.compile(pattern, re.I), replacement)
    for pattern, replacement in (
        (r"\boffset\s+flat:", "offset "),
        (r"^(call|jmp)\s+\[(qword ptr .*)\]$", r"\1 \2"),
        (r"^movsx(?=\s+r(?:[a-z]{2}|\d+)\s*,\s*(?:dword\b|e[a-z]{2}$|r\d+d$))", "movsxd"),
        (r"^(j\w+|loop\w*|call)\s+(?:short\s+)?[.$](?=\s*(?:$|[-+]))", r"8087: \1 8087b"),
        (r"(?<![\w.$])(\d[\da-f]*)h\b", r"0x\1"),
    )
]
_PADDING = re.compile(r"((data16|cs) +)*nop[wl]?\b|xchg +%?ax, ?%?ax$")
_DISASSEMBLY_SPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"^((bnd|addr32|[cd]s|rex\.W|data16) +)+|^repz +(?=ret)", ""),
        (r"^(j\w+),p[nt]", r"\1"),
        (r"\bds:(0x[\da-f]+)", r"[\1]"),
    )
]
_RELATIVE = re.compile(r"(-?\w+)?\(%rip\)|\[rip( ?[-+] ?\w+)?\]")
_SIZE = re.compile(r"\b\w+\s+ptr\b", re.I)
_HEAD = re.compile(r"(?:(?:lock|rep\w*|notrack|bnd|data16|addr32|rex64|\{\w+\})\s+)*(\S*)(.*)", re.I)
_BRANCH = re.compile(r"j|l?call|loop|xbegin", re.I)
_ARITHMETIC = re.compile(r"[-+*/~()<>|&^\w.' ]+")
# REX2 or EVEX. LLVM takes `add rax, rbx, rcx` for APX's form whatever the CPU.
_APX = re.compile(rb"[\x64-\x67\xf0\xf2\xf3]*\xd5|[\x64\x65\x67]*\x62")
_OTHER_REGISTER = re.compile(r"st|r(1[6-9]|2\d|3[01])[bwd]?")
_Kind = iced.OpKind
_IMMEDIATE_BITS = {
    _Kind.IMMEDIATE8: 8, _Kind.IMMEDIATE8_2ND: 8, _Kind.IMMEDIATE16: 16, _Kind.IMMEDIATE8TO16: 16,
    _Kind.IMMEDIATE32: 32, _Kind.IMMEDIATE8TO32: 32, _Kind.IMMEDIATE64: 64, _Kind.IMMEDIATE8TO64: 64,
    _Kind.IMMEDIATE32TO64: 64,
}  # fmt: skip


class X86Source(SourceRules):
    line_comment = r"#|//"
    syntaxes = _SYNTAXES
    scratch_registers = (REGISTERS["rdi"],)
    control_registers = frozenset({"mxcsr", "fpcw", "fpsw", "rip", "ssp", "cs", "ds", "es", "ss"})
    segments = ("fs", "gs")
    separating_syntaxes = frozenset({"att"})
    other_modes = re.compile(r"\.code(16\w*|32)|^(pushl?|popl?) +%?e[a-z]{2}$|\(%esp|\[esp")
    prefix = re.compile(r"lock|rep(n?[ez])?|notrack|bnd|data16|addr32|rex64|xacquire|xrelease|[c-gs]s", re.I)
    branch = re.compile(r"(?:(?:bnd|addr32|[cd]s) +)*(?:j\w+(?:,p[nt])?|callq?|loop\w*|xbeginq?)\s+")

    def likely_syntaxes(self, statements: Sequence[str]) -> Sequence[str]:
        instructions = [text for text in statements if not text.startswith(".")]
        # Code that names no register, such as `cltq`, shows its syntax only by assembling.
        return ["att"] if any(map(_ATT.search, instructions)) else ["intel", "att"]

    def adapt(self, statements: Sequence[str], syntax: str) -> Iterator[Statement]:
        for text in statements:
            if text.startswith((".intel_syntax", ".att_syntax")):
                syntax = text[1:].partition("_")[0]
                yield Statement(text.lower())
            elif text.startswith(".") or text.endswith(":"):
                yield Statement(text)
            elif syntax == "att":
                yield _checked(text, (x[1:] for x in _operands(text) if x.startswith("$")))
            else:
                for pattern, replacement in _INTEL_SPELLINGS:
                    text = pattern.sub(replacement, text)
                text = _SIZE.sub(lambda size: size[0].lower(), text)
                yield _checked(text, filter(_is_intel_immediate, _operands(text)))

    def from_disassembly(self, text: str, size: int | None, data: str) -> str:
        if _PADDING.match(text):
            return f".nops {size}, 15" if size else "nop"
        for pattern, replacement in _DISASSEMBLY_SPELLINGS:
            text = pattern.sub(replacement, text)
        # The distance held where the instruction lay before.
        return _RELATIVE.sub(lambda x: f"{data}(%rip)" if "%" in x[0] else f"[rip+{data}]", text)

    def from_other_assembler(self, text: str) -> str | None:
        return user_msvc.translated(text) if user_msvc.is_listing(text) else None

    def misfit(self, code: bytes, value: int | None) -> str | None:
        decoded = iced.Decoder(64, code[:15]).decode()
        if decoded.is_invalid and _APX.match(code):
            return "too many operands, or a register or instruction of APX, which is not supported"
        bits = max((_IMMEDIATE_BITS.get(decoded.op_kind(n), 0) for n in range(decoded.op_count)), default=0)
        if value is None:
            # Intel syntax takes a misspelt register for a variable in memory.
            is_memory = any(decoded.op_kind(n) == _Kind.MEMORY for n in range(decoded.op_count))
            return "an operand is neither a register nor a defined symbol" if is_memory and not bits else None
        if bits and not -(1 << bits - 1) <= value < 1 << bits:
            return f"the immediate does not fit in {bits} bits"
        return None

    def register(self, name: str) -> Register | None:
        found = _LLVM_NAMES.get(name) or REGISTERS.get(name)
        return found if found and found.file in (GENERAL, VECTOR, PREDICATE, FLAGS, MMX, X87) else None


def _operands(text: str) -> list[str]:
    head = _HEAD.match(text)
    return [x.strip() for x in head[2].split(",")] if head and not _BRANCH.match(head[1]) else []


def _is_intel_immediate(operand: str) -> bool:
    words = re.findall(r"[\w.]+", operand.lower())
    has_word_operator = re.search(r"\w\s+[\w.]", operand)
    is_register = any(word in REGISTERS or _OTHER_REGISTER.fullmatch(word) for word in words)
    return bool(_ARITHMETIC.fullmatch(operand) and words and not is_register and not has_word_operator)


def _checked(text: str, expressions: Iterator[str]) -> Statement:
    # `~0x80` is -129, yet a fine mask for a byte: it is what is complemented that must fit.
    immediates = tuple(f"~({x})" if x.startswith("~") else x for x in expressions if x and "@" not in x)
    # Zero fits anywhere, and has `misfit` look at an instruction that may have an operand too many.
    return Statement(text, immediates or ("0",) * (len(_operands(text)) > 1))
