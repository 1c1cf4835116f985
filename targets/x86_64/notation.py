"""x86-64's instructions as both syntaxes, the manuals and uops.info write them.

The rewrites leave Intel's order of operands, with `[]` for an address, `qword[]` for one that has a size
and `[ymm]` for one with a vector index.
"""

from opbench.targets.notation import Notation, Rules

CONDITION_ALIASES = {
    "z": "e", "nz": "ne", "c": "b", "nae": "b", "nc": "ae", "nb": "ae", "na": "be", "nbe": "a",
    "nge": "l", "nl": "ge", "ng": "le", "nle": "g", "pe": "p", "po": "np",
}  # fmt: skip
ALIASES = {"sal": "shl", "xlat": "xlatb", "fwait": "wait", "movabs": "mov", "retn": "ret"}

_ATT_NAMES = {"cbtw": "cbw", "cwtl": "cwde", "cltq": "cdqe", "cwtd": "cwd", "cltd": "cdq", "cqto": "cqo"}
_BITS = {"byte": 8, "word": 16, "dword": 32, "qword": 64, "mmword": 64, "tbyte": 80, "tword": 80}
_BITS |= {"xmmword": 128, "oword": 128, "ymmword": 256, "yword": 256, "zmmword": 512, "zword": 512}
_SIZE = "|".join([*_BITS, "fword"])

_PREFIX = r"(?:(?:lock|rep\w*|data16|addr32|rex64|\{\w+\}) )*"
_IS_ATT = r"(?=.*[%$])"
_PLACEHOLDER = (
    r"\b(?:r/m|r(?:16|32|64)[ab]?\b|m\d+|(?:imm|mem|reg|rel|moffs)\d*\b|i(?:8|16|32|64)\b|[xyz]mm\b)"
)
_HIGH_VECTOR = r"[xy]mm(?:1[6-9]|[23]\d)"
# These got their VEX encoding after their EVEX one, so the bare mnemonic means EVEX.
_LATE_VEX = "vpdp|vpmadd52|vcvtneps2bf16"
# The mnemonics that AT&T's b, w, l or q may follow. Among the others, `vpandq` is no `vpand`.
_SUFFIXED = rf"^({_PREFIX}(?:[a-jl-oq-uw-z]\w+?|push\w?|pop\w*?|pdep|pext|ptwrite|v?cvt\w+?))"
_STRINGS = "movs|cmps|stos|lods|scas|ins|outs"
_PREDICATE = r"(?:n?(?:eq|lt|le|ge|gt)|unord|ord|true|false)(?:_[ou][qs]|_[qs])?"

_SPACING: Rules = (
    (r" ?(#|//).*|(, ?)?<[^>]*>", ""),  # A comment, objdump's `<main+0x10>` or the manuals' `<XMM0>`.
    (r"^(lock|rep\w*) ?; ?", r"\1 "),
    (r"\{ ?%?([\w-]+) ?\}", r"{\1}"),
    (r"^((notrack|bnd|xacquire|xrelease|[c-gs]s|\{(disp\d+|load|store)\}) )+", ""),
    (r"^\{(e?vex)[23]?\} ?", r"{\1} "),
    (r" ?\{k\d?\}", "{k}"),
    (r" ?(\{z\}|\{1to\d+\})", r"\1"),
    (r"\{z\}\{k\}", "{k}{z}"),
    (r"\{r[nduz]-sae\}", "{er}"),
    (r" ?([/:]) ?", r"\1"),
    (r"\bst ?\( ?([0-7i]) ?\)", r"st\1"),
    (r" ?, ?", ", "),
    (r" $", ""),
)

