import json
import random

import pytest

from opbench.targets import registry
from opbench.targets.llvm import table, x86_names
from opbench.targets.model import Kind
from support.llvm_forms import instance, load

NAMES = [name for name in registry.NAMES if name != "x86-64"]


@pytest.mark.parametrize("name", NAMES)
def test_forms_have_unique_names_and_sound_operands(name):
    target = load(name)
    names = [row[0] for row in table.read_table(name).forms]
    assert len(set(names)) == len(names) and all(x == x.lower().strip() for x in names)
    for form in map(target.form, random.Random(0).sample(names, min(len(names), 1500))):
        assert form in target.forms_of(form.mnemonic)
        assert form.encoding.alias or form in target.forms_of_llvm_opcode(target.llvm_opcode(form))
        assert target.spell(instance(form))
        for operand in form.operands:
            assert (operand.kind is Kind.REGISTER) == (operand.registers is not None)
            assert not operand.parent or form.operand(operand.parent).kind is Kind.MEMORY
            assert not operand.immediate or operand.immediate.default in operand.immediate.allowed


@pytest.mark.parametrize(
    ("name", "opcode", "form_name", "operands"),
    [
        ("riscv64", "LD", "ld reg64, imm(reg64)", "op1:w op2:r op2.disp: op2.base:r"),
        ("arm", "UMLAL", "umlal reg32, reg32, reg32, reg32", "op1:w op1.in:r op2:w op2.in:r op3:r op4:r"),
        ("arm", "ADCrr", "adc reg32, reg32, reg32", "op1:w op2:r op3:r flags.cpsr:r"),
        ("arm", "SADD16", "sadd16 reg32, reg32, reg32", "op1:w op2:r op3:r"),
        ("powerpc", "LVSL", "lvsl v, reg64, reg64", "op1:w op2: op2.base:r op2.index:r"),
        ("powerpc", "PLD", "pld reg64, imm(reg64), 0", "op1:w op2:r op2.disp: op2.base:r"),
        ("powerpc", "STDAT", "stdat reg64, reg64, imm", "op1:r op2:w op2.base:r op3:"),
        ("mips", "SD", "sd reg64, imm(reg64)", "op1:r op2:w op2.disp: op2.base:r"),
        ("powerpc", "LWZU", "lwzu reg32, imm(reg64)", "op1:w op2:r op2.disp: op2.base:rw"),
        ("systemz", "AGR", "agr reg64, reg64", "op1:w op1.in:r op2:r flags.cc:w"),
        ("sparc", "LDrr", "ld mem, reg32 (ldrr)", "op1:r op1.base:r op1.index:r op2:w"),
        ("hexagon", "A2_add", "add reg32, reg32, reg32", "op1:w op2:r op3:r"),
        ("bpf", "ADD_rr", "add reg64, reg64", "op1:w op1.in:r op2:r"),
        ("avr", "ADCRdRr", "adc reg8, reg8", "op1:w op1.in:r op2:r flags.sreg:rw"),
    ],
)
def test_a_known_opcode(name, opcode, form_name, operands):
    form = load(name).forms_of_llvm_opcode(opcode)[0]
    assert form.name == form_name
    assert " ".join(f"{o.name}:{'r' * o.reads}{'w' * o.writes}" for o in form.operands) == operands


@pytest.mark.parametrize(
    ("name", "alias", "opcode"),
    [("riscv64", "mv", "ADDI"), ("powerpc", "subf", "SUBF"), ("aarch64", "cmpp", "SUBPS")],
)
def test_an_alias_finds_its_opcode(name, alias, opcode):
    assert opcode in {form.encoding.opcode for form in load(name).forms_of(alias)}


@pytest.mark.parametrize(
    ("name", "opcode", "feature"),
    [("riscv64", "SH1ADD", "zba"), ("powerpc", "VADDFP", "altivec"), ("mips", "ADDV_W", "msa")],
)
def test_required_features(name, opcode, feature):
    assert feature in load(name).forms_of_llvm_opcode(opcode)[0].features


def test_arm_halves_alias_their_parent_but_not_each_other():
    s2, s3, d1, q0 = map(load("arm").registers.get, ("s2", "s3", "d1", "q0"))
    assert s3.aliases(d1) and s3.aliases(q0) and not s3.aliases(s2)
    assert (s3.root, s3.offset, s3.bits, d1.dwarf) == ("q0", 96, 32, 257)


def test_only_aarch64_decodes():
    assert load("riscv64").decode(bytes.fromhex("33858500")) is None


def test_x86_forms_have_llvm_names():
    assert x86_names.opcode_of("imul reg64, reg64") == "IMUL64rr"
    assert x86_names.opcode_of("add reg64, reg64") == "ADD64rr"
    assert x86_names.opcode_of("lock add mem64, reg64") == "LOCK_ADD64mr"
    assert x86_names.opcode_of("imul reg64") != x86_names.opcode_of("imul reg64, reg64")
    assert x86_names.opcode_of("frob") is None


@pytest.mark.parametrize("opcode", ["ADD64rr", "add64RR", "ADD64rr_REV"])
def test_an_x86_opcode_finds_its_form_in_any_case_and_encoding(opcode):
    assert x86_names.forms_of(opcode) == ("add reg64, reg64",)


@pytest.mark.parametrize("opcode", ["", "ADD64", ".*", "add reg64, reg64"])
def test_what_is_no_x86_opcode_finds_nothing(opcode):
    assert x86_names.forms_of(opcode) == ()


def test_the_x86_names_keep_up_with_the_forms():
    pytest.importorskip("iced_x86")
    target = registry.load("x86-64")
    names = [form.name for mnemonic in sorted(target.mnemonics())[::7] for form in target.forms_of(mnemonic)]
    assert sum(x86_names.opcode_of(name) is not None for name in names) > 0.98 * len(names)


def test_targets_lists_what_each_can_do(opbench):
    listed = {entry["target"]: entry for entry in json.loads(opbench("targets", "--json").stdout)["targets"]}
    assert list(listed) == list(registry.NAMES)
    abilities = {name: [listed[name][key] for key in ("describe", "generate", "measure")] for name in listed}
    assert (abilities["riscv64"], abilities["spirv"]) == ([True, True, False], [True, False, False])
    assert abilities["aarch64"] == [True, True, True]
    assert listed["bpf"]["forms"] == len(load("bpf").forms)


@pytest.mark.parametrize("name", NAMES)
def test_the_command_describes_every_target(opbench, name):
    stored = table.read_table(name)
    rows = (table.FormRow(*row) for row in stored.forms)
    row = next(row for row in rows if len(stored.pool[row.operands]) > 1)
    done = opbench("describe", row.name, "--target", name, "--json")
    assert done.returncode == 0, done.stderr
    (form,) = json.loads(done.stdout)["forms"]
    assert form["form"] == row.name and len(form["operands"]) > 1
