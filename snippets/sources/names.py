"""The names of C++ and Rust functions: mangled in an object, and spelt out on Compiler Explorer's screen."""

import re
from collections import Counter
from functools import lru_cache

_SPELT_OUT = "_Q."
"""Starts a symbol that stands for a name which no assembler would take. The name follows, in hex."""
_LONGEST_LINE, _LONGEST_NAME = 8000, 1500
_MANGLED = re.compile(r"_?(_Z|_R[A-Z])|\?")
_RUST_HASH = re.compile(r"::h[\da-f]{16}(?: \(\.llvm\.\d+\))?$")
_RUST_ESCAPE = re.compile(r"(?:(?:^|(?<=::))_)?\$(\w\w?|u[\da-f]{2,6})\$")
_RUST_SIGNS = {"LT": "<", "GT": ">", "LP": "(", "RP": ")", "RF": "&", "BP": "*", "SP": "@", "C": ","}

_SIGN = re.compile(r"::|[\w>+\-*/%&|^~!=<\])]\((?!%|,)|^(?:\w+ )+(?:for|to) \w")
_REMARK = r"(?P<rest>[ \t]+(?:#+[ \t]|//|;[ \t]+[@%=-]).*|[ \t]*)"
_NAME = r'(?P<name>[A-Za-z_<(\[{][^"]*?)'
_SUFFIX = r"(?:@[A-Z]+)?(?:[-+]\d+)?"
# Where a name may stand, each with what comes before it and after it.
_PLACES = [
    re.compile(rf"(?P<before>{before}){_NAME}(?P<after>{after}){_REMARK}")
    for before, after in (
        (r"", r":"),
        (r"\s.*?\[(?:(?:\d\*)?[re]\w+ ?\+ ?)*", rf"{_SUFFIX}\](?:, [^][]*)?"),
        (r"\s.*? PTR ", rf"{_SUFFIX}(?:\[[re\d][^][]*\])*\]?(?:, [^][]*)?"),
        (r"\s.*?\b(?:OFFSET FLAT:|offset )", _SUFFIX),
        (r"\s+lea\s+\w+, ", rf"{_SUFFIX}\[rip[-+\d]*\]"),
        (r"\s+\w+\s+(?:\*|(?:[$%][-\w]+, )*)", rf"{_SUFFIX}\([%,][^()]*\)(?:, %.*)?"),
        (r"\s+\w+\s+\$", rf"{_SUFFIX}, (?:%\w+|-?\d*\(%.*\))"),
        (r"\s.*?:(?:got_)?lo12:", r"(?:[-+]\d+)?\]?"),
        (r"\s+adrp\s+\w+, (?::got:)?", _SUFFIX),
        (r"\s+(?:callq?|j\w+|bl?|b\.\w+|\.quad|\.xword)\s+(?!\w+ (?:ptr|PTR) )", _SUFFIX),
    )
]
_COMPILED = re.compile(r"::|^[A-Za-z_].*\(.*:\s*(?:[#;/].*)?$|^\s+(?:callq?|jmp|bl?)\s+\w+\(", re.M)
_INSTRUCTION = re.compile(r"\s*(?:[#;]|//|/\*|\.(?!quad|xword))|[\w.$@]+:(?!:)")


def with_plain_symbols(line: str, labels: Counter[str]) -> str:
    """The line, with a symbol in place of a name that is spelt out.

    It counts the `labels`, since several functions may be spelt alike, as a class's destructors are.
    """
    if len(line) > _LONGEST_LINE or _INSTRUCTION.match(line) or not re.search("::|[(]| for ", line):
        return line
    for place in _PLACES:
        if (found := place.fullmatch(line)) and _SIGN.search(name := found["name"]):
            name = name.encode()[:_LONGEST_NAME].hex()
            labels[name] += not found["before"]
            again = "." * (labels[name] - 1) * (not found["before"])
            return f"{found['before']}{_SPELT_OUT}{name}{again}{found['after']}{found['rest']}"
    return line


def may_spell_out(text: str) -> bool:
    return bool(_COMPILED.search(text))


@lru_cache(maxsize=1 << 12)
def demangled(symbol: str) -> str:
    """As people write it. Any other symbol stays as it is."""
    if symbol.startswith(_SPELT_OUT) and re.fullmatch(r"(?:[\da-f]{2})+\.*", symbol[len(_SPELT_OUT) :]):
        symbol = bytes.fromhex(symbol.removeprefix(_SPELT_OUT).rstrip(".")).decode(errors="replace")
    elif _MANGLED.match(symbol) and len(symbol) < _LONGEST_LINE and symbol.isprintable():
        import pycxxfilt

        try:  # macOS puts an underscore before every symbol.
            symbol = pycxxfilt.demangle(symbol.removeprefix("_") if symbol[:2] == "__" else symbol) or symbol
        except ValueError:
            return symbol
    if not _RUST_HASH.search(symbol):
        return symbol
    # Rust's older scheme is C++'s, with a hash and with escapes for what that has no letters for.
    plain = _RUST_HASH.sub("", symbol)
    return _RUST_ESCAPE.sub(_unescaped, plain.replace("..", "::") if "$" in plain else plain)


def _unescaped(found: re.Match[str]) -> str:
    code = found[1]
    return _RUST_SIGNS.get(code) or (chr(min(int(code[1:], 16), 0x10FFFF)) if len(code) > 2 else found[0])


def is_decorated(symbol: str, name: str) -> bool:
    """Whether it is the symbol of a function of that name, which may lack its parameters or its crate."""
    if symbol == f"_{name}":
        return True
    if not symbol.startswith(_SPELT_OUT) and re.split(r"[(<]", name)[0].split("::")[-1] not in symbol:
        return False
    plain = demangled(symbol)
    pattern = rf"(?:.* )?{re.escape(name)}(?:<.*>)?(?:\[abi:\w+\])?\((?!.*\)(?:::| \(\.| \[clone)).*"
    return (
        plain == name
        or bool(re.fullmatch(pattern, plain))
        or (plain.endswith(f"::{name}") and "(" not in plain)
    )
