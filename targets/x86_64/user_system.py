"""Linux on x86-64: its system calls, and the routines of a sandbox."""

from collections.abc import Mapping

from opbench.targets.idioms import Address
from opbench.targets.user_code import GuardSlots, Routines, SystemRules
from opbench.targets.x86_64.build import Absolute, make
from opbench.targets.x86_64.registers import REGISTERS
from opbench.targets.x86_64.sampling import encoded

_CALLS = {
    "read": 0, "write": 1, "close": 3, "mmap": 9, "mprotect": 10, "rt_sigaction": 13, "setitimer": 38,
    "clone": 56, "getppid": 110, "sigaltstack": 131, "prctl": 157, "arch_prctl": 158, "exit_group": 231,
    "prlimit64": 302, "seccomp": 317,
}  # fmt: skip
_REP_MOVSB = bytes.fromhex("f3a4")
_SET_BASE = {"gs": 0x1001, "fs": 0x1002}
_RAX, _RCX, _RDX, _RSI, _RDI, _RSP, _EAX, _EDI = map(
    REGISTERS.__getitem__, ("rax", "rcx", "rdx", "rsi", "rdi", "rsp", "eax", "edi")
)
# One more than must be saved, which aligns the stack for the call.
_SAVED = [REGISTERS[name] for name in ("rbx", "rbp", "r12", "r13", "r14", "r15", "rcx")]
_NUMBER_AND_ARGUMENTS = [REGISTERS[name] for name in ("rax", "rdi", "rsi", "rdx", "r10", "r8", "r9")]


def _exit() -> bytes:
    return encoded(make("mov reg32, imm32", _EAX, _CALLS["exit_group"]), make("syscall"))


def _return_zero() -> bytes:
    return encoded(make("mov reg32, imm32", _EAX, 0), make("ret"))


def _guard(slots: GuardSlots) -> tuple[bytes, int]:
    stack = Absolute(slots.stack)
    enter = encoded(
        *(make("push reg64", register) for register in _SAVED),
        make("mov mem64, reg64", stack, _RSP),
        make("call reg64", _RSI),
    )
    leave = encoded(
        make("mov mem64, imm32", stack, 0),
        *(make("pop reg64", register) for register in reversed(_SAVED)),
        make("ret"),
    )
    # The kernel gives a handler fresh floating-point state, but leaves the alignment check flag on.
    handler = encoded(
        make("mov reg64, mem64", _RSP, stack),
        make("test reg64, reg64", _RSP, _RSP),
        make("jne rel8", len(_exit())),
    )
    resume = encoded(
        make("push imm8", 0),
        make("popfq"),
        make("mov mem64, reg64", Absolute(slots.info), _RSI),
        make("mov mem64, reg64", Absolute(slots.context), _RDX),
        make("mov reg64, imm32", _RAX, -1),
    )
    return enter + leave + handler + _exit() + resume + leave, len(enter + leave)


def _call_from_words() -> bytes:
    loads = (make("mov reg64, mem64", x, Address(_RCX, 8 * at)) for at, x in enumerate(_NUMBER_AND_ARGUMENTS))
    return encoded(make("mov reg64, reg64", _RCX, _RDI), *loads, make("syscall"))


def _system_call(slots: GuardSlots) -> bytes:
    failing = encoded(
        make("mov mem64, reg64", Absolute(slots.result), _RAX),
        make("mov reg64, imm32", _RAX, -1),
        make("ret"),
    )
    checking = encoded(
        make("pop reg64", _RSI), make("cmp reg64, reg64", _RAX, _RSI), make("je rel8", len(failing))
    )
    return encoded(make("push reg64", _RSI)) + _call_from_words() + checking + failing + _return_zero()


def _spawn() -> bytes:
    is_zero, leave = make("test reg64, reg64", _RAX, _RAX), make("ret")
    turn = encoded(
        *(make("mov reg64, mem64", x, Address(_RSP, 8 * at)) for at, x in enumerate((_RDI, _RSI, _RDX), 1)),
        make("call mem64", Address(_RSP, 0)),
        is_zero,
    )
    again = make("je rel8", -len(turn + encoded(make("je rel8", 0))))
    parent = encoded(is_zero, make("je rel8", len(encoded(leave))), leave)
    return _call_from_words() + parent + turn + encoded(again, make("mov reg32, imm32", _EDI, 0)) + _exit()


class X86System(SystemRules):
    audit_arch = 0xC000_003E
    calls = _CALLS
    pc_offset = 168  # uc_mcontext.gregs[REG_RIP]

    def segment_calls(
        self, bases: Mapping[str, int], thread_pointer: int
    ) -> tuple[tuple[str, int, int], ...]:
        # Not wrfsbase, which older CPUs and kernels lack.
        return tuple(
            ("arch_prctl", _SET_BASE[x], base) for x, base in {"fs": thread_pointer, **bases}.items()
        )

    def routines(self, slots: GuardSlots, thread_pointer: int) -> Routines:
        copy = encoded(make("mov reg64, reg64", _RCX, _RDX)) + _REP_MOVSB + _return_zero()
        return Routines(*_guard(slots), copy, _system_call(slots), _spawn())