_UOPS_INFO: Rules = (
    (r"^(v\w+ ?\( ?\w+), k,", r"\1{k},"),
    (r"^(\w+) ?\(([\w ,{}]*)\)$", r"\1 \2"),
    (r"^(\w+)_z(?![a-z])(.*\{k\})", r"\1\2{z}"),
    (r"^(\w+)_(er|sae)(?![a-z])(.*)", r"\1\3, {\2}"),
    (r"^(\w+)_(e?vex)(?![a-z])", r"{\2} \1"),
    (r"^(\w+)_(lock|repn?e?)(?![a-z])", r"\2 \1"),
    (r"^(lea)_\w+( \w+)$", r"\1\2, mem"),
    # Which of several encodings it is, where they are one form to us.
    (rf"^({_PREFIX}[a-z\d]+)(_([\da-f]{{2}}|0f\w+|(no)?rex(64)?|near|xmm))+(?= |$)", r"\1"),
    (r"\bm(\d+)_(1to\d+)", r"mem\1{\2}"),
)

_MANUALS: Rules = (
    (r"\br/m(\d+)", r"r\1/m\1"),
    (r"(/\w+) ?\{(er|sae)\}", r"\1"),
    # Beside another placeholder, `r8` is one too. Otherwise it is the register.
    *[(rf"^(?=.*{_PLACEHOLDER})(.*?)\br8\b", r"\1byte-register")] * 2,
)

_ADDRESSES: Rules = (
    (r"[^\s,(]*\([^)]*%([xyz]mm)[^)]*\)", r"%[\1]"),
    (r"[^\s,(]*\( ?[%,][^)]*\)|\*?%[c-gs]s:[^\s,]+", "%[]"),
    (r"^((?:jmp|call)q?) \*[\w.].*", r"\1 []"),
    (r"[\w.@:+$-]*\[[^\]]*([xyz]mm)[^\]]*\]", r"[\1]"),
    (rf"\b({_SIZE}) ?(ptr ?)?(?=\[)", r"\1 ptr "),
    (r"[\w.@:+$-]*(\[(?![xyz]mm\])[^\]]*\])+|\b[c-gs]s:\w+", "[]"),
    (rf"\b({_SIZE}) ptr [\w.@+-]+", r"\1[]"),
    (rf"\b({_SIZE}) ptr ", r"\1"),
    (rf"\b({_SIZE}) bcst \[\](?=\{{)", r"\1[]"),
    (rf"\b({_SIZE}) bcst \[\]", r"\1-broadcast"),
    (r"([^\s,]) ?(\{er\}|\{sae\})", r"\1, \2"),
    (rf"^({_PREFIX}\w+), ", r"\1 "),
)

_ATT: Rules = (
    *(
        (
            rf"^(?!enter){_IS_ATT}({_PREFIX}\w+ )" + ", ".join(["([^,]+)"] * count) + "$",
            r"\1" + ", ".join(rf"\{at}" for at in range(count + 1, 1, -1)),
        )
        for count in range(2, 6)
    ),
    # An operand with no sign before it is an address.
    (rf"^{_IS_ATT}({_PREFIX}\w+ (?:.*, )?)[\w.][^\s,]*(, .*|$)", r"\1[]\2"),
    # With a destination other than st0, AT&T's fsub is Intel's fsubr, and the other way round.
    (r"^f(sub|div)(r?)(p %.*| %st[1-7], .*)", r"f\1r\2\3"),
    (r"^f(sub|div)rr", r"f\1"),
    (r"\$[a-z_.][^\s,]*|\boffset [^,]+", "imm32"),
    (r"\*?%|\$(?=[-\d])", ""),
    (r"\b(\d[\da-f]*)h\b", r"0x\1"),
    *((rf"^{theirs}$", ours) for theirs, ours in _ATT_NAMES.items()),
    (r"^movslq\b", "movsxd"),
    (r"^mov([sz])([bw])[wlq]\b", r"mov\1x\2"),
)

