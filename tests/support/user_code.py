"""Reads a user's x86-64 code as `opbench run` does."""

from contextlib import closing

from opbench.snippets.blocks.loops import loops_of
from opbench.snippets.blocks.straighten import read_block
from opbench.snippets.sources.reader import Reader
from opbench.snippets.sources.source import Source
from opbench.targets.errors import OpbenchError
from support.x86 import X86


def assembled(text, syntax=None, symbols=()):
    with closing(Reader(X86, syntax, symbols)) as reader:
        return list(reader.assembly(text, "a.s", "a.s"))


def block_of(hex_text):
    return read_block(X86, Source("block", bytes.fromhex(hex_text)))


def loops_in(sources):
    """Each loop's name and mnemonics, or its name and why it cannot be run."""
    found = []
    for source in sources:
        for loop in loops_of(X86, source) if isinstance(source, Source) else [source]:
            try:
                found.append((loop.name, _mnemonics(loop) if isinstance(loop, Source) else loop.reason))
            except OpbenchError as error:
                found.append((loop.name, str(error)))
    return found


def _mnemonics(source):
    return " ".join(step.instruction.form.mnemonic for step in read_block(X86, source).steps)
