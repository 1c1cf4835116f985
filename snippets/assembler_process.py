"""The child process that holds Keystone and LLVM, either of which may exit on a line that it dislikes."""

import json
import os
import re
import struct
import sys
import tempfile
from functools import cache
from typing import Any

from opbench.snippets.child import serve


@cache
def _keystone(architecture: str, mode: str) -> Any:
    import keystone

    return keystone.Ks(getattr(keystone, architecture), getattr(keystone, mode))


def _with_keystone(names: list[str], lines: list[str]) -> list[str | None]:
    import keystone

    assembler = _keystone(*names)
    found: list[str | None] = []
    for line in lines:
        try:
            code, _ = assembler.asm(line, as_bytes=True)
        except keystone.KsError:
            code = None
        found.append(code.hex() if code else None)
    return found


@cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    return llvm


def assemble_object(triple: str, features: str, source: str) -> tuple[bytes | None, str]:
    """An ELF object, or None, and LLVM's messages. Runs in a fork, since an error makes LLVM exit."""
    llvm = _llvm()
    escaped = "".join(chr(byte) if chr(byte).isalnum() and byte < 128 else f"\\{byte:02X}" for byte in source.encode())
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as messages:
        if (pid := os.fork()) == 0:
            try:
                os.dup2(messages.fileno(), sys.stderr.fileno())
                machine = llvm.Target.from_triple(triple).create_target_machine(features=features)
                module = llvm.parse_assembly(f'target triple = "{triple}"\nmodule asm "{escaped}"')
                os.write(output.fileno(), machine.emit_object(module))
            finally:
                os._exit(0)
        os.waitpid(pid, 0)
        output.seek(0)
        messages.seek(0)
        return output.read() or None, messages.read().decode(errors="replace")


def _with_llvm(triple: str, features: str, preamble: str, lines: list[str]) -> list[str | None]:
    # Each instruction follows its own length, and stays on one line so that an error names it.
    header = [*preamble.splitlines(), ".text"]
    rows = [f".long .Le{i}-.Ls{i}\n.Ls{i}: {line}\n.Le{i}:" for i, line in enumerate(lines)]
    data, messages = assemble_object(triple, features, "\n".join([*header, *rows]))
    if data is not None:
        sections = _llvm().ObjectFileRef.from_data(data).sections()
        return _split(next(section.data() for section in sections if section.name() == b".text"), len(lines))
    numbers = re.findall(r"<inline asm>:(\d+):\d+: ", messages)
    refused = {(int(number) - len(header) - 1) // 3 for number in numbers} & set(range(len(lines)))
    if refused:
        rest = [line for i, line in enumerate(lines) if i not in refused]
        found = iter(_with_llvm(triple, features, preamble, rest) if rest else [])
        return [None if i in refused else next(found) for i in range(len(lines))]
    if len(lines) == 1:
        return [None]
    halves = lines[: len(lines) // 2], lines[len(lines) // 2 :]
    return [code for half in halves for code in _with_llvm(triple, features, preamble, half)]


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
    serve(_answer)
