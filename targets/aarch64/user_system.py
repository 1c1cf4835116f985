"""Linux on AArch64: its system calls, and the code that survives a snippet's fault."""

from opbench.targets.aarch64.build import INSTRUCTION_BYTES, LINK, SP, XZR, X, encode, make, set_address
from opbench.targets.aarch64.state import CALLEE_SAVED_BYTES, move_callee_saved
from opbench.targets.aarch64.system import write_thread_pointer
from opbench.targets.model import Instruction
from opbench.targets.registers import Register
from opbench.targets.user_code import GuardSlots, SystemRules

_CALLS = {
    "read": 63, "write": 64, "exit_group": 94, "clock_gettime": 113, "brk": 214, "munmap": 215,
    "mremap": 216, "mmap": 222, "seccomp": 277,
}  # fmt: skip
_GUARD_CALLS: dict[str, tuple[int, ...]] = {}
_X0, _X1, _X2 = X.registers[:3]
_CALL_NUMBER, _ADDRESS, _VALUE = X.registers[8:11]
_FRAME_BYTES = (CALLEE_SAVED_BYTES + 8 + 15) // 16 * 16


def _slot(verb: str, register: Register, address: int) -> list[Instruction]:
    return [*set_address(_ADDRESS, address), make(f"{verb} reg64, [reg64, imm]", register, _ADDRESS, 0)]


class Aarch64System(SystemRules):
    audit_arch = 0xC000_00B7
    calls = _CALLS
    guard_calls = _GUARD_CALLS
    pc_offset = 440  # uc_mcontext.pc

    def guard(self, slots: GuardSlots, thread_pointer: int) -> tuple[bytes, int]:
        enter = encode(
            make("sub reg64, reg64, imm", SP, SP, _FRAME_BYTES),
            *move_callee_saved("str", SP, 0),
            make("mrs reg64, fpcr", _VALUE),
            make("str reg64, [reg64, imm]", _VALUE, SP, CALLEE_SAVED_BYTES),
            make("mrs reg64, tpidr_el0", _VALUE),
            *_slot("str", _VALUE, slots.thread),
            make("mov reg64, sp", _VALUE, SP),
            *_slot("str", _VALUE, slots.stack),
            *set_address(_VALUE, thread_pointer),
        )
        enter += write_thread_pointer(_VALUE) + encode(make("blr reg64", _X1))
        # The kernel gives a handler the snippet's own FPCR.
        leave = encode(*_slot("ldr", _VALUE, slots.thread)) + write_thread_pointer(_VALUE)
        leave += encode(
            *_slot("str", XZR, slots.stack),
            make("ldr reg64, [reg64, imm]", _VALUE, SP, CALLEE_SAVED_BYTES),
            make("msr fpcr, reg64", _VALUE),
            *move_callee_saved("ldr", SP, 0),
            make("add reg64, reg64, imm", SP, SP, _FRAME_BYTES),
            make("ret reg64", LINK),
        )
        give_up = [make("mov reg64, imm", _CALL_NUMBER, _CALLS["exit_group"]), make("svc imm", 0)]
        handler = encode(
            *_slot("ldr", _VALUE, slots.stack),
            make("cbnz reg64, imm", _VALUE, (1 + len(give_up)) * INSTRUCTION_BYTES),
            *give_up,
            make("mov sp, reg64", SP, _VALUE),
            *_slot("str", _X1, slots.info),
            *_slot("str", _X2, slots.context),
            make("mvn reg64, reg64", _X0, XZR),
        )
        return enter + leave + handler + leave, len(enter + leave)