_MNEMONICS: Rules = (
    (r"^movabsq? (\w+), -?\d\w*$", r"mov \1, imm64"),
    (r"^(movabs[bwlq]? (?:\w+, )?)\w*\[\]", r"\1moffs"),
    *((rf"^{theirs}(?=[bwlq]?( |$))(?!b$)", ours) for theirs, ours in ALIASES.items()),
    *(
        (rf"^(cmov|set|j|loop){theirs}(?= |$)|^(cmov){theirs}(?=[wlq] )", rf"\1\2{ours}")
        for theirs, ours in CONDITION_ALIASES.items()
    ),
    (r"^rep(n?)z\b", r"rep\1e"),
    (r"^rep (?=cmps|scas)", "repe "),
    (r"^repe (?!cmps|scas)", "rep "),
    (r"^rep (?=ret)", ""),
    (r"^rep bsf", "tzcnt"),
    (r"^(data16 |cs )+(?=nop.* .)", ""),
    (r"^iretl$", "iretd"),
    (r"^(lretq|retfq)\b", "rex64 retf"),
    (r"^lretl?\b", "retf"),
    (r"^(v?pcmpestr[im])q\b", r"\g<1>64"),
    (r"^(fu?com)pi\b", r"\1ip"),
    (r"^(monitorx?|mwaitx?|xlatb) .*", r"\1"),
    (r"^int (3|0x3)$", "int3"),
    (r"^xchg[wlq]? ([er]?ax), (?![er]?ax$)(\w+)$", r"xchg \2, \1"),
    (r"^xchgq? rax, rax$", "nop"),
    (r"^xchgw? ax, ax$", "data16 nop"),
    (rf"^(?=v.*{_HIGH_VECTOR})", "{evex} "),
    # A form's name has the rounding mode last, or just before an immediate.
    (r", (\{er\}|\{sae\})(, .*)", r"\2, \1"),
    (r"(, (?:-?\d\w*|i(?:mm)?8))(, \{er\}|, \{sae\})$", r"\2\1"),
)

_READINGS: Rules = (
    (rf"^\{{evex\}} (?={_LATE_VEX}|.*(zmm|\{{|\bk\d?\b|{_HIGH_VECTOR}))", ""),
    (rf"^\{{vex\}} (?!{_LATE_VEX})", ""),
    (rf"^(?={_LATE_VEX})", "{vex} "),
    # A string instruction's operands are implied, and at most give its size.
    *(
        (
            rf"^({_PREFIX}(?:{_STRINGS}))(?:[{letters}](?: .*\[\].*)?| .*\b(?:{size})\b.*)$",
            rf"\1{letters[0]}",
        )
        for letters, size in (("b", "al|byte"), ("w", "ax|word"), ("dl", "eax|dword"), ("q", "rax|qword"))
    ),
    *(
        (rf"^({stem}){suffix} (|.*, )\[\]", rf"\1 \2{size}[]")
        for stem, sizes in (
            (r"fi\w+?", {"s": "word", "l": "dword", "(?:ll|q)": "qword"}),
            (r"f[^i]\w+?", {"s": "dword", "l": "qword", "t": "tbyte"}),
            (r"(?:\{evex\} )?v(?:cvt|fpclass)\w+", {"x": "xmmword", "y": "ymmword", "z": "zmmword"}),
        )
        for suffix, size in sizes.items()
    ),
    (r"^((?:\{evex\} )?v(?:cvt|fpclass)\w+)[xyz](?= )", r"\1"),
    *(
        (rf"{_SUFFIXED}{suffix} (|.*, )\[\]", rf"\1 \2{size}[]")
        for suffix, size in (("b", "byte"), ("w", "word"), ("l", "dword"), ("q", "qword"))
    ),
    (rf"{_SUFFIXED}(?<!prefetch)[bwlq](?=$| (?!(.*, )?\[\]))", r"\1"),
    (r"^movsx (?=r\w+, (e\w\w|r\d+d|dword\[\])$)", "movsxd "),
    (r"^(v?mov)d (?=.*\br([a-z]{2}|\d+)\b)", r"\1q "),
    # A comparison's predicate, or a choice of halves, is an immediate.
    (rf"^({_PREFIX}(?:v?cmp|vpcmp|vpcom)){_PREDICATE}([ps][sdh]|u?[bwdq])( .*)", r"\1\2\3, imm8"),
    (rf"^(v?cmp|vpcmp|vpcom){_PREDICATE}([ps][sdh]|u?[bwdq])$", r"\1\2"),
    (rf"^({_PREFIX}v?pclmul)[lh]q[lh]q?(?:qdq|dq)( .*)", r"\1qdq\2, imm8"),
    # Operands that may be left out, or written though they are implied.
    (r"^((?:sh[lr]|sar|r[co][lr]) [^,]+)$", r"\1, 1"),
    (r"^(sh[lr]d [^,]+, [^,]+)$", r"\1, cl"),
    (r"^imul (\w+), (-?\d\w*|imm\d+)$", r"imul \1, \1, \2"),
    (r"^((?:p?blendv\w+|sha256rnds2) .*), xmm0$", r"\1"),
    (r"^(f\w+) (st\d)$", r"\1 st0, \2"),
    (r"^(f\w+p) (st\d)$", r"\1 \2, st0"),
    (r"^((?:lock )?(?:xchg|test)) ([^,]+), ([^,]+)$", r"\1 \3, \2"),
    (r"^((?:j|call|loop|xbegin)\w*) (?:short |near )?(?!reg|mem|rel|[rm]\d)[\w.$@+-]+$", r"\1 rel"),
)

