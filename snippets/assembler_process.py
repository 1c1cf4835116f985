"""The child process that holds Keystone and LLVM, either of which may exit on a line that it dislikes."""

import importlib
import json
import os
import re
import struct
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from multiprocessing.connection import Connection, Pipe
from typing import IO, Any

from opbench.snippets.child import serve

Row = list[str]
"""A form's name, and the text of one instance of it."""

_KEYSTONE_BATCH = 24
_LLVM_BATCH = 500
_MARK = 0x5AC3_96E1_7B2D_D487


@cache
def _keystone(architecture: str, mode: str) -> Any:
    import keystone

    return keystone.Ks(getattr(keystone, architecture), getattr(keystone, mode))


def _with_keystone(names: list[str], rows: list[Row]) -> list[str | None]:
    """A call costs as much as dozens of lines, so lines go in batches, with a mark between them."""
    found: list[str | None] = []
    for start in range(0, len(rows), _KEYSTONE_BATCH):
        batch = [text for _, text in rows[start : start + _KEYSTONE_BATCH]]
        pieces = _keystone_bytes(names, f"\n.quad {_MARK}\n".join(batch)).split(_MARK.to_bytes(8, "little"))
        if len(pieces) != len(batch):
            pieces = [_keystone_bytes(names, line) for line in batch]
        found += [piece.hex() or None for piece in pieces]
    return found


def _keystone_bytes(names: list[str], text: str) -> bytes:
    import keystone

    try:
        return _keystone(*names).asm(text, as_bytes=True)[0] or b""
    except keystone.KsError:
        return b""


@cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    return llvm


@cache
def _machine(triple: str, features: str) -> Any:
    return _llvm().Target.from_triple(triple).create_target_machine(features=features)


def _emit(triple: str, features: str, source: str) -> bytes:
    """An error makes LLVM print it and exit, so this runs only in a fork."""
    escaped = "".join(
        chr(byte) if chr(byte).isalnum() and byte < 128 else f"\\{byte:02X}" for byte in source.encode()
    )
    module = _llvm().parse_assembly(f'target triple = "{triple}"\nmodule asm "{escaped}"')
    return bytes(_machine(triple, features).emit_object(module))


def _fork(work: Callable[[], object], messages: IO[bytes]) -> int:
    _llvm()
    if (pid := os.fork()) == 0:
        try:
            os.dup2(messages.fileno(), sys.stderr.fileno())
            work()
        finally:
            os._exit(0)
    return pid


def _last_words(pid: int, messages: IO[bytes]) -> str:
    os.waitpid(pid, 0)
    messages.seek(0)
    return messages.read().decode(errors="replace")


def assemble_object(
    triple: str, features: str, source: str, confine: Callable[[], None]
) -> tuple[bytes | None, str]:
    """An ELF object, or None, and LLVM's messages. It has a confined process to itself."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as messages:

        def work() -> None:
            confine()
            os.write(output.fileno(), _emit(triple, features, source))

        said = _last_words(_fork(work, messages), messages)
        output.seek(0)
        return output.read() or None, said


class _LastingFork:
    """Assembles our own text until LLVM refuses some, since a fork costs as much as ten calls."""

    def __init__(self) -> None:
        self._pid = 0

    def assemble(self, triple: str, features: str, source: str) -> tuple[bytes | None, str]:
        if not self._pid:
            self._link, theirs = Pipe()
            self._messages = tempfile.TemporaryFile()  # noqa: SIM115
            with theirs:
                self._pid = _fork(partial(self._serve, theirs), self._messages)
        if sys.platform == "linux":  # This process may have been moved.
            os.sched_setaffinity(self._pid, os.sched_getaffinity(0))
        self._link.send((triple, features, source))
        with suppress(EOFError):
            return self._link.recv_bytes(), ""
        pid, self._pid = self._pid, 0
        with self._link, self._messages:
            return None, _last_words(pid, self._messages)

    def _serve(self, link: Connection) -> None:
        self._link.close()  # So that it ends with its parent.
        while True:
            link.send_bytes(_emit(*link.recv()))


_FORK = _LastingFork()


def _with_llvm(triple: str, features: str, preamble: str, rows: list[Row]) -> list[str | None]:
    header = [*preamble.splitlines(), ".text"]
    found: dict[str, str | None] = {}
    batches = [rows[start : start + _LLVM_BATCH] for start in range(0, len(rows), _LLVM_BATCH)]
    while batches:
        batch = batches.pop()
        # Each instruction follows its own length, and takes two lines.
        lines = [f".long .Le{i}-.Ls{i}; .Ls{i}: {text}\n.Le{i}:" for i, (_, text) in enumerate(batch)]
        data, messages = _FORK.assemble(triple, features, "\n".join([*header, *lines]))
        if data is not None:
            sections = _llvm().ObjectFileRef.from_data(data).sections()
            code = next(section.data() for section in sections if section.name() == b".text")
            found.update(zip((text for _, text in batch), _split(code, len(batch)), strict=True))
        elif (place := re.search(r"<inline asm>:(\d+):", messages)) and int(place[1]) > len(header):
            # LLVM stops at its first error, and the form's other instances would be the next.
            refused, _ = batch[min((int(place[1]) - len(header) - 1) // 2, len(batch) - 1)]
            batches.append([row for row in batch if row[0] != refused])
        elif len(batch) > 1:
            batches += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
    return [found.get(text) for _, text in rows]


def _split(text: bytes, count: int) -> list[str | None]:
    found: list[str | None] = []
    offset = 0
    for _ in range(count):
        (size,) = struct.unpack_from("<I", text, offset)
        found.append(text[offset + 4 : offset + 4 + size].hex() or None)
        offset += 4 + size
    return found


def _answer(request: bytes) -> bytes:
    engine, *arguments = json.loads(request)
    return json.dumps(_with_keystone(*arguments) if engine == "keystone" else _with_llvm(*arguments)).encode()


if __name__ == "__main__":
    with suppress(ImportError):  # Now, while the parent is still starting.
        importlib.import_module("keystone")
    serve(_answer)
