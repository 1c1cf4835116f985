import random
import re
import struct
import subprocess

import pytest

from opbench.targets.errors import InputError
from opbench.targets.spirv_module import read_module

SHADER = """#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 8) in;
layout(constant_id = 3) const int size = -4;
layout(binding = 0) buffer Data { double values[]; };
layout(binding = 1) uniform sampler2D picture;
void main() {
    const int twice = size * 2;
    for (int i = 0; i < twice; i++)
        switch (i) {
            case 1: values[i] = sqrt(values[i]) * 2.5lf; break;
            case 7: values[i] = textureLodOffset(picture, vec2(0.5), 1.0, ivec2(1)).x; break;
            default: values[0] += double(int64_t(i) + 0x123456789l);
        }
}
"""
HEADER = (0x07230203, 0x10000, 0, 9, 0)


def module(*instructions, order="<"):
    words = [
        *HEADER,
        *(word for opcode, *rest in instructions for word in (len(rest) + 1 << 16 | opcode, *rest)),
    ]
    return struct.pack(f"{order}{len(words)}I", *words)


@pytest.fixture(scope="module")
def shader(program, tmp_path_factory):
    path = tmp_path_factory.mktemp("spirv") / "a.spv"
    command = [program("glslangValidator"), "-V", "-g", "--stdin", "-S", "comp", "-o", path]
    subprocess.run(command, input=SHADER, text=True, check=True, capture_output=True)
    return path


def test_opcodes_offsets_and_ids_are_those_of_spirv_dis(program, shader):
    command = [program("spirv-dis"), "--raw-id", "--offsets", "--no-header", shader]
    text = re.sub(r'"(?:[^"\\]|\\.)*"', "", subprocess.run(command, capture_output=True, text=True).stdout)
    expected = [
        (
            int(line.split()[-1], 16),
            re.search(r"Op\w+", line)[0],
            sorted(map(int, re.findall(r"%(\d+)", line))),
        )
        for line in text.splitlines()
    ]
    instructions, problems = read_module(shader.read_bytes())
    found = [
        (x.offset, x.form, sorted(y.value for y in x.operands if y.kind[:2] == "Id")) for x in instructions
    ]
    assert (found, problems) == (expected, [])
    constants = [x.operands[-1].value for x in instructions if x.form in ("OpConstant", "OpSpecConstant")]
    assert {-4, 2.5, 0.5, 0x123456789} <= set(constants)


@pytest.mark.parametrize("order", "<>")
def test_a_switch_s_cases_are_as_wide_as_its_selector(order):
    instructions, problems = read_module(module((21, 1, 64, 0), (1, 1, 2), (251, 2, 3, 5, 1, 4), order=order))
    assert ([x.value for x in instructions[-1].operands], problems) == ([2, 3, 2**32 + 5, 4], [])


@pytest.mark.parametrize(
    ("data", "offset", "message"),
    [
        (module((0,), (128, 1, 2, 3)), 24, "OpIAdd has too few operands"),
        (module((0,), (128, 1, 2, 3, 4, 5)), 24, "OpIAdd has too many operands: 1 of its 6 words"),
        (module((5, 1, 0x41414141)), 20, "OpName has too few operands: its 3 words end before the end of"),
        (module((71, 1, 33)), 20, "OpDecorate has too few operands"),
        (module((17, 0x7FFFFFF0)), 20, "for a Capability, which is not in the grammar"),
        (module((65000, 1)), 20, "opcode 65000 is not in the grammar"),
        (module((0,)) + struct.pack("<I", 128), 24, "wrong word count: OpIAdd has 0"),
        (module((128, 1, 2, 3, 4))[:-4], 20, "wrong word count: OpIAdd has 5, and only 4 words are left"),
        (module((0,)) + b"\0", 24, "the file ends within a word"),
    ],
)
def test_a_problem_has_its_offset(data, offset, message):
    ((found, text),) = read_module(data)[1]
    assert (found, message in text) == (offset, True)


@pytest.mark.parametrize(
    ("data", "message"), [(b"OpCapability", "magic number"), (module()[:12], "within its header")]
)
def test_what_is_no_module_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        read_module(data)


def test_damaged_modules_are_read_as_far_as_they_go(shader):
    chance, data, troubled = random.Random(4), shader.read_bytes(), 0
    for _ in range(300):
        damaged = bytearray(data)
        for _ in range(8):
            damaged[chance.randrange(20, len(data), 2)] = chance.choice([0, 1, 21, 22, 43, 52, 251, 255])
        troubled += bool(read_module(bytes(damaged))[1])
    assert troubled > 100
