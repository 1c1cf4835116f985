import pytest

from opbench.snippets.blocks.body import evident_stride
from opbench.targets.errors import InputError, OpbenchError
from support.user_code import block_of
from support.x86 import X86


def names(registers):
    return {register.name for register in registers if register.file != "flags"}


@pytest.mark.parametrize(
    ("code", "live_in", "live_out"),
    [
        pytest.param("480fafc3", {"rax", "rbx"}, {"rax"}, id="imul rax, rbx"),
        pytest.param("4889d8 4801c1", {"rbx", "rcx"}, {"rax", "rcx"}, id="mov rax, rbx; add rcx, rax"),
        pytest.param("31c0", set(), {"eax"}, id="xor eax, eax"),
        pytest.param("48f7e3", {"rax", "rbx"}, {"rax", "rdx"}, id="mul rbx"),
        pytest.param("48890cf7", {"rdi", "rsi", "rcx"}, set(), id="mov [rdi+rsi*8], rcx"),
        pytest.param("50", {"rax", "rsp"}, {"rsp"}, id="push rax"),
    ],
)
def test_live_registers(code, live_in, live_out):
    block = block_of(code)
    assert (names(block.live_in), names(block.live_out)) == (live_in, live_out)


@pytest.mark.parametrize(
    ("code", "chains"),
    [
        pytest.param("480fafc3 4801c8", [(("rax",), [0, 1])], id="imul rax, rbx; add rax, rcx"),
        pytest.param("31c0 480fafc3", [], id="xor eax, eax; imul rax, rbx"),
        pytest.param("488b00", [(("rax",), [0])], id="mov rax, [rax]"),
        pytest.param("480107", [(("[rdi]",), [0])], id="add [rdi], rax"),
        pytest.param("480107 4883c708", [(("rdi",), [1])], id="add [rdi], rax; add rdi, 8"),
        pytest.param("c5fdfec1 c5f877", [(("ymm0",), [0])], id="vpaddd ymm0, ymm0, ymm1; vzeroupper"),
        pytest.param(
            "488b07 48894708 4883c708",
            [(("[rdi]",), [0, 1]), (("rdi",), [2])],
            id="mov rax, [rdi]; mov [rdi+8], rax; add rdi, 8",
        ),
        pytest.param(
            "488b07 48894710 4883c708",
            [(("rdi",), [2]), (("[rdi]", "[rdi]"), [0, 1])],
            id="mov rax, [rdi]; mov [rdi+16], rax; add rdi, 8",
        ),
        pytest.param(
            "488d7704 8b06 894704",
            [(("[rsi]",), [1, 2])],
            id="lea rsi, [rdi+4]; mov eax, [rsi]; mov [rdi+4], eax",
        ),
    ],
)
def test_loop_carried_chains(code, chains):
    assert [(x.through, [link.step for link in x.links]) for x in block_of(code).chains] == chains


@pytest.mark.parametrize(
    ("code", "runs", "note"),
    [
        ("ffc9 75fc", "ffc9 7500", "the loop's closing branch `jne` at offset 0x2 was made to fall through"),
        ("85c9 7440", "85c9 7400", "the exit branch `je` at offset 0x2"),
        ("85c9 7e04 ffc9 75fc", "85c9 7e00 ffc9 7500", "the branch past the loop `jle` at offset 0x2"),
        ("ffc9 7402 ebfa", "ffc9 7400 6690", "the loop's closing branch `jmp` at offset 0x4"),
        ("eb02 ffc9 85c9 75fa", "6690 ffc9 85c9 7500", "the loop's entry `jmp` at offset 0x0"),
        ("31c0 ffc9 75fc", "31c0 ffc9 7500", "every pass also runs the code around the loop"),
        ("ffc9 c3 cc", "ffc9", "`ret` at offset 0x2 is left out, and so is all that follows it"),
    ],
)
def test_a_change_to_the_code_is_told(code, runs, note):
    block = block_of(code)
    assert block.code == bytes.fromhex(runs)
    assert note in "\n".join(block.notes)


@pytest.mark.parametrize("code", ["ebfe", "85c97402ffc9"])
def test_an_endless_loop_and_a_branch_within_the_code_are_kept(code):
    assert (block_of(code).code.hex(), block_of(code).notes) == (code, ())


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("90 480faf", "offset 1: the bytes 48 0f af are an instruction that is cut short"),
        ("9090 06 90", "offset 2: the bytes 06 90 do not decode"),
        ("90 06", "offset 1: the bytes 06 do not decode"),
        ("c3", "there are no instructions before `ret`"),
        pytest.param("90" * 65537, "65,537 bytes of code are past the limit of 64 KiB", id="too long"),
    ],
)
def test_bytes_that_are_no_code_are_refused(code, message):
    with pytest.raises(InputError, match=message):
        block_of(code)


@pytest.mark.parametrize(
    ("code", "register", "stride"),
    [
        pytest.param("55 53 4883ec18", "rsp", -40, id="push rbp; push rbx; sub rsp, 24"),
        pytest.param("4883c7f0 75fa", "rdi", -16, id="add rdi, -16; jne back"),
        pytest.param("5c", "rsp", None, id="pop rsp"),
        pytest.param("5f", "rdi", None, id="pop rdi"),
        pytest.param("4801f7", "rdi", None, id="add rdi, rsi"),
        pytest.param("7404 4883c708", "rdi", None, id="je over; add rdi, 8"),
    ],
)
def test_a_stride_is_evident_only_from_constants(code, register, stride):
    assert evident_stride(block_of(code), X86.registers[register]) == stride


@pytest.mark.parametrize(
    ("code", "size"),
    [
        pytest.param("8b0487 48ffc0", None, id="mov eax, [rdi+rax*4]; inc rax"),
        pytest.param("8b0c87 48ffc0", 4, id="mov ecx, [rdi+rax*4]; inc rax"),
        pytest.param(
            "8a07 8906 48ffcf 488d76fc", 4, id="mov al, [rdi]; mov [rsi], eax; dec rdi; lea rsi, [rsi-4]"
        ),
        pytest.param(
            "486345fc 8b04c7 8345fc02", 16, id="movsxd rax, [rbp-4]; mov eax, [rdi+rax*8]; add [rbp-4], 2"
        ),
        pytest.param("8b07 4801f7", None, id="mov eax, [rdi]; add rdi, rsi"),
        pytest.param("50 48ffc0", None, id="push rax; inc rax"),
    ],
)
def test_the_bytes_that_a_pass_advances(code, size):
    assert block_of(code).bytes_per_pass == size


def test_bare_bytes_lie_where_their_data_is_aligned():
    (movaps,) = block_of("0f2805 33120000").steps
    assert movaps.data % 16 == 0


def test_a_call_to_other_code_is_refused():
    with pytest.raises(OpbenchError, match="offset 0x1 calls code, which is not part of the snippet"):
        block_of("90 e800100000")
