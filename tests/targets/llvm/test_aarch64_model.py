import pytest

from opbench.targets.llvm.forms import Flow
from opbench.targets.model import Domain, Role
from opbench.targets.registers import FLAGS, GENERAL, PREDICATE, VECTOR
from support.llvm_forms import instance, load

target = load("aarch64")
registers = target.registers


def accesses(name):
    form = target.form(name)
    return {o.name: "r" * o.reads + "w" * o.writes for o in form.operands if o.reads or o.writes}


def test_fmla_has_its_destination_tied_to_an_input():
    (form,) = target.forms_of_llvm_opcode("fmlav4f32")
    assert form.name == "fmla v.4s, v.4s, v.4s"
    assert (form.operand("op1.in").tied_to, form.operand("op1.in").isa_name) == ("op1", "Rd")
    assert (form.variables[0].reads, form.variables[0].writes) == (True, True)
    assert (form.domain, form.element_bits, form.features) == (Domain.FLOAT, 32, ("neon",))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("adcs reg64, reg64, reg64", {"op1": "w", "op2": "r", "op3": "r", "flags.nzcv": "rw"}),
        ("cmp reg64, reg64", {"op1": "r", "op2": "r", "flags.nzcv": "w"}),
        ("cset reg32, cond", {"op1": "w", "flags.nzcv": "r"}),
        ("mrs reg64, nzcv", {"op1": "w", "flags.nzcv": "r"}),
        ("bfi reg64, reg64, imm, imm", {"op1": "w", "op1.in": "r", "op2": "r"}),
        ("fmov v.d[1], reg64", {"op1": "rw", "op2": "r"}),
        ("add z.s, p/m, z.s, z.s", {"op1": "w", "op2": "r", "op3": "r", "op4": "r"}),
        ("ldr reg64, [reg64, imm]!", {"op1": "w", "op2": "r", "op2.base": "rw"}),
        ("ldar reg64, [reg64]", {"op1": "w", "op2": "r", "op2.base": "r"}),
        ("stadd reg64, [reg64]", {"op1": "r", "op2": "rw", "op2.base": "r"}),
        ("ld1 {v.4s}, [reg64], reg64", {"op1": "w", "op2": "r", "op2.base": "rw", "op2.index": "r"}),
        ("prfm prfop, [reg64, imm]", {"op2.base": "r"}),
    ],
)
def test_what_a_form_reads_and_writes(name, expected):
    assert accesses(name) == expected


@pytest.mark.parametrize(
    ("name", "bits"),
    [
        ("ldrsb reg64, [reg64, imm]", 8),
        ("ldraa reg64, [reg64, imm]", 64),
        ("ldrab reg64, [reg64, imm]", 64),
        ("ldpsw reg64, reg64, [reg64, imm]", 64),
        ("stp q, q, [reg64, imm]", 256),
        ("stxr reg32, reg64, [reg64]", 64),
        ("swp reg32, reg32, [reg64]", 32),
        ("casp reg64, reg64, reg64, reg64, [reg64]", 128),
        ("ld3 {v.8b, v.8b, v.8b}, [reg64]", 192),
        ("ld2r {v.4s, v.4s}, [reg64]", 64),
        ("st1 {v.h}[imm], [reg64]", 16),
        ("ld1rqb {z.b}, p/z, [reg64, imm]", 128),
        ("ld1b {z.b}, p/z, [reg64, reg64]", 128),
        ("st1b {z.d}, p, [reg64, reg64]", 16),
        ("ld3w {z.s - z.s}, p/z, [reg64, reg64, lsl #2]", 384),
        ("ld1sw {z.d}, p/z, [reg64, z.d, uxtw]", 32),
    ],
)
def test_size_of_a_memory_access(name, bits):
    assert [o.bits for o in target.form(name).operands if o.kind == "memory"] == [bits]


def test_a_load_with_writeback_keeps_its_data_from_its_base():
    form = target.form("ldr reg64, [reg64], imm")
    assert form.encoding.post_indexed and not target.form("ldr reg64, [reg64, imm]!").encoding.post_indexed
    assert form.operand("op1").early_clobber
    assert form.part("op2", Role.DISPLACEMENT).immediate.allowed == range(-256, 256)


def test_a_scaled_displacement_is_in_bytes():
    assert target.form("ldr q, [reg64, imm]").operand("op2.disp").immediate.allowed == range(0, 65536, 16)


