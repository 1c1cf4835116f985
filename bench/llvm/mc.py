"""Spells examples as llvm-exegesis does: LLVM's opcode, then its operands in LLVM's order.

Both change from one LLVM version to the next, and llvm-exegesis refuses a whole file for one
opcode that it does not know. So they come from the user's llvm-mc where there is one.
"""

import re
from collections.abc import Iterable, Iterator

from opbench.bench.llvm.tools import run_tool
from opbench.results.records.run import FormResult
from opbench.targets.errors import InputError
from opbench.targets.model import Instruction
from opbench.targets.registers import Register
from opbench.targets.target import Target

_LABEL = re.compile(r"^opbench_(\d+):", re.MULTILINE)
_OPCODE = re.compile(r"<MCInst #\d+ (\w+)")
_OPERAND = re.compile(r"<MCOperand (\w+):([^>]*)>")
_NO_REGISTER = ("0", "")  # LLVM 22 prints nothing for it.


def from_llvm_mc(program: str, target: Target, cpu: str, forms: Iterable[FormResult]) -> dict[str, str]:
    examples = list(_examples(target, forms))
    dialect = target.dialect
    lines = [
        f"opbench_{index}:\n{target.spell(instruction)}" for index, (_, instruction) in enumerate(examples)
    ]
    options = [f"-triple={dialect.triple}", f"-mcpu={cpu}", f"-mattr={dialect.features}", "-show-inst"]
    # It reports the lines that it does not know, and still prints the others.
    parts = _LABEL.split(run_tool(program, options, "\n".join([dialect.preamble, *lines, ""])).stdout)
    if examples and len(parts) == 1:
        raise InputError(f"{program} does not work as llvm-mc for {dialect.triple}")
    spelled = {}
    for index, text in zip(parts[1::2], parts[2::2], strict=True):
        form, instruction = examples[int(index)]
        opcodes = _OPCODE.findall(text)
        operands = _operands(_OPERAND.findall(text), instruction)
        if len(opcodes) == 1 and operands is not None:
            spelled[form.form] = " ".join([*opcodes, *operands])
    return spelled


def from_model(target: Target, forms: Iterable[FormResult]) -> dict[str, str]:
    """The opcodes that the run recorded, with our own model's operands: outputs, then inputs."""
    spelled = {}
    for form, instruction in _examples(target, forms):
        if opcode := form.llvm_opcode or target.llvm_opcode(instruction.form):
            pairs = zip(instruction.form.operands, instruction.values, strict=True)
            explicit = [(operand, value) for operand, value in pairs if operand.explicit]
            values = [value for operand, value in explicit if operand.registers and operand.writes]
            values += [
                value
                for operand, value in explicit
                if operand.immediate or (operand.registers and (operand.reads or not operand.writes))
            ]
            spelled[form.form] = " ".join([opcode, *map(_value, values)])
    return spelled


def _examples(target: Target, forms: Iterable[FormResult]) -> Iterator[tuple[FormResult, Instruction]]:
    for form in forms:
        try:
            decoded = target.decode(bytes.fromhex(form.example.bytes)) if form.example else None
        except ValueError:
            continue
        # LLVM gives `lock add` the opcode of `add`, whose figures are quite different.
        if decoded and form.form.startswith((decoded.instruction.form.mnemonic, "{")):
            yield form, decoded.instruction


def _operands(printed: list[tuple[str, str]], instruction: Instruction) -> list[str] | None:
    """None if the registers cannot be named: llvm-mc prints only their numbers before LLVM 20."""
    numbers = list(
        dict.fromkeys(value for kind, value in printed if kind == "Reg" and value not in _NO_REGISTER)
    )
    names = dict(zip(numbers, numbers, strict=True))
    if any(number.isdecimal() for number in numbers):
        registers = _registers(instruction, len(numbers))
        # Our name for one that is written with a suffix, such as `za2.d`, is not LLVM's.
        if registers is None or not all(register.name.isidentifier() for register in registers):
            return None
        names = dict(zip(numbers, map(_value, registers), strict=True))
    spelled = []
    for kind, value in printed:
        if kind == "Reg":
            spelled.append(names.get(value, "%noreg"))
        else:
            spelled.append(_value(int(value) if kind == "Imm" else 0))
    return spelled


def _registers(instruction: Instruction, count: int) -> list[Register] | None:
    """The distinct registers in LLVM's order: an updated base, outputs, inputs; fixed ones only at times."""
    pairs = sorted(
        zip(instruction.form.operands, instruction.values, strict=True),
        key=lambda pair: (not pair[0].writes, not (pair[0].writes and pair[0].parent)),
    )
    for with_fixed in (False, True):
        registers = dict.fromkeys(
            value
            for operand, value in pairs
            if isinstance(value, Register)
            and operand.explicit
            and operand.registers
            and (with_fixed or not operand.registers.is_fixed)
        )
        if len(registers) == count:
            return list(registers)
    return None


def _value(value: Register | int | None) -> str:
    if isinstance(value, Register):
        return value.name.upper()
    # llvm-exegesis reads a signed number after the prefix, so -128 is i_0x-80.
    return "%noreg" if value is None else f"i_0x{value:x}"
