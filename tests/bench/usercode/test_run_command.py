import json
import re

import pytest

pytest.importorskip("support.x86")

LOOP = ".L3:\n\timulq\t%rbx, %rax\n\tdecq\t%rcx\n\tjne\t.L3\n"


@pytest.fixture
def command(opbench):
    return lambda *args, **options: opbench("run", "--precision", "quick", *args, **options)


def snippets(done):
    return json.loads(done.stdout)["snippets"]


def test_a_pasted_loop_is_timed_and_explained(command):
    done = command(input=LOOP)
    assert done.returncode == 0
    for part in ("cycles a pass", "instructions a cycle", "jne 0", "rax: imul (0)"):
        assert part in done.stdout


def test_snippets_are_compared_side_by_side(command):
    lines = command("--hex", "480fafc3" * 8, "--asm", "nop").stdout.splitlines()
    rows = [line for line in lines if "×" in line or "fastest" in line]
    assert [(row[:3], "fastest" in row) for row in rows] == [("480", False), ("nop", True)]


def test_loops_are_the_default_and_are_ranked_by_the_byte(command):
    def function(name, size):
        loop = f"1: imul rax, [rdi]; add rdi, {size}; cmp rdi, rsi; jb 1b"
        return f".type {name}, @function; {name}: test rsi, rsi; jnz 1f; ret; {loop}; ret\n"

    text = function("narrow", 1) + function("wide", 64)
    rows = re.findall(r"(\w+\+0x6) +[\d.]+ +[\d.]+ +(\d+) +[\d.]+ +(fastest)?", command(input=text).stdout)
    assert rows == [("wide+0x6", "64", "fastest"), ("narrow+0x6", "1", "")]
    whole = snippets(command("--whole", "--json", input=text))
    assert [(x["name"], x["bytes_per_pass"]) for x in whole] == [
        ("standard input:narrow", None),
        ("standard input:wide", None),
    ]


def test_json_gives_live_registers_with_their_dwarf_numbers(command):
    (result,) = snippets(command("--asm", "movzx ecx, ah", "--json"))
    assert (result["status"], result["disassembly"]) == ("measured", "movzx ecx, ah")
    assert result["live_in"] == [{"register": "ah", "dwarf": 0, "size": 8, "offset": 8}]
    assert result["live_out"] == [{"register": "ecx", "dwarf": 2, "size": 32, "offset": 0}]


def test_files_as_people_save_them_read_like_a_clean_one(command, tmp_path):
    saved = [
        LOOP.encode(),
        LOOP.replace("\n", "\r\n").encode("utf-8-sig"),
        LOOP.replace("\n", "\r\n").encode("utf-16"),
        LOOP.upper().replace("\n", "\n\n").replace("\t", "  ").rstrip().encode(),
        (LOOP + "\t.section\t.debug_loclists\n\t.byte\t0  # \0\n").encode(),
    ]
    for number, content in enumerate(saved):
        (tmp_path / f"{number}.s").write_bytes(content)
    (tmp_path / "b.csv").write_bytes("Block,Count\r\n\r\n480FAFC348FFC975F7,3".encode("utf-16"))
    found = snippets(command(*tmp_path.glob("*.s"), "--blocks", tmp_path / "b.csv", "--json"))
    assert [x["disassembly"].splitlines()[:2] for x in found] == [["imul rax, rbx", "dec rcx"]] * 6


def test_a_bad_block_costs_only_itself(command):
    done = command("--blocks", "-", "--json", input="4801d8\n0f0b\n48zz\n480f\n90\n")
    assert [x["status"] for x in snippets(done)] == ["measured", "failed", "failed", "failed", "measured"]
    assert (done.returncode, "3 of 5 snippets could not be measured" in done.stderr) == (0, True)


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (["--asm", "add al, 300"], 2, "--asm:1: the immediate does not fit in 8 bits: add al, 300"),
        (["--hex", "90480f"], 2, "offset 1: the bytes 48 0f are an instruction that is cut short"),
        (["missing.s"], 2, "missing.s: No such file or directory"),
        (["--asm", "nop", "--timeout", "0"], 2, "expected seconds above 0"),
        (["--asm", "nop", "--syntax", "arm"], 2, "intel or att, not 'arm'"),
        (["--asm", "ud2"], 1, "SIGILL"),
    ],
)
def test_a_failure_has_a_message_and_a_status(command, args, status, message):
    done = command(*args)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr


def test_a_file_past_the_limit_is_refused(command, tmp_path):
    (tmp_path / "big.s").write_text("nop\n" * (5 << 20))
    done = command(tmp_path / "big.s")
    assert (done.returncode, "larger than the limit of 16 MiB" in done.stderr) == (2, True)


def test_what_generate_prints_runs_unchanged(opbench, command):
    forms = ("imul reg64, reg64", "add mem64, reg64", "div reg32", "push reg64", "mulps xmm, xmm")
    text = opbench("generate", *forms).stdout
    found = snippets(command("--json", input=text))
    assert len(found) == text.count("OPBENCH-SNIPPET") > 20
    assert [(x["name"], x["reason"], x["changes"]) for x in found if x["reason"] or x["changes"]] == []
    chain = next(x for x in found if x["name"] == "imul reg64, reg64: latency op2 -> op1")
    assert chain["cycles_per_instance"] == pytest.approx(chain["cycles"] / chain["instances"], abs=0.001)
    assert 1.5 < chain["cycles_per_instance"] < 20
