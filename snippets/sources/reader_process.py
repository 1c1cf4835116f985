"""The child process that assembles a user's text and reads ELF files, with limits on memory and time."""

import io
import os
import pickle
import re
import resource
import struct
import subprocess
import sys
import tempfile
from contextlib import suppress

from opbench.snippets.assembler_process import assemble_object
from opbench.snippets.child import serve
from opbench.snippets.limits import limit_memory, lower_limit
from opbench.snippets.sources.elf import ObjectFile
from opbench.snippets.sources.excerpts import excerpts
from opbench.snippets.sources.preparation import CHECKS_SECTION, UNDEFINED_PREFIX, too_large
from opbench.snippets.sources.requests import Answer, AssembleRequest, ElfRequest, Rejection
from opbench.snippets.sources.source import MAX_DATA_BYTES, shortened, size_text
from opbench.targets import registry
from opbench.targets.errors import InputError
from opbench.targets.target import Dialect
from opbench.targets.user_code import user_code

_READER_BYTES = 1 << 30
_ASSEMBLER_BYTES = 256 << 20
_ASSEMBLER_SECONDS = 3
_LLVM_MC_LIMITS = {
    resource.RLIMIT_DATA: _ASSEMBLER_BYTES,
    resource.RLIMIT_CPU: _ASSEMBLER_SECONDS,
    resource.RLIMIT_FSIZE: 4 * MAX_DATA_BYTES,
    resource.RLIMIT_NOFILE: 0,
}
_MORE_THAN_A_PIPE = 2 << 20
_CHECK = struct.Struct("<qqq")
_MESSAGE = re.compile(
    r"^(error|warning|note): (?:(<[\w ]+>):(\d+):(?:\d+:)? )?(.*)(?:\n(?!error|warning|note)(.*))?", re.M
)
# LLVM only warns where it changes a value.
_SERIOUS_WARNING = re.compile("shortened|truncated|out of range")


def _limit_memory(headroom: int) -> None:
    if sys.platform == "linux":  # Code is read for `predict` and `decode` on other systems too.
        limit_memory(headroom)


def _confine_assembler() -> None:
    os.dup2(2, 1)  # For `.print`.
    _limit_memory(_ASSEMBLER_BYTES)
    lower_limit(resource.RLIMIT_CPU, _ASSEMBLER_SECONDS)
    lower_limit(resource.RLIMIT_FSIZE, 4 * MAX_DATA_BYTES)
    # A macro can spell `.include` in ways that no reader of the text would see.
    lower_limit(resource.RLIMIT_NOFILE, 0)


def _with_llvm_mc(program: str, dialect: Dialect, text: str) -> tuple[bytes | None, str]:
    """llvmlite parses only the host's ISA. The messages are put in the shape that its own have."""
    command = [program, f"-triple={dialect.triple}", f"-mattr={dialect.features}", "-filetype=obj"]
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as messages:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, stderr=messages) as process:
            assert process.stdin
            with suppress(BrokenPipeError, ProcessLookupError):
                # Once it has taken more than a pipe holds, it has loaded its libraries and needs no file.
                process.stdin.write(b" " * _MORE_THAN_A_PIPE)
                process.stdin.flush()
                for kind, limit in _LLVM_MC_LIMITS.items() if sys.platform == "linux" else ():
                    resource.prlimit(process.pid, kind, (limit, limit))
            process.communicate(text.encode())
        output.seek(0)
        messages.seek(0)
        said = messages.read(1 << 20).decode(errors="replace").replace("<stdin>", "<inline asm>")
        data = output.read() if process.returncode == 0 else None
    return data, re.sub(r"^(<[\w ]+>:\d+:\d+:) (error|warning|note):", r"\2: \1", said, flags=re.M)


def _assemble(request: AssembleRequest) -> Answer:
    target = registry.load(sys.argv[2])
    rules, dialect, text = user_code(target), target.dialect, request.prepared.text
    if request.assembler:
        data, messages = _with_llvm_mc(request.assembler, dialect, text)
    else:
        data, messages = assemble_object(dialect.triple, dialect.features, text, _confine_assembler)
    if rejection := _rejection(messages):
        return rejection
    if data is None or len(data) >= 4 * MAX_DATA_BYTES:
        return Rejection(f"it expands {too_large()}")
    file = ObjectFile(io.BytesIO(data), target, request.base)
    if (
        sum(x["sh_size"] for x in file.sections if x["sh_type"] == "SHT_PROGBITS" and x["sh_flags"])
        > MAX_DATA_BYTES
    ):
        return Rejection(f"it expands {too_large()}")
    if rejection := _misfit(file):
        return rejection
    found = list(excerpts(file.image(), target, request.name, request.symbols, request.prepared.regions))
    if register := next(filter(rules.source.register, map(str.lower, file.undefined)), None):
        return Rejection(f"the register {register} is written in a way that makes it a symbol")
    return found


def _rejection(messages: str) -> Rejection | None:
    found = _MESSAGE.findall(messages[: 1 << 20])
    for index, (severity, place, _, message, text) in enumerate(found):
        if severity == "error" or (severity == "warning" and _SERIOUS_WARNING.search(message)):
            message = shortened(message.replace(UNDEFINED_PREFIX, ""), 200)
            if "include file" in message or "incbin file" in message:
                message = ".include and .incbin are refused, since a snippet may not read other files"
            if place == "<instantiation>":
                message += f" in `{shortened(text.removeprefix('8086:').partition('; .push')[0])}`"
            numbers = (int(x[2]) for x in found[index:] if x[1] == "<inline asm>")
            return Rejection(message, next((number - 2 for number in numbers), None))
    return None


def _misfit(file: ObjectFile) -> Rejection | None:
    """LLVM cuts `add al, 300` to 8 bits without a word."""
    rules = user_code(registry.load(sys.argv[2])).source
    index = next((n for n, section in enumerate(file.sections) if section.name == CHECKS_SECTION), None)
    if index is None:
        return None
    relocations = {relocation.offset: relocation for relocation in file.relocations(index)}
    for number, (_, line, value) in enumerate(_CHECK.iter_unpack(file.stored(index))):
        place, symbolic = relocations[number * _CHECK.size], relocations.get(number * _CHECK.size + 16)
        if file.is_code(place.symbol.section) and not (symbolic and symbolic.symbol.is_defined):
            start = place.symbol.offset + place.addend
            code = file.contents(place.symbol.section)[start : start + 16]
            if problem := rules.misfit(code, None if symbolic else value):
                return Rejection(problem, line)
    return None


def _read_elf(request: ElfRequest) -> Answer:
    target = registry.load(sys.argv[2])
    with open(request.path, "rb") as stream:
        return list(excerpts(ObjectFile(stream, target).image(), target, request.name, request.symbols))


def _answer(request: bytes) -> bytes:
    asked = pickle.loads(request)
    try:
        return pickle.dumps(_assemble(asked) if isinstance(asked, AssembleRequest) else _read_elf(asked))
    except InputError as error:
        return pickle.dumps(Rejection(str(error)))
    except MemoryError:
        return pickle.dumps(Rejection(f"reading it takes more than {size_text(_READER_BYTES)} of memory"))
    except Exception as error:  # pyelftools raises anything at all on a damaged file.
        return pickle.dumps(Rejection(f"the ELF object is damaged ({shortened(str(error))})"))


if __name__ == "__main__":
    lower_limit(resource.RLIMIT_CORE, 0)
    _limit_memory(_READER_BYTES)
    serve(_answer)
