"""Whatever is aimed at here is a file, a socket or a process that the test itself made."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

pytest.importorskip("support.x86")

# Runs in a process of its own, under the filter but outside any snippet, where calls fail and do not trap.
UNDER_THE_FILTER = """
import ctypes, os, socket, struct, sys
from opbench.bench.usercode import seccomp
from opbench.targets import registry
from opbench.targets.user_code import user_code

system = user_code(registry.host()).system
allowed = seccomp.allowed_calls(system.calls, 0, 1)
code = ctypes.create_string_buffer(seccomp.program(system.audit_arch, range(0), allowed))
prctl, long = ctypes.CDLL(None).prctl, ctypes.c_long
assert prctl(38, long(1), long(0), long(0), long(0)) == 0
assert prctl(22, long(2), struct.pack("HP", len(code) // 8, ctypes.addressof(code))) == 0
for name, attempt in {
    "create": lambda: os.open(sys.argv[1], os.O_CREAT),
    "socket": socket.socketpair,
    "fork": lambda: os.fork() or os._exit(0),
    "signal": lambda: os.kill(int(sys.argv[2]), 0),
    "write": lambda: os.write(2, b"x"),
}.items():
    try:
        attempt()
    except PermissionError:
        os.write(1, f"{name} ".encode())
os._exit(0)
"""
# A filter under which seccomp(2) itself fails, as in some containers.
WITHOUT_SECCOMP = """
import ctypes, os, struct, sys
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, 317), (6, 0, 0, 0x50026), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
prctl, long = ctypes.CDLL(None).prctl, ctypes.c_long
assert prctl(38, long(1), long(0), long(0), long(0)) == 0
assert prctl(22, long(2), struct.pack("HP", len(rules), ctypes.addressof(code))) == 0
os.execv(sys.executable, [sys.executable, "-m", "opbench.bench", "run", "--hex", "90", *sys.argv[1:]])
"""
# One that refuses only its flags, as gVisor does.
WITHOUT_FLAGS = WITHOUT_SECCOMP.replace(
    "(0x15, 0, 1, 317), (6, 0, 0, 0x50026)",
    "(0x15, 0, 3, 317), (0x20, 0, 0, 24), (0x15, 1, 0, 0), (6, 0, 0, 0x50016)",
)


def python(script, *args):
    return subprocess.run([sys.executable, "-c", script, *map(str, args)], capture_output=True, text=True)


def with_text(text):
    return f'.data\ntext: .asciz "{text}"\n.text\nlea rdi, [rip+text]\n'


def is_healthy(run):
    result = run("imul rax, rbx")
    return result.reason is None and 1 < result.cycles < 30


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("nop; ud2", r"SIGILL at address 0x\w+ in `ud2` at offset 0x1: an illegal instruction"),
        ("mov [0], rax", r"SIGSEGV at address 0x0 in `mov qword ptr \[0\], rax` at offset 0x0"),
        ("xor esp, esp; push rax", r"SIGSEGV at address 0xfffffffffffffff8 in `push rax`"),
        ("xor ecx, ecx; div rcx", r"SIGFPE at address 0x\w+ in `div rcx`"),
        ("hlt", r"SIGSEGV .* in `hlt` .*privileged"),
        ("int3", r"SIGTRAP .* in `int3`"),
        ("mov eax, 16; jmp rax", r"SIGSEGV at address 0x10: `jmp rax` at offset 0x5 jumped out"),
        ("std; xor esp, esp; ud2", r"SIGILL .* in `ud2`"),
        (
            "mov edi, 0x10000000; mov ecx, 0x10000000; rep stosb",
            r"SIGSEGV .*more pages than the limit of 1024",
        ),
    ],
)
def test_a_fault_is_named_and_the_next_snippet_runs(run, text, reason):
    assert re.match(reason, run(text).reason)
    assert is_healthy(run)


def test_a_snippet_may_zero_the_stack_pointer(run):
    assert run("xor esp, esp").reason is None
    assert is_healthy(run)


@pytest.mark.parametrize(
    ("change", "check"),
    [
        ("std", "pushfq; pop rax; test eax, 0x400"),
        ("mov dword ptr [rdi], 0x7f80; ldmxcsr [rdi]", "stmxcsr [rdi]; test dword ptr [rdi], 0x6000"),
        ("mov word ptr [rdi], 0xf7f; fldcw [rdi]", "fnstcw [rdi]; test word ptr [rdi], 0xc00"),
        ("mov qword ptr [0x500000], -1", "cmp qword ptr [0x500000], -1; sete al; test al, al"),
    ],
)
def test_a_change_of_state_does_not_reach_the_next_snippet(run, change, check):
    check += "; jz 1f; ud2; 1: nop"
    assert "SIGILL" in run(f"{change}; {check}").reason
    assert run(change).reason is None
    assert run(check).reason is None


def test_a_jump_to_itself_is_stopped_at_the_timeout(opbench):
    started = time.monotonic()
    done = opbench("run", "--asm", "jmp .", "--asm", "nop", "--timeout", "1", "--precision", "quick")
    assert (done.returncode, time.monotonic() - started < 30) == (1, True)
    assert "jmp .: timed out: stopped after 1 s (--timeout) in `jmp 0`" in done.stderr
    assert "cycles a pass" in done.stdout


def test_a_system_call_creates_no_file(run, tmp_path):
    result = run(with_text(tmp_path / "made") + "mov esi, 0x1a4; mov eax, 85; syscall")
    assert re.fullmatch(r"SIGSYS in `syscall` .*allows no system call, and this is number 85", result.reason)
    assert not (tmp_path / "made").exists()
    assert is_healthy(run)


def test_a_system_call_signals_no_process(run):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        assert "SIGSYS" in run(f"mov edi, {bystander.pid}; mov esi, 9; mov eax, 62; syscall").reason
        bystander.communicate(b"\n")
    assert bystander.returncode == 0


def test_the_filter_refuses_calls_from_any_code(tmp_path):
    done = python(UNDER_THE_FILTER, tmp_path / "made", os.getpid())
    assert (done.stdout.split(), done.stderr) == (["create", "socket", "fork", "signal", "write"], "")
    assert not (tmp_path / "made").exists()


def test_without_the_filter_it_runs_only_if_told_to():
    refused, allowed = python(WITHOUT_SECCOMP), python(WITHOUT_SECCOMP, "--allow-unsandboxed", "--json")
    assert (refused.returncode, refused.stdout, allowed.returncode) == (1, "", 0)
    assert "cannot be installed here (Function not implemented)" in refused.stderr
    assert "running without the seccomp filter" in allowed.stderr
    assert '"sandboxed": false' in allowed.stdout


def test_a_kernel_that_refuses_only_the_filters_flag_still_gets_the_filter():
    found = json.loads(python(WITHOUT_FLAGS, "--asm", "syscall", "--json").stdout)
    assert (found["sandboxed"], "store_bypass" in found["host"]) == (True, True)
    assert [(x["reason"] or "")[:6] for x in found["snippets"]] == ["", "SIGSYS"]


def children(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


def spinning_sandbox(parent):
    """The grandchild that has a snippet's memory."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(FileNotFoundError, ProcessLookupError):
            for pid in (pid for child in children(parent) for pid in children(child)):
                folder = Path(f"/proc/{pid}")
                # By the time that it has used a tenth of a second, it is past its set-up.
                ticks = int((folder / "stat").read_text().rpartition(")")[2].split()[11])
                if ticks > os.sysconf("SC_CLK_TCK") / 10:
                    return folder
        time.sleep(0.02)
    return pytest.fail("no sandbox appeared")


def test_the_sandbox_holds_none_of_the_parents_files_or_libraries(tmp_path):
    with open(tmp_path / "held", "w") as held:
        command = [sys.executable, "-m", "opbench.bench", "run", "--asm", "jmp .", "--timeout", "60"]
        with subprocess.Popen(command, pass_fds=[held.fileno()], stdout=held, stderr=held) as parent:
            try:
                sandbox = spinning_sandbox(parent.pid)
                files = [os.readlink(path) for path in (sandbox / "fd").iterdir()]
                maps = (sandbox / "maps").read_text()
            except PermissionError:
                pytest.skip("only root can look into a process that is not dumpable")
            finally:
                parent.kill()
    assert sorted(name.split(":")[0] for name in files) == ["pipe", "pipe"]
    assert not re.search(r"python|libc|\[stack]", maps)
