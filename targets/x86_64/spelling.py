"""Writes an instruction in Intel syntax, as LLVM reads it."""

import iced_x86 as iced

from opbench.targets.model import Instruction, Value
from opbench.targets.registers import Register
from opbench.targets.x86_64.encoding import MASK, Encoding, encode
from opbench.targets.x86_64.registers import X87
from opbench.targets.x86_64.slots import Masking, Slot, SlotKind

_SIZES = {8: "byte", 16: "word", 32: "dword", 48: "fword", 64: "qword", 80: "tbyte"}
_SIZES |= {128: "xmmword", 256: "ymmword", 512: "zmmword"}
_UNSIZED = ("clflush", "clwb", "cldemote", "prefetch", "movdir64b", "enqcmd", "ldtilecfg", "sttilecfg")


def spell(instruction: Instruction) -> str:
    encoding: Encoding = instruction.form.encoding
    shape = encoding.shape
    head = encoding.head
    texts = []
    for slot, name in encoding.slots:
        if slot.kind is SlotKind.BRANCH:
            distance = instruction.value(name)
            assert isinstance(distance, int)
            texts.append(f".{distance + len(encode(instruction)):+}")
            if slot.bits == 32 and head.startswith("j"):
                head = f"{{disp32}} {head}"
        elif slot.kind in (SlotKind.MEMORY, SlotKind.ABSOLUTE):
            texts.append(_memory(instruction, slot, name))
        elif slot.kind is not SlotKind.UNWRITTEN:
            texts.append(_plain(instruction.value(name)))
        if slot.kind is SlotKind.ABSOLUTE or slot.label == "imm64":
            head = "movabs"
    if shape.masking is not Masking.NONE:
        texts[0] += f" {{{instruction.value(MASK)}}}" + " {z}" * (shape.masking is Masking.ZERO)
    if shape.rounding:
        rounds = iced.OpCodeInfo(shape.code).can_use_rounding_control
        last = encoding.slots[-1][0]
        # Assemblers want it before an immediate, and before the integer that a conversion reads.
        before_last = last.immediate or last.label.startswith("reg")
        texts.insert(len(texts) - bool(before_last), "{rn-sae}" if rounds else "{sae}")
    return f"{head} {', '.join(texts)}" if texts else head


def _plain(value: Value) -> str:
    if isinstance(value, Register):
        return f"st({value.name[2]})" if value.file == X87 else value.name
    assert value is not None
    return str(value) if -256 < value < 256 else hex(value)


def _memory(instruction: Instruction, slot: Slot, name: str) -> str:
    terms = []
    if slot.kind is SlotKind.MEMORY:
        base, index, scale = (instruction.value(f"{name}.{part}") for part in ("base", "index", "scale"))
        if base:
            terms.append(str(base))
        if index:
            terms.append(f"{index}*{scale}" if scale != 1 or not base else str(index))
    displacement = instruction.value(f"{name}.disp")
    if displacement or not terms:
        terms.append(_plain(displacement))
    text = f"[{'+'.join(terms).replace('+-', '-')}]"
    if slot.bits in _SIZES and not instruction.form.mnemonic.startswith(_UNSIZED):
        text = f"{_SIZES[slot.bits]} ptr {text}"
    return text + slot.label[slot.label.index("{") :] if "{" in slot.label else text
