"""Turns instructions into bytes, and accepts only bytes that decode to what was meant."""

import importlib.util
import json
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice

from opbench.snippets.child import Child, ChildError
from opbench.snippets.snippet import NoSnippetError
from opbench.targets import registry
from opbench.targets.model import Form, Instruction, Role
from opbench.targets.target import Target

_TIMEOUT_SECONDS = 60


class Assembler:
    """Asks Keystone, then LLVM, then the target's own encoder for what no text can select."""

    def __init__(self, target: Target, cpu: int | None = None) -> None:
        self._target = target
        self._child = Child("opbench.snippets.assembler_process", cpu=cpu)
        self._assembled: dict[Instruction, tuple[bytes | None, str]] = {}
        self._like_ours: dict[Instruction, bool] = {}
        dialect = target.dialect
        self._engines: list[list[object]] = []
        if dialect.keystone and importlib.util.find_spec("keystone"):
            self._engines.append(["keystone", dialect.keystone])
        if registry.native_name() == target.name:  # llvmlite has only the host's back end.
            self._engines.append(["llvm", dialect.triple, dialect.features, dialect.preamble])

    def move_to(self, cpu: int) -> None:
        self._child.move_to(cpu)

    def close(self) -> None:
        self._child.close()

    def forget(self, keep: int = 0) -> None:
        """All but the instructions that were assembled last, once there are twice as many."""
        if len(self._assembled) > 2 * keep:
            self._assembled = dict(islice(self._assembled.items(), len(self._assembled) - keep, None))
            self._like_ours.clear()

    def prepare(self, instructions: Iterable[Instruction]) -> None:
        """Assembles many instructions at once, which is much faster than one block at a time.

        Blocks have dozens that differ only in their displacements. If an assembler agrees with the target's
        own encoder on the first of those, the encoder makes the rest.
        """
        target, like_ours = self._target, self._like_ours
        new = {x: _undisplaced(x) for x in dict.fromkeys(instructions) if x not in self._assembled}
        firsts = {shape: x for x, shape in reversed(new.items()) if shape and shape not in like_ours}
        self._assemble([*firsts.values(), *(x for x, shape in new.items() if not shape)])
        for shape, first in firsts.items():
            like_ours[shape] = self._assembled[first] == (target.encode(first), target.spell(first))
        for x, like in new.items():
            if like and like_ours[like] and x not in self._assembled:
                self._assembled[x] = target.encode(x), target.spell(x)
        self._assemble([x for x in new if x not in self._assembled])

    def _assemble(self, instructions: Sequence[Instruction]) -> None:
        target = self._target
        pending = {x: target.spell(x) for x in instructions}
        for engine in self._engines:
            codes = self._ask(engine, [(x.form.name, text) for x, text in pending.items()]) if pending else []
            for instruction, code in zip(list(pending), codes, strict=True):
                if code and target.is_encoding_of(code, instruction):
                    self._assembled[instruction] = code, pending.pop(instruction)
        for instruction, text in pending.items():
            code = target.encode(instruction)
            if not code or not target.is_encoding_of(code, instruction):
                code = None
            elif self._engines:
                text = f".byte {', '.join(f'0x{byte:02x}' for byte in code)}  {target.dialect.comment} {text}"
            self._assembled[instruction] = code, text

    def _ask(self, engine: list[object], lines: list[tuple[str, str]]) -> list[bytes | None]:
        try:
            answer = self._child.ask(json.dumps([*engine, lines]).encode(), _TIMEOUT_SECONDS)
        except ChildError:
            if len(lines) == 1:
                return [None]
            half = len(lines) // 2
            return self._ask(engine, lines[:half]) + self._ask(engine, lines[half:])
        return [bytes.fromhex(code) if code else None for code in json.loads(answer)]

    def _lookup(self, instructions: Sequence[Instruction]) -> list[tuple[bytes | None, str]]:
        try:
            return [self._assembled[instruction] for instruction in instructions]
        except KeyError:
            self.prepare(instructions)
            return self._lookup(instructions)

    def assemble(self, instructions: Sequence[Instruction]) -> bytes:
        pieces = []
        for code, text in self._lookup(instructions):
            if code is None:
                raise NoSnippetError(f"no assembler encodes `{text}`")
            pieces.append(code)
        return b"".join(pieces)

    def lines(self, instructions: Sequence[Instruction]) -> list[str]:
        """Text that assembles to the same bytes: an encoding that no text selects is given as `.byte`."""
        return [text for _, text in self._lookup(instructions)]

    def read(self, text: str) -> Instruction | None:
        """The one instruction that a user's line means. Only LLVM is asked: Keystone errs silently."""
        for engine in self._engines:
            code = self._ask(engine, [("", text)])[0] if engine[0] == "llvm" else None
            if code and (decoded := self._target.decode(code)) and decoded.size == len(code):
                return decoded.instruction
        return None


@cache
def _displacement_of(form: Form) -> int | None:
    return next((at for at, operand in enumerate(form.operands) if operand.role is Role.DISPLACEMENT), None)


def _undisplaced(instruction: Instruction) -> Instruction | None:
    form, values = instruction
    at = _displacement_of(form)
    return Instruction(form, (*values[:at], 0, *values[at + 1 :])) if at is not None and values[at] else None