_OPERANDS: Rules = (
    (r"r([a-d]x|[sd]i|[sb]p|[89]|1[0-5])", "reg64"),
    (r"e([a-d]x|[sd]i|[sb]p)|r([89]|1[0-5])d", "reg32"),
    (r"[a-d]x|[sd]i|[sb]p|r([89]|1[0-5])w", "reg16"),
    (r"[a-d]l|[sd]il|[sb]pl|r([89]|1[0-5])[bl]", "reg8"),
    (r"[a-d]h|r8h", "reg8h"),
    (r"byte-register", "reg8h?"),
    (r"r(16|32|64)[ab]?", r"reg\1"),
    (r"r|reg", r"reg\\d+h?"),
    (r"([xyz]mm|k)\d+", r"\1 \1\\+\\d"),
    (r"(mm|tmm|cr|dr)\d+", r"\1"),
    (r"st0?", "st0 st"),
    (r"st[1-7i]", "st"),
    (r"[c-gs]s|seg", "sreg"),
    (r"m(\d+)(fp|int|bcd)?", r"mem\1 mem"),
    (r"m(\d+)bcst", r"mem\1\\{1to\\d+\\}"),
    (r"m|mem", r"mem\\d*|vm\\d+[xyz]"),
    (r"\[\]", r"mem\\d* far\\d+"),
    (r"\w*\[([xyz])mm\]", r"vm\\d+\1"),
    (r"vsib_([xyz])mm", r"vm\\d+\1"),
    (r"fword\[\]", "far48"),
    *((rf"{size}\[\]", f"mem{bits} mem") for size, bits in _BITS.items()),
    *((f"{size}-broadcast", rf"mem{bits}\\{{1to\\d+\\}}") for size, bits in _BITS.items()),
    (r"i(\d+)", r"imm\1"),
    (r"(imm|rel|moffs)", r"\1\\d+"),
)

NOTATION = Notation(
    rewrites=(*_SPACING, *_UOPS_INFO, *_MANUALS, *_ADDRESSES, *_ATT, *_MNEMONICS),
    readings=_READINGS,
    operand=r"[^\s,]+",
    operands=_OPERANDS,
    # An assembler takes the shortest immediate that holds the number, once its sign is extended.
    numbers=(
        (-128, 127, "imm4 imm8 imm16 imm32"),
        (128, 255, "imm16 imm32 imm8"),
        (-(2**15), 2**16 - 1, "imm16 imm32"),
        (-(2**31), 2**31 - 1, "imm32"),
        (2**32 - 128, 2**32 - 1, "imm64 imm8 imm32"),
        (2**31, 2**32 - 1, "imm64 imm32"),
        (2**64 - 128, 2**64 - 1, "imm8 imm32"),
        (2**64 - 2**31, 2**64 - 1, "imm32"),
        (-(2**63), 2**64 - 1, "imm64"),
    ),
    kinds=_PLACEHOLDER,
    other_syntax=r"%[a-z]|\$\d|\$-\d+,|\([a-z]",
    intrinsics="x86-64-intrinsics",
)
