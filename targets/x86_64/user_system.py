"""Linux on x86-64: its system calls, and the code that survives a snippet's fault."""

from opbench.targets.model import Instruction
from opbench.targets.user_code import GuardSlots, SystemRules
from opbench.targets.x86_64.build import Absolute, make
from opbench.targets.x86_64.encoding import encode
from opbench.targets.x86_64.registers import REGISTERS

_CALLS = {
    "read": 0, "write": 1, "mmap": 9, "munmap": 11, "brk": 12, "mremap": 25, "arch_prctl": 158,
    "clock_gettime": 228, "exit_group": 231, "seccomp": 317,
}  # fmt: skip
_SET_GS, _SET_FS, _GET_FS = 0x1001, 0x1002, 0x1003
_GUARD_CALLS = {"arch_prctl": (_SET_FS, _GET_FS)}
_RAX, _RBX, _RDX, _RSI, _RDI, _RBP, _RSP, _EAX, _EDI = map(
    REGISTERS.__getitem__, ("rax", "rbx", "rdx", "rsi", "rdi", "rbp", "rsp", "eax", "edi")
)
# One more than must be saved, which aligns the stack for the call.
_SAVED = [REGISTERS[name] for name in ("rbx", "rbp", "r12", "r13", "r14", "r15", "rcx")]


def _bytes(*code: Instruction) -> bytes:
    return b"".join(map(encode, code))


def _system_call(name: str) -> list[Instruction]:
    return [make("mov reg32, imm32", _EAX, _CALLS[name]), make("syscall")]


def _arch_prctl(option: int, argument: Instruction) -> list[Instruction]:
    # Not wrfsbase, which older CPUs and kernels lack.
    return [make("mov reg32, imm32", _EDI, option), argument, *_system_call("arch_prctl")]


class X86System(SystemRules):
    audit_arch = 0xC000_003E
    calls = _CALLS
    guard_calls = _GUARD_CALLS
    pc_offset = 168  # uc_mcontext.gregs[REG_RIP]
    thread_segment = "fs"

    def segment_call(self, segment: str, base: int) -> tuple[int, ...]:
        return _CALLS["arch_prctl"], _SET_GS, base

    def guard(self, slots: GuardSlots, thread_pointer: int) -> tuple[bytes, int]:
        stack = Absolute(slots.stack)
        enter = _bytes(
            *(make("push reg64", register) for register in _SAVED),
            make("mov reg64, reg64", _RBX, _RDI),
            make("mov reg64, reg64", _RBP, _RSI),
            *_arch_prctl(_GET_FS, make("mov reg64, imm64", _RSI, slots.thread)),
            make("mov mem64, reg64", stack, _RSP),
            make("mov reg64, imm64", _RSI, thread_pointer),
            *_arch_prctl(_SET_FS, make("add reg64, mem64", _RSI, Absolute(slots.shift))),
            make("mov reg64, reg64", _RDI, _RBX),
            make("call reg64", _RBP),
            make("mov reg64, reg64", _RBX, _RAX),
        )
        leave = _bytes(
            *_arch_prctl(_SET_FS, make("mov reg64, mem64", _RSI, Absolute(slots.thread))),
            make("mov mem64, imm32", stack, 0),
            make("mov reg64, reg64", _RAX, _RBX),
            *(make("pop reg64", register) for register in reversed(_SAVED)),
            make("ret"),
        )
        give_up = _bytes(*_system_call("exit_group"))
        # The kernel gives a handler fresh floating-point state, but leaves the alignment check flag on.
        handler = _bytes(
            make("mov reg64, mem64", _RSP, stack),
            make("test reg64, reg64", _RSP, _RSP),
            make("jne rel8", len(give_up)),
        )
        resume = _bytes(
            make("push imm8", 0),
            make("popfq"),
            make("mov mem64, reg64", Absolute(slots.info), _RSI),
            make("mov mem64, reg64", Absolute(slots.context), _RDX),
            make("mov reg64, imm32", _RBX, -1),
        )
        return enter + leave + handler + give_up + resume + leave, len(enter + leave)
