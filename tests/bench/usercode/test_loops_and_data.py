"""Loops run as loops, on data like real data. Nothing here rests on a time."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest

from opbench.bench.sweep.options import Options
from opbench.bench.usercode.batch import Batch
from opbench.bench.usercode.conditions import conditions_of
from opbench.bench.usercode.staging import Staging
from opbench.snippets.blocks.loops import loops_of
from opbench.snippets.sources.reader import Reader
from support.commands import called
from support.x86 import X86

KEEP_BIG = """
1: mov eax, [rdi+rcx*4]; cmp eax, r8d; {} 2f; mov [rsi], eax; add rsi, 4
2: inc rcx; cmp rcx, rdx; jne 1b
"""
TALLY = "1: movzx eax, byte ptr [rdi]; inc word ptr [rsi+rax*2]; inc rdi; cmp rdi, rdx; jb 1b"
TOSS = "imul rax, rax, 0x2545f491; add rax, 12345; bt rax, 45; jnc 1f; nop; 1:"
ADD_UP = "1: add rax, [rdi]; add rdi, 8; dec rcx; jnz 1b"


class Timed:
    """A snippet's result, and the attempt that gave its figure."""

    def __init__(self, result, staging, attempt, states):
        self.result, self.staging, self.attempt, self.states = result, staging, attempt, states
        self.notes = "\n".join(result.changes)

    def after_each_run(self, name):
        return [self.staging.number_in(X86.registers[name], state) for state in self.states]

    @property
    def share_taken(self):
        return float(re.search(r"was taken ([\d.]+)%", self.notes)[1])


@pytest.fixture(scope="module")
def reader():
    with closing(Reader(X86)) as made:
        yield made


@pytest.fixture
def timed(batch, reader, monkeypatch):
    """It also makes three runs of so many passes in one sandbox, just as the timed ones are made."""

    def of(text, passes=100, **chosen):
        seen, time = [], Staging.time

        def watched(staging, attempt):
            seen.append((staging, attempt, staging.trace(attempt, [passes] * 3)))
            return time(staging, attempt)

        (source,) = reader.assembly(text.replace("@", "# LLVM-EXEGESIS-"), "a.s", "a.s")
        sources = loops_of(X86, source)
        with monkeypatch.context() as patch:
            patch.setattr(Staging, "time", watched)
            if chosen:
                conditions = conditions_of(*map(chosen.get, ("data", "working_set", "unroll")))
                with Batch(Options(precision="quick"), 20, False, conditions) as own:
                    result = next(own.measure(sources))[1].result
            else:
                result = next(batch.measure(sources))[1].result
        assert result.reason is None
        return Timed(result, *seen[0])

    return of


def test_a_loop_is_one_copy_with_its_own_branch_where_it_lay_in_its_line(timed):
    loop = bytes.fromhex("488907 8b4702 48ffc9 75f5")
    found = timed(".nops 27; 1: mov [rdi], rax; mov eax, [rdi+2]; dec rcx; jnz 1b; ret")
    code = found.attempt.program.code
    assert (code.count(loop[:6]), code.index(loop) % 64) == (1, 27)
    assert found.result.changes == ()


def test_unroll_chooses_the_copies_of_a_loop_and_of_a_block(timed):
    for text in "1: bswap rax; dec rcx; jnz 1b", "bswap rax":
        assert timed(text, unroll=5).attempt.program.code.count(bytes.fromhex("480fc8")) == 5


@pytest.mark.parametrize(
    "closing",
    [
        "dec rcx; jnz 1b",
        "sub ecx, 1; jae 1b",
        "add rcx, 3; cmp rcx, rdx; jl 1b",
        "add rcx, 4; cmp rcx, 0x7000; jne 1b",
        "add rcx, 1; cmp ecx, [rsp+8]; jb 1b",
        "add rcx, r9; cmp rdx, rcx; je 2f; jmp 1b; 2: ret",
    ],
)
def test_a_loop_makes_its_passes_by_its_own_count(timed, closing):
    found = timed(f"@DEFREG RAX 0\n1: lea rax, [rax+1]; {closing}")
    assert set(found.after_each_run("rax")) in ({100}, {101})
    assert found.result.changes == ()


def test_a_loop_that_its_data_ends_gets_a_count_and_data_that_does_not_end_it(timed):
    found = timed("@DEFREG RAX 0\n1: inc rax; cmp byte ptr [rdi+rax], 0x2c; jne 1b", passes=3000)
    assert found.after_each_run("rax") == [3000] * 3
    assert found.result.changes == (
        "its own count could not be set, so a count and a branch were added at its top",
    )


