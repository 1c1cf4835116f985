"""Rewrites what Clang writes for macOS and Windows as it would be for Linux."""

import re
from collections.abc import Iterable, Iterator

_SIGN = re.compile(
    r"\.section\s+(?:__[A-Z]+,|\.rdata|\.text\S*,\"xr\")|\.(?:def\s|zerofill|build_version|macosx_)"
    r"|L(?:BB|CPI)\d+_\d+:|__(?:real|[xyz]mm)@"
)
_DROPPED = re.compile(
    r"\.(?:scl|endef|type\s+\d+$|linkonce|secrel32|secidx|rva|loh|\w+_version_min|private_extern|alt_entry"
    r"|weak_(?:def\w*|reference|anti_dep)|no_dead_strip|(?:end_)?data_region|linker_option)\b|.*@feat\.00"
)
_SECTION = re.compile(
    r'\.section\s+(?:(__[A-Z_]+,\s*\w+).*|(\.\S+?)\s*,\s*"(?:xr|dr|dw|bw|yni?)"(?:,.*)?)|(\.text|\.data|\.bss)'
)
_UNUSED = re.compile(r"__DWARF|.*__(?:gcc_except|compact|eh_)|\.(?:debug|[xp]data|drectve)")
_CODE = re.compile(r"__TEXT,\s*__(?:text|StaticInit)|\.text")
_TABLE = re.compile(r"\.?LJTI\d|\.(?:long|set)\s+(?:L\d+_\d+_set_|\.?LBB\d+_\d+-\.?LJTI)")
_ROOM = re.compile(r'\.(?:zerofill\s+\w+,\s*\w+,|tbss|l?comm)\s*("[^"]*"|[^,\s]+)\s*,\s*(\d+)\s*,\s*\d+')
_SPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\b(__(?:real|[xyz]mm))@", r"\1."),
        (r"@(?:IMGREL|SECREL32|TLVP|PAGE|GOTPAGE|TLVPPAGE)\b|(?<=[\w\"])@GOT(?=-)", ""),
        (r"([\w.$]+)@(?:GOT|TLVP)?PAGEOFF([-+]\d+)?", r":lo12:\1\2"),
        (r":secrel_[hl][io]12:(?:\"[^\"]*\"|[\w.$]+)", "#0"),
        (r"^(add\s.*, )(\.LBB\w+)$", r"\1:lo12:\2"),
        (r"(?<![\w.$\"])(L(?:BB|CPI|JTI|tmp|loh|func_begin|func_end)\d)", r".\1"),
    )
]

Numbered = tuple[int, str]
"""A statement, after the index of its line."""


def as_for_linux(statements: list[Numbered]) -> Iterable[Numbered]:
    """Those for Linux stay as they are."""
    return _rewritten(statements) if any(_SIGN.match(text) for _, text in statements) else statements


def _rewritten(statements: list[Numbered]) -> Iterator[Numbered]:
    section = ""
    for index, text in statements:
        if found := _SECTION.fullmatch(text):
            section = found[1] or found[2] or found[3]
            yield (
                index,
                ".section .debug" if _UNUSED.match(section) else ".text" if _CODE.match(section) else ".data",
            )
        elif text == ".seh_handlerdata":
            yield index, ".section .debug"
        elif room := _ROOM.fullmatch(text):
            yield index, f".comm {room[1]}, {room[2]}"
        elif text.startswith(".def") and "@feat" not in text:
            yield index, f".type {text.split(None, 1)[-1]}, %function"
        # These systems keep a table of jumps among the code, where it would be taken for instructions.
        elif not _DROPPED.match(text) and not (_CODE.match(section) and _TABLE.match(text)):
            if section.startswith("__") and _CODE.match(section) and re.fullmatch(r"_[\w.$]+:", text):
                yield index, f".type {text[:-1]}, %function"
            for pattern, replacement in () if text.startswith((".asci", ".string")) else _SPELLINGS:
                text = pattern.sub(replacement, text)
            yield index, text
