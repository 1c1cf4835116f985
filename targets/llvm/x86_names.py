"""LLVM's opcode names for the x86-64 forms.

The table is one text, with a line for each form: its name, a tab, and its opcodes, the usual one
first, each followed by a tab. Searching that is quicker than building a dictionary of it.
"""

import re
from functools import cache

from opbench.targets.llvm.table import path_of, read_json

TABLE = "x86-64-names"
_SEARCHES_BEFORE_INDEXING = 20


@cache
def _text() -> str:
    text: str = read_json(path_of(TABLE))
    return text


@cache
def _index() -> dict[str, str]:
    return dict(re.findall(r"\n(.*?)\t(\w+)", _text()))


@cache
def opcode_of(form_name: str) -> str | None:
    name, text = form_name.lower(), _text()
    if opcode_of.cache_info().currsize > _SEARCHES_BEFORE_INDEXING:  # A sweep will ask for thousands.
        return _index().get(name)
    start = text.find(f"\n{name}\t")
    return None if start < 0 else text[start : text.index("\n", start + 1)].split("\t")[1]


def forms_of(opcode: str) -> tuple[str, ...]:
    """The names of the forms that have this opcode, in any letter case."""
    if not opcode.isidentifier():
        return ()
    text = _text().lower()
    ends = (found.start() for found in re.finditer(f"\t{opcode.lower()}\t", text))
    return tuple(text[text.rindex("\n", 0, end) + 1 : end].partition("\t")[0] for end in ends)
