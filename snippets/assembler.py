"""Turns instructions into bytes, and accepts only bytes that decode to what was meant."""

import importlib.util
import json
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import islice

from opbench.snippets.child import Child, ChildError
from opbench.snippets.snippet import NoSnippetError
from opbench.targets import registry
from opbench.targets.model import Form, Instruction, Role
from opbench.targets.registers import Register
from opbench.targets.target import Target

_TIMEOUT_SECONDS = 60
_WORTH_LLVM = 100
"""Lines. LLVM is slow to load and to call, but faster for each line, and it refuses few."""


class Assembler:
    """Asks Keystone, then LLVM, then the target's own encoder for what no text can select."""

    def __init__(self, target: Target, cpu: int | None = None) -> None:
        self._target = target
        self._child = Child("opbench.snippets.assembler_process", cpu=cpu)
        self._assembled: dict[Instruction, tuple[bytes | None, str]] = {}
        self._like_ours: dict[Hashable, bool] = {}
        self._has_choices = lru_cache(256)(target.has_choices)
        dialect = target.dialect
        self._engines: list[list[object]] = []
        if dialect.keystone and importlib.util.find_spec("keystone"):
            self._engines.append(["keystone", dialect.keystone])
        if registry.native_name() == target.name:  # llvmlite has only the host's back end.
            self._engines.append(["llvm", dialect.triple, dialect.features, dialect.preamble])
        self._refused: list[set[str]] = [set() for _ in self._engines]
        """For each engine, the forms that it does not know. A refusal is slow, so it is not asked again."""

    def move_to(self, cpu: int) -> None:
        self._child.move_to(cpu)

    def close(self) -> None:
        self._child.close()

    def forget(self, keep: int = 0) -> None:
        """All but the instructions that were assembled last, once there are twice as many."""
        if len(self._assembled) > 2 * keep:
            self._assembled = dict(islice(self._assembled.items(), len(self._assembled) - keep, None))
        if len(self._like_ours) > 2 * keep:
            self._like_ours = dict(islice(self._like_ours.items(), len(self._like_ours) - keep, None))

    def prepare(self, instructions: Iterable[Instruction]) -> None:
        """Assembles many instructions at once, which is much faster than one block at a time.

        Most differ from another only in their registers or displacements. If an assembler agrees with the
        target's own encoder on the first of those, the encoder makes the rest.
        """
        target, like_ours = self._target, self._like_ours
        own = {x: target.encode(x) for x in dict.fromkeys(instructions) if x not in self._assembled}
        kinds = {
            x: _kind(x, code) if self._has_choices(x.form) else x.form.name for x, code in own.items() if code
        }
        firsts = {kind: x for x, kind in reversed(kinds.items()) if kind not in like_ours}
        self._assemble(list(firsts.values()))
        for kind, first in firsts.items():
            like_ours[kind] = self._assembled[first] == (own[first], target.spell(first))
        for x, kind in kinds.items():
            if like_ours[kind] and x not in self._assembled:
                self._assembled[x] = own[x], target.spell(x)
        self._assemble([x for x in own if x not in self._assembled])

    def _assemble(self, instructions: Sequence[Instruction]) -> None:
        target = self._target
        pending = {x: target.spell(x) for x in instructions}
        engines = list(zip(self._engines, self._refused, strict=True))
        for engine, refused in engines[:: -1 if len(pending) > _WORTH_LLVM else 1]:
            asked = [x for x in pending if x.form.name not in refused]
            codes = self._ask(engine, [(x.form.name, pending[x]) for x in asked]) if asked else []
            for instruction, code in zip(asked, codes, strict=True):
                # Keystone picks some undocumented encodings, as of `fxch`.
                is_odd = engine is not self._engines[-1] and code != target.encode(instruction)
                if code and not is_odd and target.is_encoding_of(code, instruction):
                    self._assembled[instruction] = code, pending.pop(instruction)
                elif not code and target.encode(instruction):
                    refused.add(instruction.form.name)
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
        return b"".join(code for code, _ in self.each(instructions))

    def each(self, instructions: Sequence[Instruction]) -> list[tuple[bytes, str]]:
        """The bytes, and text that assembles to them. An encoding that no text selects is a `.byte`."""
        found = self._lookup(instructions)
        encoded = [(code, text) for code, text in found if code is not None]
        if len(encoded) < len(found):
            raise NoSnippetError(
                f"no assembler encodes `{next(text for code, text in found if code is None)}`"
            )
        return encoded

    def lines(self, instructions: Sequence[Instruction]) -> list[str]:
        """That text alone, which a target has even where there is no assembler for it."""
        return [text for _, text in self._lookup(instructions)]

    def read(self, text: str) -> Instruction | None:
        """The one instruction that a user's line means. Only LLVM is asked: Keystone errs silently."""
        for engine in self._engines:
            code = self._ask(engine, [("", text)])[0] if engine[0] == "llvm" else None
            if code and (decoded := self._target.decode(code)) and decoded.size == len(code):
                return decoded.instruction
        return None


@lru_cache(256)
def _immediates(form: Form) -> list[int]:
    return [at for at, x in enumerate(form.operands) if x.immediate and x.role is not Role.DISPLACEMENT]


def _kind(instruction: Instruction, code: bytes) -> Hashable:
    """All that may lead an assembler to another encoding. An ISA's first register may have short ones."""
    form, values = instruction
    firsts = [at for at, value in enumerate(values) if isinstance(value, Register) and value.dwarf == 0]
    return form.name, len(code), *[values[at] for at in _immediates(form)], None, *firsts
