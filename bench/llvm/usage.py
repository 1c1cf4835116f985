"""Counts how often each form stands in a program's code."""

import shutil
from collections import Counter
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from opbench.targets.errors import InputError
from opbench.targets.llvm.backends import BACKENDS
from opbench.targets.target import Target

MOST_BYTES = 1 << 20
"""Of more code than this, evenly spaced pieces are read."""
_PIECE_BYTES = 1 << 12
_LONGEST_INSTRUCTION = 16


def count_forms(program: str, target: Target) -> Counter[str]:
    """`program` is an ELF executable, library or object, or the name of one on PATH. It is never run."""
    path = program if Path(program).exists() else shutil.which(program) or program
    try:
        sections = _code(path, target)
    except OSError as error:
        raise InputError(f"--weigh: {program}: {error.strerror}") from error
    except (ELFError, OverflowError, ValueError) as error:
        raise InputError(
            f"--weigh: {program} is not a whole ELF program, library or object: {error}"
        ) from error
    stride = -(-sum(map(len, sections)) // MOST_BYTES)
    pieces = [
        memoryview(code)[start : start + _PIECE_BYTES] if stride > 1 else memoryview(code)
        for code in sections
        for start in (range(0, len(code), stride * _PIECE_BYTES) if stride > 1 else [0])
    ]
    counts: Counter[str] = Counter()
    for piece in pieces:
        at, step = 0, BACKENDS[target.name].alignment
        while at < len(piece):
            decoded = target.decode(bytes(piece[at : at + _LONGEST_INSTRUCTION]))
            if decoded:
                counts[decoded.instruction.form.name] += stride
            at += decoded.size if decoded else step
    if not counts:
        raise InputError(f"--weigh: {program} has no section of code")
    return counts


def _code(path: str, target: Target) -> list[bytes]:
    with open(path, "rb") as stream:
        elf = ELFFile(stream)
        backend = BACKENDS.get(target.name)
        if not backend or elf["e_machine"] != backend.elf_machine:
            raise InputError(
                f"--weigh: {path} holds code for {elf['e_machine']}, and the run is of {target.name}"
            )
        sections = []
        for section in elf.iter_sections("SHT_PROGBITS"):
            if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR:
                if section["sh_offset"] + section["sh_size"] > elf.stream_len:
                    raise ELFError("it is cut short")
                stream.seek(section["sh_offset"])
                sections.append(stream.read(section["sh_size"]))
        return sections
