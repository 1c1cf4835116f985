"""The AArch64 timing loop. It counts with `sub` and `cbnz`, which leave the flags alone."""

from collections.abc import Mapping
from functools import cache

from opbench.targets.aarch64 import sampling, state, system
from opbench.targets.aarch64.build import INSTRUCTION_BYTES, LINK, SP, Q, encode, make, reaches, set_address
from opbench.targets.aarch64.hwcap import Capabilities
from opbench.targets.aarch64.state import CONTROLS, GENERALS, STACK_POINTER, StateLayout
from opbench.targets.harness import Harness, Probe
from opbench.targets.layout import HARNESS_DATA, LINE_BYTES, STATE_IN, STATE_OUT
from opbench.targets.model import Instruction
from opbench.targets.registers import Register
from opbench.targets.values import Content

_X0, _X1, _X2 = GENERALS[:3]
_PASSES, _SPILL, _START, _STACK, _FPCR, _THREAD, _SAVED = range(0, 56, 8)


def _load(register: Register, base: Register, offset: int) -> Instruction:
    return make("ldr reg64, [reg64, imm]", register, base, offset)


def _store(register: Register, base: Register, offset: int) -> Instruction:
    return make("str reg64, [reg64, imm]", register, base, offset)


def _prologue(layout: StateLayout) -> bytes:
    code = [
        *set_address(_X1, HARNESS_DATA),
        _store(_X0, _X1, _PASSES),
        *state.move_callee_saved("str", _X1, _SAVED),
    ]
    code += [make("mov reg64, sp", _X0, SP), _store(_X0, _X1, _STACK)]
    for name, place in (("fpcr", _FPCR), ("tpidr_el0", _THREAD)):
        code += [make(f"mrs reg64, {name}", _X0), _store(_X0, _X1, place)]
    code += [*set_address(LINK, STATE_IN), *layout.move_vectors("ldr", LINK, _X0)]
    for name, place in CONTROLS.items():
        code += [_load(_X0, LINK, place), make(f"msr {name}, reg64", _X0)]
    code += [*system.read_timer(_X0), _store(_X0, _X1, _START)]
    code += [_load(_X0, LINK, STACK_POINTER), make("mov sp, reg64", SP, _X0)]
    # The link register, which points at the state, is the last.
    return encode(*code, *(_load(register, LINK, 8 * i) for i, register in enumerate(GENERALS)))


def _epilogue(layout: StateLayout) -> bytes:
    """Every address needs a register, so x0 waits in the thread pointer while the others are saved."""
    code = [*set_address(_X0, STATE_OUT), *(_store(x, _X0, 8 * i) for i, x in enumerate(GENERALS) if i)]
    code += [make("mrs reg64, tpidr_el0", _X1), _store(_X1, _X0, 0), *system.read_timer(_X2)]
    code += [make("mov reg64, sp", _X1, SP), _store(_X1, _X0, STACK_POINTER)]
    for name, place in CONTROLS.items():
        code += [make(f"mrs reg64, {name}", _X1), _store(_X1, _X0, place)]
    code += [*layout.move_vectors("str", _X0, _X1), *set_address(_X1, HARNESS_DATA)]
    code += [
        *state.move_callee_saved("ldr", _X1, _SAVED),
        _load(_X0, _X1, _STACK),
        make("mov sp, reg64", SP, _X0),
    ]
    code += [_load(_X0, _X1, _FPCR), make("msr fpcr, reg64", _X0), _load(_X0, _X1, _THREAD)]
    leave = [_load(_X0, _X1, _START), make("sub reg64, reg64, reg64", _X0, _X2, _X0), make("ret reg64", LINK)]
    return system.write_thread_pointer(_X0).join([b"", encode(*code), encode(*leave)])


def _counter(touched_units: int) -> Register | None:
    return next((x for x in reversed(GENERALS) if not x.units & touched_units), None)


@cache
def _counting(counter: Register) -> tuple[bytes, bytes]:
    """The code before the loop, and at its bottom."""
    setup = encode(*set_address(counter, HARNESS_DATA), _load(counter, counter, _PASSES))
    return setup, encode(make("sub reg64, reg64, imm", counter, counter, 1))


def _jump_back(body_bytes: int, counter: Register) -> bytes:
    count = _counting(counter)[1]
    if reaches("cbnz reg64, imm", -body_bytes - len(count)):
        return count + encode(make("cbnz reg64, imm", counter, -body_bytes - len(count)))
    count += encode(make("cbz reg64, imm", counter, 2 * INSTRUCTION_BYTES))
    return count + encode(make("b imm", -body_bytes - len(count)))


def _jump_back_by_memory(body_bytes: int) -> bytes:
    """For a body that uses every register. Two of them are borrowed at the end of each pass."""
    give_back = encode(_load(_X1, _X0, _SPILL), make("mrs reg64, tpidr_el0", _X0))
    count = encode(
        *set_address(_X0, HARNESS_DATA),
        _store(_X1, _X0, _SPILL),
        _load(_X1, _X0, _PASSES),
        make("sub reg64, reg64, imm", _X1, _X1, 1),
        _store(_X1, _X0, _PASSES),
        make("cbz reg64, imm", _X1, len(give_back) + 2 * INSTRUCTION_BYTES),
    )
    bottom = system.write_thread_pointer(_X0) + count + give_back
    return bottom + encode(make("b imm", -body_bytes - len(bottom))) + give_back


class Aarch64Harness(Harness):
    perf_event_open = 241
    sync_code = system.synchronize_code()
    cycle = make("add reg64, reg64, reg64", _X0, _X0, _X1)
    multiply = make("mul reg64, reg64, reg64", _X0, _X0, _X1)
    vector_cycle = make("add v.4s, v.4s, v.4s", *[Q.registers[0]] * 3)
    restart = make("mov reg64, reg64", _X0, _X1)
    # Cortex-A78, X1 and their Neoverse kin fuse a NOP with the next instruction, and eliminate a move.
    fillers = restart, make("nop")
    stores, dense = sampling.STORES, sampling.DENSE
    fences = system.FENCES
    drift_flags = state.DRIFT_FLAGS
    has_whole_rates = False

    def __init__(self, probe: Probe) -> None:
        capabilities = Capabilities(probe)
        self.features, self.vector_bits = capabilities.features, capabilities.vector_bits
        self.emulated = capabilities.is_emulated()
        if self.emulated:
            self.cpu_name = self.hypervisor = "QEMU emulator"
        self._state = StateLayout(self.vector_bits)
        self.state_bytes = self._state.size
        self._prologue, self._epilogue = _prologue(self._state), _epilogue(self._state)
        self._padding = encode(make("nop"))

    def heads(self, touched_units: int, live_units: int) -> tuple[bytes, ...]:
        counter = _counter(touched_units)
        head = self._prologue + (_counting(counter)[0] if counter else b"")
        return (head + self._padding * (-len(head) % LINE_BYTES // INSTRUCTION_BYTES),)

    def tail(self, body_bytes: int, touched_units: int, live_units: int) -> bytes:
        counter = _counter(touched_units)
        return (
            _jump_back(body_bytes, counter) if counter else _jump_back_by_memory(body_bytes)
        ) + self._epilogue

    def bare_frame(self, body: bytes) -> bytes:
        return sampling.bare_frame(body)

    def sampler_code(self) -> bytes:
        return sampling.sampler_code()

    def pack_state(self, contents: Mapping[Register, Content]) -> bytes:
        return self._state.pack(contents)

    def content_of(self, register: Register, saved: bytes) -> bytes:
        return self._state.content_of(register, saved)
