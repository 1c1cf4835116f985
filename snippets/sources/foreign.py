"""Names the formats that people paste and that are not read, and says what to give instead."""

import re

_LOOKED_AT = 1 << 16
_BYTES = "give its machine code with --hex or --raw"
_FORMATS = [
    (re.compile(pattern, re.M), what)
    for pattern, what in (
        (
            r"^\[(?:Verified )?Entry Point\]|\{method\}|^Compiled method \(|\{reexecute=|\[MachCode\]",
            f"the output of the HotSpot JVM's JIT; {_BYTES}",
        ),
        (
            r"^; Assembly listing for method|^G_M\d+_IG\d+:|^\s+L[\da-f]{4}: [a-z]",
            f"the output of .NET's JIT; {_BYTES}",
        ),
        (r"^--- (?:Optimized )?[Cc]ode ---|^Instructions \(size = \d+", f"the output of V8's JIT; {_BYTES}"),
        (r"^---- TRACE \d+ ", f"the output of LuaJIT; {_BYTES}"),
        (
            r"\bSTEXT\b|^\s*(?:0x[\da-f]+ \d+ \(.*\)\s+)?TEXT\s+\S+\(SB\),",
            "Go's own assembly; give what `go tool objdump` prints of the program",
        ),
        (r"^define .*@.*\{\s*$|^target triple = ", "LLVM IR; give what `llc` makes of it"),
        (r"^\s*\.target\s+sm_\d+|^\s*\.visible \.entry", "PTX, which is for a GPU"),
        (r"^\s*\(module\b|^\s+local\.get\s", "WebAssembly; give the machine code that a runtime makes of it"),
        (
            r"^\s*(?:(?i:section|segment)\s+\.text|%(?:macro|define|include)\s)",
            "NASM's source; give the object that nasm makes of it",
        ),
        (r"^\s*(?:pub )?fn \w+.*\{", "Rust source; give it in a file whose name ends in .rs"),
        (
            r"^#include\s*[<\"]\w.*|^\w[\w *]+\w\([^()\n]*\)\s*\{",
            "C or C++ source; give it in a file whose name ends in .c or .cpp",
        ),
    )
]


def foreign_format(text: str) -> str | None:
    """What to say of a text that could not be read, if it is of such a format."""
    start = text[:_LOOKED_AT]
    return next((f"this looks like {what}" for sign, what in _FORMATS if sign.search(start)), None)
