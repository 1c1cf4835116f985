"""Instances of the forms of the targets that come from LLVM's tables, and llvm-mc's view of them."""

import re
import subprocess
from functools import cache

from opbench.targets.llvm.target import LlvmTarget
from opbench.targets.model import Instruction

load = cache(LlvmTarget)


def instance(form, random=None, **given):
    """With registers that do not overlap. Other values are the first or the default, or else random."""
    values = {name.replace("_", "."): value for name, value in given.items()}
    taken = 0
    for operand in sorted(form.operands, key=lambda o: len(o.registers.registers) if o.registers else 0):
        if operand.tied_to or operand.name in values:
            continue
        if operand.registers:
            free = [
                r for r in operand.registers.registers if not r.units & taken
            ] or operand.registers.registers
            values[operand.name] = random.choice(free) if random else free[0]
            taken |= values[operand.name].units
        elif operand.immediate:
            immediate = operand.immediate
            values[operand.name] = random.choice(immediate.allowed) if random else immediate.default
    return Instruction(form, tuple(values.get(o.tied_to or o.name) for o in form.operands))


def assemble(llvm_mc, dialect, lines):
    """For each line, the opcode and the text of its bytes; None unless it is exactly one instruction."""
    source = "".join(f"line{number}:\n{line}\n" for number, line in enumerate(lines))
    options = [f"-triple={dialect.triple}", f"-mattr={dialect.features}", "-show-inst", "-show-encoding"]
    done = subprocess.run(
        [llvm_mc, *options], input=f"{dialect.preamble}\n{source}", capture_output=True, text=True
    )
    results = []
    for output in re.split(r"^line\d+:", done.stdout, flags=re.MULTILINE)[1:]:
        opcodes, code = re.findall(r"<MCInst #\d+ (\w+)", output), re.search(r"encoding: \[(.*?)\]", output)
        results.append((opcodes[0], re.sub("0x|,", "", code[1])) if len(opcodes) == 1 else None)
    assert len(results) == len(lines), done.stderr[-2000:]
    return results
