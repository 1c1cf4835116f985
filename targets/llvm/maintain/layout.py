"""Where each slot stands in a form's text: which operand it is, and whether it is part of an address."""

import re
from collections import Counter
from dataclasses import dataclass

from opbench.targets.llvm.maintain.isas import Isa
from opbench.targets.llvm.maintain.records import Opcode
from opbench.targets.llvm.maintain.syntax import Hole, Syntax

_ADDRESS_NAME = r"(?i:.*(addr|ptr|base).*|Rn)"


@dataclass
class Place:
    hole: Hole
    commas: int
    """How many commas outside brackets come before it."""
    bracket: tuple[str, int] | None
    """The innermost one around it, with its offset. It is `lane` for a `[` that touches a register."""
    before: str
    address: object = None
    """The same for all the parts of one address."""
    post_index: bool = False


def places_of(isa: Isa, opcode: Opcode, syntax: Syntax, accesses_memory: bool) -> list[Place]:
    places = _scan(syntax)
    written = {place.hole.slot for place in places}
    commas = max((place.commas for place in places), default=0)
    places += [
        Place(Hole(slot), commas, None, "") for slot in range(len(syntax.slots)) if slot not in written
    ]
    _mark_addresses(isa, opcode, syntax, places, accesses_memory)
    return places


def _scan(syntax: Syntax) -> list[Place]:
    places, text, commas = [], "", 0
    stack: list[tuple[str, int]] = []
    for part in syntax.parts:
        if isinstance(part, Hole):
            places.append(Place(part, commas, stack[-1] if stack else None, text))
            text += "_"
            continue
        for character in part:
            if character in "[({":
                lane = character == "[" and text[-1:] not in ("", " ", ",")
                stack.append(("lane" if lane else character, len(text)))
            elif character in "])}" and stack:
                stack.pop()
            elif character == "," and not stack:
                commas += 1
            text += character
    return places


def _mark_addresses(
    isa: Isa, opcode: Opcode, syntax: Syntax, places: list[Place], accesses_memory: bool
) -> None:
    def inputs(place: Place) -> list[int]:
        operands = syntax.slots[place.hole.slot].operands
        return [n for n in operands if n < len(opcode.operands) and not opcode.operands[n].output]

    def is_register(place: Place) -> bool:
        return syntax.slots[place.hole.slot].is_register

    declared = {
        id(place): opcode.operands[n].whole
        for place in places
        for n in inputs(place)
        if opcode.operands[n].address
    }
    for place in places:
        in_brackets = place.bracket and place.bracket[0] in "[("
        if (
            in_brackets
            and is_register(place)
            and inputs(place)
            and (accesses_memory or id(place) in declared)
        ):
            for other in places:
                # In `8(a0)`, the displacement stands before the bracket.
                leads = other.before == place.before[: place.bracket[1] - 1] and not is_register(other)  # type: ignore[index]
                if other.bracket == place.bracket or leads:
                    other.address = place.bracket
    if not any(place.address for place in places):
        with_registers = {declared.get(id(place)) for place in places if is_register(place)}
        parts = Counter(declared.values())
        for place in places:
            whole = declared.get(id(place))
            if whole and whole in with_registers and (accesses_memory or parts[whole] > 1):
                place.address = declared[id(place)]
    if accesses_memory and not any(place.address for place in places):
        for place in places:
            pattern = (
                f"{isa.address_operands}|{_ADDRESS_NAME}" if is_register(place) else isa.address_operands
            )
            if any(re.fullmatch(pattern, opcode.operands[n].name) for n in inputs(place)):
                place.address = "named"
    addressed = [place for place in places if place.address]
    if syntax.setup and addressed:
        for place in places[places.index(addressed[-1]) + 1 :]:
            if re.search(r"\], [^\[{]*$", place.before) and not place.bracket:
                place.address, place.post_index = addressed[-1].address, True
