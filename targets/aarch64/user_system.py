"""Linux on AArch64: its system calls, and the routines of a sandbox."""

from opbench.targets.aarch64.build import INSTRUCTION_BYTES, LINK, SP, XZR, X, encode, make, set_address
from opbench.targets.aarch64.state import CALLEE_SAVED_BYTES, move_callee_saved
from opbench.targets.aarch64.system import write_thread_pointer
from opbench.targets.model import Instruction
from opbench.targets.registers import Register
from opbench.targets.user_code import GuardSlots, Routines, SystemRules

_CALLS = {
    "close": 57, "read": 63, "write": 64, "exit_group": 94, "setitimer": 103, "sigaltstack": 132,
    "rt_sigaction": 134, "prctl": 167, "getppid": 173, "clone": 220, "mmap": 222, "mprotect": 226,
    "prlimit64": 261, "seccomp": 277,
}  # fmt: skip
_X0, _X1, _X2 = X.registers[:3]
_CALL_NUMBER, _ADDRESS, _VALUE = X.registers[8:11]
_FRAME_BYTES = (CALLEE_SAVED_BYTES + 8 + 15) // 16 * 16


def _slot(verb: str, register: Register, address: int) -> list[Instruction]:
    return [*set_address(_ADDRESS, address), make(f"{verb} reg64, [reg64, imm]", register, _ADDRESS, 0)]


def _loads(base: Register, *registers: Register) -> list[Instruction]:
    return [make("ldr reg64, [reg64, imm]", x, base, 8 * at) for at, x in enumerate(registers)]


def _exit() -> list[Instruction]:
    return [make("mov reg64, imm", _CALL_NUMBER, _CALLS["exit_group"]), make("svc imm", 0)]


def _guard(slots: GuardSlots, thread_pointer: int) -> tuple[bytes, int]:
    enter = encode(
        make("sub reg64, reg64, imm", SP, SP, _FRAME_BYTES),
        *move_callee_saved("str", SP, 0),
        make("mrs reg64, fpcr", _VALUE),
        make("str reg64, [reg64, imm]", _VALUE, SP, CALLEE_SAVED_BYTES),
        make("mov reg64, sp", _VALUE, SP),
        *_slot("str", _VALUE, slots.stack),
        *set_address(_VALUE, thread_pointer),
    )
    enter += write_thread_pointer(_VALUE) + encode(make("blr reg64", _X1))
    # The kernel gives a handler the snippet's own FPCR.
    leave = encode(
        *_slot("str", XZR, slots.stack),
        make("ldr reg64, [reg64, imm]", _VALUE, SP, CALLEE_SAVED_BYTES),
        make("msr fpcr, reg64", _VALUE),
        *move_callee_saved("ldr", SP, 0),
        make("add reg64, reg64, imm", SP, SP, _FRAME_BYTES),
        make("ret reg64", LINK),
    )
    handler = encode(
        *_slot("ldr", _VALUE, slots.stack),
        make("cbnz reg64, imm", _VALUE, (1 + len(_exit())) * INSTRUCTION_BYTES),
        *_exit(),
        make("mov sp, reg64", SP, _VALUE),
        *_slot("str", _X1, slots.info),
        *_slot("str", _X2, slots.context),
        make("mvn reg64, reg64", _X0, XZR),
    )
    return enter + leave + handler + leave, len(enter + leave)


def _copy() -> bytes:
    loop = [
        make("ldr reg64, [reg64, imm]", _VALUE, _X1, 0),
        make("str reg64, [reg64, imm]", _VALUE, _X0, 0),
        *(make("add reg64, reg64, imm", pointer, pointer, 8) for pointer in (_X0, _X1)),
        make("sub reg64, reg64, imm", _X2, _X2, 8),
    ]
    again = make("cbnz reg64, imm", _X2, -len(loop) * INSTRUCTION_BYTES)
    return encode(*loop, again, make("mov reg64, imm", _X0, 0), make("ret reg64", LINK))


def _call_from_words() -> list[Instruction]:
    """The kernel keeps every register but x0."""
    loads = _loads(_ADDRESS, _CALL_NUMBER, *X.registers[:6])
    return [make("mov reg64, reg64", _ADDRESS, _X0), *loads, make("svc imm", 0)]


def _system_call(slots: GuardSlots) -> bytes:
    leave = make("ret reg64", LINK)
    failing = [*_slot("str", _X0, slots.result), make("mvn reg64, reg64", _X0, XZR), leave]
    return encode(
        make("mov reg64, reg64", _VALUE, _X1),
        *_call_from_words(),
        make("sub reg64, reg64, reg64", _VALUE, _X0, _VALUE),
        make("cbz reg64, imm", _VALUE, (1 + len(failing)) * INSTRUCTION_BYTES),
        *failing,
        make("mov reg64, imm", _X0, 0),
        leave,
    )


def _spawn() -> bytes:
    turn = [*_loads(SP, _VALUE, _X0, _X1, _X2), make("blr reg64", _VALUE)]
    return encode(
        *_call_from_words(),
        make("cbz reg64, imm", _X0, 2 * INSTRUCTION_BYTES),
        make("ret reg64", LINK),
        *turn,
        make("cbz reg64, imm", _X0, -len(turn) * INSTRUCTION_BYTES),
        make("mov reg64, imm", _X0, 0),
        *_exit(),
    )


class Aarch64System(SystemRules):
    audit_arch = 0xC000_00B7
    calls = _CALLS
    pc_offset = 440  # uc_mcontext.pc

    def routines(self, slots: GuardSlots, thread_pointer: int) -> Routines:
        return Routines(*_guard(slots, thread_pointer), _copy(), _system_call(slots), _spawn())
