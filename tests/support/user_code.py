"""Reads a user's x86-64 code as `opbench run` does."""

from contextlib import closing

from opbench.snippets.blocks.straighten import read_block
from opbench.snippets.sources.reader import Reader
from opbench.snippets.sources.source import Source
from support.x86 import X86


def assembled(text, syntax=None, symbols=()):
    with closing(Reader(X86, syntax, symbols)) as reader:
        return list(reader.assembly(text, "a.s", "a.s"))


def block_of(hex_text):
    return read_block(X86, Source("block", bytes.fromhex(hex_text)))
