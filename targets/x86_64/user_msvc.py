"""Rewrites the listings of Microsoft's compiler (/FA, /FAs, /FAc), which are for MASM, line for line."""

import re

_SIGNS = re.compile(r"^[^\s;#/.][^;#/\"\n]{0,2000}?[ \t](?:PROC|SEGMENT)\b|^\$L[LN]\d+@", re.M)
_IGNORED = re.compile(
    r"(?:include(?:lib)?|public|exte?rn|title|end|option|org)\b|\S+\s+ends$|.*\sENDP$", re.I
)
_PROCEDURE = re.compile(r"(.*?)\s+PROC\b.*")
_SEGMENT = re.compile(r"(\S+)\s+SEGMENT\b.*")
_EQUATE = re.compile(r"(\S+)\s*=\s*(-?\d+)")
_DATA = re.compile(r"(?:(\S+)\s+)?D([BWDQ])\s+(.*)")
_DUPLICATED = re.compile(r"(\w+)\s+DUP\s*\(.*\)")
_TOKEN = re.compile(r"'[^']*'|[^,]+")
_SYMBOL = re.compile(r"(?<![\w$?@.])[A-Za-z_$?][\w$?@]*")
_GLOBAL = re.compile(r"(?<=PTR )([A-Za-z_.][^\[\],:]*)(?=,|$)")
# In a listing with machine code, an instruction's offset and bytes. Long ones run on over several lines.
_CODE = re.compile(r"  [\da-f]{5,}\t(?:[\da-f]{2}\b ?)+|\t(?:[\da-f]{2}(?: |$|(?=\t)))+")
_SPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\bSHORT\s+", ""),
        (r"^(fat)?ret\s+0$|^fatret$", "ret"),
        (r"^npad\s+(\d+)", r".nops \1, 15"),
        (r"^ALIGN\s+", ".balign "),
        (r"^rex_jmp\b", "jmp"),
        (r"^(lea\s+\w+,\s*)OFFSET FLAT:(.*)", r"\1[rip+\2]"),
        (r"^(lea\s+\w+,\s*)\w+ PTR (?=\S*\[)", r"\1"),
    )
]
_DIRECTIVES = {"B": ".byte", "W": ".short", "D": ".long", "Q": ".quad"}
_UNWINDING = ("pdata", "xdata", "voltbl", "rtc$")


def is_listing(text: str) -> bool:
    return any(sign in text for sign in ("PROC", "SEGMENT", "$L")) and bool(_SIGNS.search(text))


def translated(text: str) -> str:
    listing = _Listing()
    return "\n".join(map(listing.line, text.split("\n")))


class _Listing:
    def __init__(self) -> None:
        self._equates: dict[str, str] = {}
        self._functions = 0
        self._is_dropping = False

    def line(self, line: str) -> str:
        if code := _CODE.match(line):
            line = line[code.end() :]
        if line.lstrip().startswith("#"):
            return line
        found = re.match(r"((?:[^;']|'[^']*')*)(?:;(.*))?", line)
        assert found
        comment = (found[2] or "").strip()
        return self._statement(found[1].strip(), comment) + f" # {comment}" * bool(comment)

    def _statement(self, text: str, comment: str) -> str:
        if segment := _SEGMENT.fullmatch(text):
            self._is_dropping = segment[1].startswith(_UNWINDING)
            return ".text" if segment[1].lower().startswith(("_text", "text")) else ".data; .balign 64"
        if not text or self._is_dropping or _IGNORED.match(text):
            return ""
        if procedure := _PROCEDURE.fullmatch(text):
            self._functions += 1
            # The comment has the name as it was written in C++.
            name = (comment.removesuffix(", COMDAT") if text[0] == "?" else "") or procedure[1]
            quoted = '"' + name.replace('"', "") + '"'
            again = f'"{quoted[1:-1]} {self._functions}"'
            label = f".ifndef {quoted}; .type {quoted}, @function; {quoted}:; .else"
            return f".text; {label}; .type {again}, @function; {again}:; .endif"
        if equate := _EQUATE.fullmatch(text):
            self._equates[equate[1]] = equate[2]
            return ""
        if data := _DATA.fullmatch(text):
            return self._data(data[1], _DIRECTIVES[data[2]], data[3])
        if local := re.fullmatch(r"(\$L[LN]\d+@[\w$?@]*):", text):  # So that `--symbol` knows it.
            return f'.ifndef "{local[1]}"; "{local[1]}":; .endif; {_SYMBOL.sub(self._symbol, text)}'
        text = _SYMBOL.sub(self._symbol, text)
        for pattern, replacement in _SPELLINGS:
            text = pattern.sub(replacement, text)
        return _GLOBAL.sub(r"[rip+\1]", text)

    def _symbol(self, found: re.Match[str]) -> str:
        name = found[0]
        if name in self._equates:
            return self._equates[name]
        if local := re.fullmatch(r"\$(L[LN]\d+)@.*", name):
            return f".{local[1]}.{self._functions}"  # Its function's name is cut short, so may recur.
        return re.sub(r"[$?@]", lambda sign: f"_{ord(sign[0]):x}", name)

    def _data(self, name: str | None, directive: str, values: str) -> str:
        statements = [".data", ".balign 64", f"{_SYMBOL.sub(self._symbol, name)}:"] if name else []
        for value in map(str.strip, _TOKEN.findall(values)):
            if value.startswith("'"):
                statements += [f".byte {byte}" for byte in value[1:-1].encode()]
            elif duplicated := _DUPLICATED.fullmatch(value):
                statements.append(f".rept {_number(duplicated[1])}; {directive} 0; .endr")
            elif value:
                statements.append(f"{directive} {_number(value)}")
        return "; ".join(statements)


def _number(text: str) -> str:
    """Hex ends in `H`, and a floating-point number's bits in `r`. An address in a table counts as 0."""
    if re.fullmatch(r"\d[\da-fA-F]*[Hr]", text):
        return f"0x{text[:-1]}"
    return text if re.fullmatch(r"-?\d+", text) else "0"