def test_a_loop_in_several_pieces_keeps_all_of_them(timed):
    text = """
    jmp 2f
    1: add rbx, 1; add rdi, 1; cmp rdi, rsi; je 3f
    2: test byte ptr [rdi], 4; jz 1b; add rdi, 1; cmp rdi, rsi; jne 2b
    3: ret"""
    found = timed("@DEFREG RBX 0\n" + text, passes=1000)
    assert all(400 < count < 600 for count in found.after_each_run("rbx"))
    assert (len(found.result.instructions), found.result.ipc) == (9, None)


def test_a_search_that_ends_by_itself_is_not_called_stable(timed):
    text = """
    1: lea rax, [rcx+rsi]; shr rax, 1; cmp [rdi+rax*4], edx; jl 2f; mov rsi, rax; jmp 3f
    2: lea rcx, [rax+1]
    3: cmp rcx, rsi; jl 1b"""
    assert not timed(text).result.stable


def test_a_loop_with_a_table_of_jumps_is_not_called_stable(timed):
    text = """
    1: movzx eax, byte ptr [rdi]; jmp [rsi+rax*8]
    add rbx, 1; jmp 2f
    imul rbx, rbx
    2: inc rdi; dec rcx; jnz 1b; ret"""
    assert timed(text).result.note.startswith("only one of its ways round was timed")


def test_a_histogram_gets_random_bytes_and_then_zeros(timed):
    found = timed(TALLY)
    assert len({x & 255 for x in found.after_each_run("rax")} | {0}) > 1
    assert [x.data for x in found.result.by_data] == ["random", "zeros"]
    assert found.result.cycles == found.result.by_data[0].cycles
    assert found.result.memory == "random bytes; random 16-bit integers"


def test_a_loop_whose_time_cannot_depend_on_its_data_is_timed_once(timed):
    assert timed(ADD_UP).result.by_data == ()


@pytest.mark.parametrize("branch", ["jle", "jbe", "jne"])
def test_a_limit_is_set_so_that_a_filter_goes_both_ways(timed, branch):
    found = timed(KEEP_BIG.format(branch))
    assert 44 < found.share_taken < 56
    assert re.search(r"^r8 is -?\d+, ", found.notes, re.M)


def test_a_limit_that_the_user_sets_is_kept(timed):
    found = timed("@DEFREG R8 40000000\n" + KEEP_BIG.format("jbe"))
    assert 20 < found.share_taken < 30


def test_floats_are_compared_with_their_median_and_do_not_become_denormal(timed):
    text = """
    1: movsd xmm1, [rdi]; mulsd xmm2, xmm1; comisd xmm1, xmm0; ja 2f; nop
    2: add rdi, 8; dec rcx; jnz 1b"""
    found = timed(text)
    assert 44 < found.share_taken < 56
    assert (found.result.memory, "denormal" in str(found.result.note)) == (
        "64-bit floats, random ±0.5 to 2",
        False,
    )


def test_a_merge_gets_sorted_arrays(timed):
    text = """
    1: mov eax, [rdi]; cmp eax, [rsi]; jl 2f; add rsi, 4; jmp 3f
    2: add rdi, 4
    3: dec rcx; jnz 1b"""
    assert timed(text).result.memory == "random 32-bit integers, sorted"


def test_only_what_is_used_as_an_address_holds_a_pointer(timed):
    found = timed(
        "1: mov rbx, [rdi]; xor rax, [rdi+8]; add edx, [rbx]; add rdi, 16; dec rcx; jnz 1b", passes=1
    )
    (pointer, *_), (data, *_) = found.after_each_run("rbx"), found.after_each_run("rax")
    assert (pointer >> 47, bool(data >> 47)) == (0, True)


def test_an_index_stays_within_a_small_table(timed):
    found = timed("1: mov eax, [rdi]; add rbx, [rsi+rax*8]; add rdi, 4; dec rcx; jnz 1b")
    assert max(found.after_each_run("rax")) < 512
    assert len(found.attempt.stage.pages) < 10


def test_every_run_gets_other_data(timed):
    assert len(set(timed(KEEP_BIG.format("jle")).after_each_run("rax"))) == 3


@pytest.mark.parametrize("text", [TOSS, f"2: {TOSS} dec rcx; jnz 2b"])
def test_values_that_decide_a_branch_go_on_from_run_to_run(timed, text):
    found = timed(text)
    assert len(set(found.after_each_run("rax"))) == 3
    assert 44 < found.share_taken < 56