def test_a_logical_immediate_has_5334_values():
    assert len(target.form("and reg64, reg64, imm").operand("op3").immediate.allowed) == 5334


def test_registers_alias_by_their_units():
    assert registers["w3"].aliases(registers["x3"]) and registers["s1"].aliases(registers["z1"])
    assert registers["q31_q0"].aliases(registers["d0"])
    assert not registers["sp"].aliases(registers["xzr"]) and not registers["s1"].aliases(registers["d0"])


def test_registers_know_their_file_size_root_and_dwarf_number():
    facts = [(r.file, r.bits, r.root, r.dwarf) for r in map(registers.get, ("w30", "d2", "p1", "nzcv"))]
    assert facts == [
        (GENERAL, 32, "x30", 30),
        (VECTOR, 64, "z2", 66),
        (PREDICATE, 16, "p1", 49),
        (FLAGS, 32, "nzcv", None),
    ]


def test_ordinary_registers_come_first():
    names = [
        register.name for register in target.form("add reg64, reg64, imm").operand("op1").registers.registers
    ]
    assert names == [*(f"x{number}" for number in range(31)), "sp"]


def test_branches_and_unrunnable_forms_are_marked():
    flows = [
        target.form(name).encoding.flow for name in ("b.eq imm", "bl imm", "br reg64", "ret reg64", "nop")
    ]
    assert flows == [Flow.BRANCH, Flow.CALL, Flow.INDIRECT_BRANCH, Flow.RETURN, None]
    assert [target.forms_of_llvm_opcode(opcode)[0].unrunnable for opcode in ("ADDXrr", "ERET", "MRS")] == [
        "pseudo-instruction",
        "privileged",
        "privileged",
    ]


@pytest.mark.parametrize(
    ("word", "name", "text"),
    [
        (0x8B020020, "add reg64, reg64, reg64", "add x0, x1, x2"),
        (0x8B020C20, "add reg64, reg64, reg64, lsl imm", "add x0, x1, x2, lsl #3"),
        (0xEB01001F, "cmp reg64, reg64", "cmp x0, x1"),
        (0x9B027C20, "mul reg64, reg64, reg64", "mul x0, x1, x2"),
        (0xAA0103E0, "mov reg64, reg64", "mov x0, x1"),
        (0xD37DF020, "lsl reg64, reg64, imm", "lsl x0, x1, #3"),
        (0xD3442C20, "ubfx reg64, reg64, imm, imm", "ubfx x0, x1, #4, #8"),
        (0x1A9F17E0, "cset reg32, cond", "cset w0, eq"),
        (0xA9BF7BFD, "stp reg64, reg64, [reg64, imm]!", "stp x29, x30, [sp, #-16]!"),
        (0x4EA11C20, "mov v.16b, v.16b", "mov v0.16b, v1.16b"),
        (0xD503201F, "nop", "nop"),
        (0xD503233F, "paciasp", "paciasp"),
        (0x0420BC20, "movprfx z, z", "movprfx z0, z1"),
    ],
)
def test_decoding_gives_the_form_that_a_disassembler_prints(word, name, text):
    instruction, _ = target.decode(word.to_bytes(4, "little") + b"more")
    assert (instruction.form.name, target.spell(instruction)) == (name, text)


@pytest.mark.parametrize("code", [b"", b"\x20\x00\x02", b"\xff\xff\xff\xff"])
def test_bytes_that_are_no_instruction_decode_to_none(code):
    assert target.decode(code) is None


def test_an_alias_and_its_opcode_have_one_encoding():
    x0, x1, xzr = (registers[name] for name in ("x0", "x1", "xzr"))
    subtraction = instance(target.form("subs reg64, reg64, reg64"), op1=xzr, op2=x0, op3=x1)
    assert target.is_encoding_of(bytes.fromhex("1f0001eb"), subtraction)
    assert not target.is_encoding_of(bytes.fromhex("1f0002eb"), subtraction)
    assert not target.is_encoding_of(bytes.fromhex("1f0001eb") * 2, subtraction)


def test_illegal_values_and_pseudo_instructions_have_no_encoding():
    load_word = target.form("ldr reg64, [reg64, imm]")
    assert target.encode(instance(load_word, op2_disp=4)) is None
    assert target.encode(instance(load_word, op1=registers["sp"])) is None
    assert target.encode(instance(target.forms_of_llvm_opcode("ADDXrr")[0])) is None
