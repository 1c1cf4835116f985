"""Runs of the CPU that tests/bench/llvm/toy.td models."""

from msgspec.structs import replace

from opbench.results.records.run import Example, Throughput
from support.runs import HOST, form, latency, run

# Each opcode's latency and throughput as the model has them.
MODELLED = {
    **dict.fromkeys(["ADDrr", "SUBrr", "ANDrr", "XORrr"], (1, 0.5)),
    **dict.fromkeys(["ADDrm", "SUBrm", "ANDrm", "XORrm"], (5, 0.5)),
    **dict.fromkeys(["SHLrr", "SHRrr", "SARrr", "ROLrr"], (1, 1)),
    "MULrr": (3, 1),
    "MULrm": (7, 1),
    "ENCrr": (4, 1),
    "DECrr": (4, 1),
    "ENCrm": (6, 1),
}


def toy_form(opcode, cycles, rate, *others, **fields):
    """A load's `cycles` are from its address, and its register takes four fewer."""
    pairs = [latency(cycles, "op2.base"), latency(cycles - 4, "op1")] if "rm" in opcode else [latency(cycles)]
    rate = rate if isinstance(rate, Throughput) else Throughput(cycles=rate)
    # The bytes are of vxorps with three registers, from which llvm-mc gives a variant its operands.
    example = Example(opcode, "c5f057c2")
    return form(opcode.lower(), *pairs, *others, rate, llvm_opcode=opcode, example=example, **fields)


def toy_run(*forms, without=(), **measured):
    """As the model says, but for the `forms` given and the opcodes that are `measured` otherwise."""
    plain = (toy_form(opcode, *figures) for opcode, figures in (MODELLED | measured).items())
    named = {one.form: one for one in (*plain, *forms) if one.llvm_opcode not in without}
    return run(*named.values(), host=replace(HOST, core="toy"))
