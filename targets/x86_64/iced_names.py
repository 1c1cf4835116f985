"""iced-x86's enums are modules of integers. These give their names, and our registers for theirs."""

from types import ModuleType

import iced_x86 as iced

from opbench.targets.registers import Register
from opbench.targets.x86_64.registers import REGISTERS


def _names(enum: ModuleType) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if isinstance(value, int)}


CODE = _names(iced.Code)
FEATURE = _names(iced.CpuidFeature)
MEMORY_SIZE = _names(iced.MemorySize)
MNEMONIC = _names(iced.Mnemonic)
OPERAND_KIND = _names(iced.OpCodeOperandKind)


def _our_name(name: str) -> str:
    return name.lower()[:-1] + "b" if name[1].isdigit() and name.endswith("L") else name.lower()


FROM_ICED: dict[int, Register] = {
    value: REGISTERS[_our_name(name)]
    for value, name in _names(iced.Register).items()
    if _our_name(name) in REGISTERS
}
TO_ICED: dict[Register, int] = {register: value for value, register in FROM_ICED.items()}
