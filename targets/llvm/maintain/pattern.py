"""The syntax of an opcode that is only described, straight from its TableGen pattern."""

import re

from opbench.targets.llvm.maintain.bank import Bank
from opbench.targets.llvm.maintain.isas import Isa
from opbench.targets.llvm.maintain.records import Opcode
from opbench.targets.llvm.maintain.syntax import Hole, Slot, Syntax, joined
from opbench.targets.llvm.table import TableError


def places_named(opcode: Opcode, name: str) -> list[int]:
    """The `MCInst` operands that a pattern or a constraint means by a name."""
    operands = list(enumerate(opcode.operands))
    exact = [place for place, operand in operands if name in (operand.name, operand.whole)]
    parts = [place for place, operand in operands if operand.name.endswith(f".{name}")]
    # PowerPC renames the parts of an address, but ties its register by the old name.
    parts += [
        place for place, operand in operands if name.startswith(f"{operand.whole}.") and operand.registers
    ]
    return exact or parts[:1]


def ties(opcode: Opcode) -> dict[int, int]:
    """Each tied operand's earlier partner."""
    found: dict[int, int] = {}
    for first, second in re.findall(r"\$([\w.]+)\s*=\s*\$([\w.]+)", opcode.constraints):
        left, right = places_named(opcode, first), places_named(opcode, second)
        if not left or not right:
            raise TableError(f"{opcode.name} ties {first} to {second}, and one of them is not an operand")
        found |= {max(pair): min(pair) for pair in zip(left, right, strict=False)}
    return found


def early_clobbers(opcode: Opcode) -> set[int]:
    names = re.findall(r"@earlyclobber\s*\$([\w.]+)", opcode.constraints)
    return {place for name in names for place in places_named(opcode, name)}


def mnemonic_of(isa: Isa, opcode: Opcode, pseudo: bool) -> str:
    # On a target that generates, asking for `add` should not bring up the code generator's stand-ins.
    if pseudo and isa.modes:
        return opcode.name.lower()
    if isa.infix:
        call = re.search(r"\b(?!if\b)([A-Za-z]\w*(?:\.\w+)?)\(|\b(Op\w+)", opcode.text)
        stem = re.sub(r"^[A-Z]+\d_|_.*", "", opcode.name)
        return ((call[1] or call[2]) if call else stem or opcode.name).lower()
    word = re.match(r"[A-Za-z](?:[\w.:]*\w)?", opcode.text)
    return (word[0] if word else opcode.name).lower()


def syntax_of(opcode: Opcode, bank: Bank, mnemonic: str) -> Syntax:
    partners = ties(opcode)
    slots: dict[int, Slot] = {}
    for place, operand in enumerate(opcode.operands):
        members = bank.members(operand.registers)
        if place not in partners:
            tied = (place, *(later for later, earlier in partners.items() if earlier == place))
            slots[place] = Slot(tied, members, bool(members))
    numbers = {place: number for number, place in enumerate(slots)}
    text = opcode.text
    if "${" not in text and slots:
        wholes = dict.fromkeys(opcode.operands[place].whole for place in slots)
        text = f"{mnemonic} " + ", ".join(f"${{{whole}}}" for whole in wholes)
    parts: list[str | Hole] = []
    for count, piece in enumerate(re.split(r"\$\{(\w+)\}", text or mnemonic)):
        if count % 2 == 0:
            parts.append(piece)
            continue
        places = [partners.get(place, place) for place in places_named(opcode, piece)]
        for place in (place for place in places if place in numbers):
            # Some printers put in the space before an operand themselves.
            touches = isinstance(parts[-1], Hole) or not parts[-1] or parts[-1][-1].isalnum()
            parts += [" " if touches and (count > 1 or any(parts)) else "", Hole(numbers[place])]
    return Syntax(joined(parts), tuple(slots.values()))
