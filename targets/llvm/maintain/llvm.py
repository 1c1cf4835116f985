"""The pinned LLVM release: its sources, TableGen, the disassembler and the assembler."""

import ctypes
import hashlib
import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.llvm.maintain import records

RELEASE = "19.1.7"
ARCHIVE = f"llvm-toolchain-19_{RELEASE}.orig.tar.xz"
ARCHIVE_SHA256 = "ae498f3bc58ae2d9f64ef5f0c035c4240152bf015a5b7738b15c22e93bdc97ce"
_BATCH = 8000


class Setup(NamedTuple):
    triple: str
    features: str
    preamble: str = ""
    """One line."""


class Disassembled(NamedTuple):
    opcode: str
    operands: list[str]
    """A register's name in LLVM, `-` for no register, or `#` and a number."""
    text: str


class Assembled(NamedTuple):
    opcode: str
    code: bytes | None
    """None if the linker has to fill some of it in."""


def _run(*command: str | Path, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    if not shutil.which(command[0]):
        raise OpbenchError(f"{command[0]} is not installed; docs/adding-a-target.md lists what is needed")
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd)
    if done.returncode:
        raise OpbenchError(f"{command[0]} failed: {done.stderr[-2000:]}")
    return done


@dataclass(frozen=True)
class Llvm:
    programs: Path
    work: Path

    @classmethod
    def prepare(cls, archive: Path, work: Path) -> "Llvm":
        """Checks the pin, then unpacks the sources and builds the shim in `work`."""
        with archive.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != ARCHIVE_SHA256:
                raise InputError(f"{archive} is not Debian's {ARCHIVE}: its checksum differs")
        if (found := _run("llvm-config-19", "--version").stdout.strip()) != RELEASE:
            raise OpbenchError(f"the tables are pinned to LLVM {RELEASE}, but {found} is installed")
        wanted = ("*/llvm/lib/Target/*.td", "*/llvm/include/*.td", "*/llvm/LICENSE.TXT")
        _run("tar", "xf", archive, "-C", work, "--strip-components=1", "--wildcards", *wanted)
        flags = _run("llvm-config-19", "--cxxflags", "--ldflags", "--libs").stdout.split()
        _run("c++", "-shared", "-fPIC", Path(__file__).with_name("shim.cpp"), *flags, "-o", work / "shim.so")
        return cls(Path(_run("llvm-config-19", "--bindir").stdout.strip()), work)

    def read_records(self, source: str) -> records.Records:
        main = Path("llvm/lib/Target", f"{source}.td")
        command = (self.programs / "llvm-tblgen", "-Illvm/include", f"-I{main.parent}", main)
        output = self.work / "tablegen.out"
        bank = _run(*command, "-gen-register-info", "-register-info-debug", "-o", output, cwd=self.work)
        _run(*command, "--dump-json", "-o", output, cwd=self.work)
        return records.read(json.loads(output.read_text()), bank.stderr)

    def disassembler(self, setup: Setup, aliases: bool = False) -> "Disassembler":
        return _disassembler(self.work / "shim.so", setup, aliases)

    def assemble(self, setup: Setup, lines: Sequence[str]) -> list[Assembled | None]:
        """What each line becomes; None if it is refused, or is not one instruction."""
        if len(lines) <= _BATCH and (results := self._assemble(setup, lines)) is not None:
            return results
        # llvm-mc crashes on a few lines that it should refuse. Halving finds them.
        if len(lines) == 1:
            if self._assemble(setup, []) is None:
                raise OpbenchError(f"llvm-mc does not accept {setup}")
            return [None]
        half = len(lines) // 2
        return self.assemble(setup, lines[:half]) + self.assemble(setup, lines[half:])

    def _assemble(self, setup: Setup, lines: Sequence[str]) -> list[Assembled | None] | None:
        with tempfile.NamedTemporaryFile("w", suffix=".s", dir=self.work) as source:
            source.write(f"{setup.preamble}\n")
            for number, line in enumerate(lines):
                # AArch64's prefix would have the next line refused; it may come before a breakpoint.
                follower = f"; line{number}_end: brk #0" if line.startswith("movprfx") else ""
                source.write(f"line{number}:\n{line}{follower}\n")
            source.flush()
            options = [f"-triple={setup.triple}", f"-mattr={setup.features}", "-show-inst", "-show-encoding"]
            command = [str(self.programs / "llvm-mc"), "-disable-symbolication", *options, source.name]
            done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode < 0:
            return None
        refused = {(int(line) - 3) // 2 for line in re.findall(r"\.s:(\d+):\d+: error:", done.stderr)}
        results: list[Assembled | None] = [None] * len(lines)
        for number, output in re.findall(r"^line(\d+):(.*?)(?=^line\d|\Z)", done.stdout, re.M | re.S):
            opcodes = re.findall(r"<MCInst #\d+ (\w+)", output)
            if len(opcodes) == 1 and int(number) not in refused:
                listed = re.search(r"encoding: \[((?:0x..,?)+)\]", output)
                code = bytes(int(byte, 16) for byte in listed[1].split(",")) if listed else None
                results[int(number)] = Assembled(opcodes[0], code)
        return results


class Disassembler:
    def __init__(self, shim: Path, setup: Setup, aliases: bool) -> None:
        self._library = ctypes.CDLL(str(shim))
        self._library.open_session.restype = ctypes.c_void_p
        self._library.disassemble.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t]
        self._library.memory_accesses.argtypes = [ctypes.c_void_p]
        self._library.disassemble.restype = self._library.memory_accesses.restype = ctypes.c_char_p
        self._session = self._library.open_session(setup.triple.encode(), setup.features.encode(), aliases)

    def disassemble(self, code: bytes) -> Disassembled | None:
        if not (answer := self._library.disassemble(self._session, code, len(code))):
            return None
        opcode, operands, text = answer.decode().split("\n", 2)
        return Disassembled(opcode, operands.split(), " ".join(text.split()))

    def memory_accesses(self) -> dict[str, str]:
        """`r`, `w`, both or neither for each opcode. Empty if LLVM was built without the target."""
        listing = self._library.memory_accesses(self._session).decode() if self._session else ""
        return dict(line.split(" ") for line in listing.splitlines())


_disassembler = cache(Disassembler)
