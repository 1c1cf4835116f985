"""Writes an instruction in Intel syntax, as LLVM reads it."""

from collections.abc import Mapping
from functools import lru_cache

from opbench.targets.model import Instruction, Value
from opbench.targets.registers import Register
from opbench.targets.x86_64.encoding import KEPT_OPERANDS, MASK, Layout, encode
from opbench.targets.x86_64.registers import X87
from opbench.targets.x86_64.slots import Masking, Slot, SlotKind

_SIZES = {8: "byte", 16: "word", 32: "dword", 48: "fword", 64: "qword", 80: "tbyte"}
_SIZES |= {128: "xmmword", 256: "ymmword", 512: "zmmword"}
_UNSIZED = ("clflush", "clwb", "cldemote", "prefetch", "movdir64b", "enqcmd", "ldtilecfg", "sttilecfg")


def spell(instruction: Instruction) -> str:
    form, values = instruction
    head, layout = form.encoding.head, form.encoding.layout
    if layout.slots and (first := layout.slots[0][0]).kind is SlotKind.BRANCH:
        assert isinstance(values[0], int)
        prefix = "{disp32} " * (first.bits == 32 and head.startswith("j"))
        return f"{prefix}{head} .{values[0] + len(encode(instruction)):+}"
    own_head, operands = _operands(
        layout, not form.mnemonic.startswith(_UNSIZED), tuple(form.positions), values
    )
    return f"{own_head or head}{operands}"


@lru_cache(KEPT_OPERANDS)
def _operands(
    layout: Layout, is_sized: bool, names: tuple[str, ...], given: tuple[Value, ...]
) -> tuple[str, str]:
    """The mnemonic, if these operands call for another, and their text."""
    shape, values, head, texts = layout.shape, dict(zip(names, given, strict=True)), "", []
    for slot, name in layout.slots:
        if slot.kind in (SlotKind.MEMORY, SlotKind.ABSOLUTE):
            texts.append(_memory(values, slot, name, is_sized))
        elif slot.kind is not SlotKind.UNWRITTEN:
            texts.append(_plain(values[name]))
        if slot.kind is SlotKind.ABSOLUTE or slot.label == "imm64":
            head = "movabs"
    if shape.masking is not Masking.NONE:
        texts[0] += f" {{{values[MASK]}}}" + " {z}" * (shape.masking is Masking.ZERO)
    if shape.rounding:
        last = layout.slots[-1][0]
        # Assemblers want it before an immediate, and before the integer that a conversion reads.
        before_last = last.immediate or last.label.startswith("reg")
        texts.insert(len(texts) - bool(before_last), "{rn-sae}" if layout.rounds else "{sae}")
    return head, f" {', '.join(texts)}" if texts else ""


def _plain(value: Value) -> str:
    if isinstance(value, Register):
        return f"st({value.name[2]})" if value.file == X87 else value.name
    assert value is not None
    return str(value) if -256 < value < 256 else hex(value)


def _memory(values: Mapping[str, Value], slot: Slot, name: str, is_sized: bool) -> str:
    terms = []
    if slot.kind is SlotKind.MEMORY:
        base, index, scale = (values[f"{name}.{part}"] for part in ("base", "index", "scale"))
        if base:
            terms.append(str(base))
        if index:
            terms.append(f"{index}*{scale}" if scale != 1 or not base else str(index))
    displacement = values[f"{name}.disp"]
    if displacement or not terms:
        terms.append(_plain(displacement))
    text = f"[{'+'.join(terms).replace('+-', '-')}]"
    if slot.bits in _SIZES and is_sized:
        text = f"{_SIZES[slot.bits]} ptr {text}"
    return text + slot.label[slot.label.index("{") :] if "{" in slot.label else text
