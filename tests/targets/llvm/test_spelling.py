"""What the targets write, against llvm-mc."""

import random
from collections import defaultdict

import pytest

from support.llvm_forms import assemble, instance, load

SHARES = {"aarch64": 0.98, "riscv64": 0.9, "arm": 0.9, "mips": 0.9, "powerpc": 0.9, "systemz": 0.9}
NOT_COUNTED = ("pseudo-instruction", "privileged", "exists only in 32-bit mode")


@pytest.fixture
def llvm_mc(program):
    return program("llvm-mc-19")  # Opcodes are named by release.


def misspelled(llvm_mc, target, instructions):
    batches = defaultdict(list)
    for instruction in instructions:
        batches[target.dialect_of(instruction.form)].append(instruction)
    for dialect, batch in batches.items():
        results = assemble(llvm_mc, dialect, [target.spell(instruction) for instruction in batch])
        for instruction, result in zip(batch, results, strict=True):
            opcode = target.llvm_opcode(instruction.form)
            # PowerPC's SUBF8 is SUBF under a second name, and its MFUDSCR is MFSPR of register 3.
            if not result or opcode not in (result[0], result[0].replace("8", "").replace("UDSCR", "SPR")):
                yield instruction


def runnable(target):
    return [form for form in target.forms if not form.unrunnable and not form.encoding.flow]


@pytest.mark.parametrize("name", SHARES)
def test_every_runnable_form_assembles_to_its_opcode(llvm_mc, name):
    target = load(name)
    assert [target.spell(x) for x in misspelled(llvm_mc, target, map(instance, runnable(target)))] == []


@pytest.mark.parametrize(("name", "share"), SHARES.items())
def test_few_opcodes_are_unrunnable(name, share):
    target = load(name)
    counted = {
        f.encoding.opcode for f in target.forms if f.unrunnable not in NOT_COUNTED and not f.encoding.flow
    }
    assert len({form.encoding.opcode for form in runnable(target)}) >= share * len(counted) > 1000


@pytest.mark.parametrize("name", SHARES)
def test_any_registers_and_immediates_assemble(llvm_mc, name):
    target, chance = load(name), random.Random(1)
    instructions = [instance(form, chance) for form in runnable(target)]
    wrong = [target.spell(x) for x in misspelled(llvm_mc, target, instructions)]
    # The model has no place for a rule that joins two operands, such as that one must exceed the other.
    assert len(wrong) <= len(instructions) * (0 if name == "aarch64" else 0.01), wrong


def test_aarch64_encodes_as_llvm_does_and_decodes_again(llvm_mc):
    target, chance = load("aarch64"), random.Random(2)
    instructions = [instance(form, chance) for form in target.forms if not form.unrunnable]
    results = assemble(llvm_mc, target.dialect, [target.spell(x) for x in instructions])
    for instruction, (opcode, digits) in zip(instructions, results, strict=True):
        code = bytes.fromhex(digits)
        assert target.is_encoding_of(code, instruction), target.spell(instruction)
        decoded, size = target.decode(code)
        assert (target.llvm_opcode(decoded.form), target.encode(decoded), size) == (opcode, code, 4)