def test_a_chase_through_declared_memory_goes_on_from_run_to_run(timed):
    declared = "@MEM-DEF a 1048576 00\n@MEM-MAP a 0x20000000\n@DEFREG RSI 20000000\n@DEFREG RBX 0\n"
    found = timed(declared + "or rbx, [rsi+rbx]; imul ebx, ebx, 69069; add ebx, 0x40; and ebx, 0xfffc0")
    assert len(set(found.after_each_run("rbx"))) == 3
    assert (found.result.memory, found.result.by_data) == ("what its annotations declare", ())


def test_a_table_is_as_large_as_the_loop_makes_it(timed):
    text = """
    1: imul rax, rax, 0x2545f491; inc rax; mov rbx, rax; shr rbx, 43
    add edx, [rdi+rbx*4]; dec rcx; jnz 1b"""
    assert "spread over 8.0" in timed(text).result.memory


@pytest.mark.parametrize("access", ["prefetcht0 [rsi+0x2fff0]", "vmaskmovps [rsi+0x2fff0], ymm1, ymm0"])
@pytest.mark.parametrize("shape", ["{}", "1: {}; dec rcx; jnz 1b"])
def test_an_access_that_never_faults_has_its_pages(timed, access, shape):
    if "vmask" in access and " avx " not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this CPU lacks AVX")
    found = timed("@DEFREG RSI 20000000\n@DEFREG YMM1 0\n" + shape.format(access))
    pages = {address >> 12 for address, _ in found.attempt.stage.pages}
    assert pages == ({0x2002F, 0x20030} if "vmask" in access else {0x2002F})


def test_a_files_bytes_are_the_data(timed, tmp_path):
    (tmp_path / "text").write_bytes(b"abc\n" * 100)
    text = "1: cmp byte ptr [rdi], 10; jne 2f; nop; 2: inc rdi; dec rcx; jnz 1b"
    found = timed(text, data=tmp_path / "text")
    assert (found.share_taken, [x.data for x in found.result.by_data]) == (75, [str(tmp_path / "text")])


def test_zeros_can_be_chosen(timed):
    found = timed("@DEFREG RAX 0\n" + ADD_UP, data="zeros")
    assert (found.after_each_run("rax"), found.result.memory) == ([0] * 3, "zeros")


def test_runs_take_a_pointer_through_the_working_set_one_after_another(timed):
    found = timed(ADD_UP, passes=1000, working_set="2M")
    (region,) = found.attempt.stage.regions
    ends = found.after_each_run("rdi")
    assert 2 << 20 <= region.size < (2 << 20) + 0x3000
    assert all(0 < end - region.addresses[0] <= region.size for end in ends)
    assert 8000 in (ends[1] - ends[0], ends[2] - ends[1])


def test_working_sets_are_held_only_so_many_at_a_time(reader, monkeypatch):
    held, most, time = set(), [], Staging.time

    def watched(staging, attempt):
        held.add(staging)
        most.append(len(held))
        timing = time(staging, attempt)
        held.remove(staging)
        return timing

    monkeypatch.setattr(Staging, "time", watched)
    monkeypatch.setattr("opbench.bench.usercode.batch._MOST_HELD", 128 << 10)
    with Batch(Options(precision="quick"), 20, False, conditions_of(None, "64K", None)) as own:
        assert len(list(own.measure([*reader.assembly(ADD_UP, "a.s", "a.s")] * 5))) == 5
    assert max(most) == 2


def test_a_list_has_all_of_the_working_set_in_one_cycle(timed):
    found = timed("mov rax, [rax]", passes=1024, working_set="128K", unroll=1)
    first, second, third = found.after_each_run("rax")
    assert first == third != second


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--working-set=2G", "outside the limits of 4 KiB to 1 GiB"),
        ("--working-set=big", "a size such as 512K or 64M"),
        ("--unroll=0", "from 1 to 4,096"),
        ("--data=ones", "zeros, random or a file"),
    ],
)
def test_a_bad_choice_is_refused(capsys, option, message):
    assert message in called(capsys, "run", "--hex", "90", option).err


def test_compiled_variants_are_ranked_on_random_data(program, opbench, tmp_path):
    program("cc")
    (tmp_path / "a.c").write_text(
        "long odd(const long *a, long *b, long n) { long k = 0; "
        "for (long i = 0; i < n; i++) if (a[i] & 1) b[k++] = i; return k; }"
    )
    done = opbench("run", tmp_path / "a.c", "--cflags=-O1", "--precision=quick", "--json")
    (found,) = json.loads(done.stdout)["snippets"]
    assert [(x["data"], x["cycles"] > 0) for x in found["by_data"]] == [("random", True), ("zeros", True)]
