"""The x86-64 timing loop."""

import struct
from collections.abc import Mapping
from functools import cache

from opbench.targets.harness import Harness, Probe
from opbench.targets.idioms import Address
from opbench.targets.layout import HARNESS_DATA, LINE_BYTES, STATE_IN, STATE_OUT
from opbench.targets.model import Instruction
from opbench.targets.registers import Register
from opbench.targets.values import Content
from opbench.targets.x86_64 import sampling, state
from opbench.targets.x86_64.build import Absolute, make
from opbench.targets.x86_64.cpuid import Cpuid
from opbench.targets.x86_64.encoding import encode
from opbench.targets.x86_64.registers import GPR, MMX_REGISTERS, OTHER_FLAGS, REGISTERS
from opbench.targets.x86_64.sampling import encoded

_RAX, _RBX, _RCX, _RDI, _RSP, _EAX, _EDX = map(
    REGISTERS.__getitem__, ("rax", "rbx", "rcx", "rdi", "rsp", "eax", "edx")
)
_CALLEE_SAVED = [REGISTERS[name] for name in ("rbx", "rbp", "rsp", "r12", "r13", "r14", "r15")]
_COUNTERS = [register for register in reversed(GPR[64].registers) if register is not _RSP]

_PASSES, _SPILL, _START, _END, _MXCSR, _SAVED = (HARNESS_DATA + 8 * slot for slot in range(6))
_WAYS_IN = 12
_VECTOR_SPILL = Absolute(HARNESS_DATA + 0x100)
_LOW_VECTORS = [REGISTERS[f"xmm{number}"] for number in range(16)]
_XMM0 = _LOW_VECTORS[0]
_CLEAN_IMAGE = HARNESS_DATA + 0x1000


def _load(register: Register, address: int) -> Instruction:
    return make("mov reg64, mem64", register, Absolute(address))


def _store(address: int, register: Register) -> Instruction:
    return make("mov mem64, reg64", Absolute(address), register)


def _read_timer(address: int) -> list[Instruction]:
    halves = (make("mov mem32, reg32", Absolute(address + 4 * i), x) for i, x in enumerate((_EAX, _EDX)))
    return [make("lfence"), make("rdtsc"), make("lfence"), *halves]


def _image(action: str, address: int, components: int) -> list[Instruction]:
    if not components:
        return [make(f"fx{action}64 mem4096", Absolute(address))]
    select = (make("mov reg32, imm32", _EAX, components), make("mov reg32, imm32", _EDX, 0))
    return [*select, make(f"x{action}64 mem", Absolute(address))]


def _rewrite_mmx() -> list[Instruction]:
    """Skylake takes 7 cycles more to read an MMX register that was restored, until MMX code writes it."""
    rewrites = [make("por mm, mm", register, register) for register in MMX_REGISTERS.registers]
    holds_mmx = make("cmp mem8, imm8", Absolute(STATE_IN + state.TAGS_OFFSET), state.MMX_TAGS)
    return [holds_mmx, make("jne rel8", len(encoded(*rewrites))), *rewrites]


def _reload_vectors(count: int) -> list[Instruction]:
    """The first so many, at the width that is in use.

    A restored register may pass for an integer result, and Golden Cove then adds a cycle to every FMA that
    reads it, however long ago that was. A loaded one suits all units.
    """
    code: list[Instruction] = []
    widths = ("movups", "xmm", 128, 0), ("vmovups", "ymm", 256, state.YMM_IN_USE)
    for move, kind, bits, in_use in (*widths, ("vmovups", "zmm", 512, state.ZMM_IN_USE)):
        trips = []
        for register in (REGISTERS[f"{kind}{number}"] for number in range(count)):
            trips.append(make(f"{move} mem{bits}, {kind}", _VECTOR_SPILL, register))
            trips.append(make(f"{move} {kind}, mem{bits}", register, _VECTOR_SPILL))
        if code:
            is_used = make("test mem8, imm8", Absolute(STATE_IN + state.IN_USE_OFFSET), in_use)
            trips.append(make("jmp rel32", len(encoded(*code))))
            trips[:0] = is_used, make("je rel32", len(encoded(*trips)))
        code[:0] = trips
    return code


@cache
def _prologue(components: int, reloaded_vectors: int) -> bytes:
    return encoded(
        *(_store(_SAVED + 8 * i, register) for i, register in enumerate(_CALLEE_SAVED)),
        _store(_PASSES, _RDI),
        make("stmxcsr mem32", Absolute(_MXCSR)),
        *_image("rstor", STATE_IN + state.IMAGE_OFFSET, components),
        *_rewrite_mmx(),
        *_reload_vectors(reloaded_vectors),
        make("push mem64", Absolute(STATE_IN + state.FLAGS_OFFSET)),
        make("popfq"),
        *_read_timer(_START),
        *(_load(register, STATE_IN + state.general_offset(register)) for register in GPR[64].registers),
    )


def _epilogue(components: int) -> bytes:
    """Every run needs it: without the clean image between runs, Zen 4 keeps some forms in a slow rhythm."""
    return encoded(
        *(_store(STATE_OUT + state.general_offset(register), register) for register in GPR[64].registers),
        *_read_timer(_END),
        *(_load(register, _SAVED + 8 * i) for i, register in enumerate(_CALLEE_SAVED)),
        make("pushfq"),
        make("pop mem64", Absolute(STATE_OUT + state.FLAGS_OFFSET)),
        make("push imm8", 0),
        make("popfq"),
        *_image("save", STATE_OUT + state.IMAGE_OFFSET, components),
        *(_image("rstor", _CLEAN_IMAGE, components) if components else [make("fninit")]),
        make("ldmxcsr mem32", Absolute(_MXCSR)),
        _load(_RAX, _END),
        make("sub reg64, mem64", _RAX, Absolute(_START)),
        make("ret"),
    )


@cache
def _loop(counter: Register | None, keeps_flags: bool) -> tuple[bytes, bytes, bytes]:
    """The code before the loop, at its top, and at its bottom. The last lacks its jump's distance."""
    if not keeps_flags:  # `dec` leaves the carry alone.
        setup = [_load(counter, _PASSES)] if counter else []
        count = make("dec reg64", counter) if counter else make("dec mem64", Absolute(_PASSES))
        return encoded(*setup), b"", encoded(count, make("jne rel32"))[:-4]
    # Only rcx can be tested without the flags, so the count must pass through it.
    down = make("lea reg64, mem", _RCX, Address(_RCX, -1))
    again = make("jmp rel32")
    leave = make("jrcxz rel8", len(encode(again)))
    if counter is _RCX:
        return encoded(_load(_RCX, _PASSES)), b"", encoded(down, leave, again)[:-4]
    if counter:
        swap = make("xchg reg64, reg64", counter, _RCX)
        return encoded(_load(counter, _PASSES), swap), encoded(swap), encoded(swap, down, leave, again)[:-4]
    spill = _store(_SPILL, _RCX)
    bottom = encoded(spill, _load(_RCX, _PASSES), down, _store(_PASSES, _RCX), leave, again)
    return encoded(spill), encoded(_load(_RCX, _SPILL)), bottom[:-4]


@cache
def _counting(touched_units: int, live_units: int) -> tuple[bytes, bytes, bytes]:
    keeps_flags = bool(live_units & OTHER_FLAGS.units)
    choices = [_RCX, *_COUNTERS] if keeps_flags else _COUNTERS
    return _loop(next((x for x in choices if not x.units & touched_units), None), keeps_flags)


@cache
def _vectors_read(live_units: int) -> int:
    """How many of the first registers it takes to include them all."""
    return max((at + 1 for at, x in enumerate(_LOW_VECTORS) if x.units & live_units), default=0)


@cache
def _heads(prologue: bytes, setup: bytes, top: bytes) -> tuple[bytes, ...]:
    idle_load = encoded(_load(_RAX, STATE_IN + state.general_offset(_RAX)))
    heads = (prologue + idle_load * count + setup for count in range(_WAYS_IN))
    return tuple(head + b"\x90" * (-len(head) % LINE_BYTES) + top for head in heads)


class X86Harness(Harness):
    perf_event_open = 298
    drift_flags = state.DRIFT_FLAGS
    # After `rep movsb` and a mere jump, Emerald Rapids ran the old code about once in 100,000 times.
    sync_code = encoded(make("mfence"), make("lfence"), make("ret"))

    def __init__(self, probe: Probe) -> None:
        cpuid = Cpuid(probe)
        self.features = cpuid.features()
        self.cpu_name = cpuid.brand() or None
        self.hypervisor = cpuid.hypervisor()
        self.emulated = self.hypervisor == "QEMU emulator"
        # Not an add of an immediate, which recent Intel cores fold into the renamer.
        self.cycle = make("add reg64, reg64", _RAX, _RBX)
        self.multiply = make("imul reg64, reg64", _RAX, _RBX)
        self.vector_cycle = make("por xmm, xmm", _XMM0, _XMM0)
        self.restart = make("mov reg64, reg64", _RAX, _RBX)
        # Some cores fuse NOPs, some eliminate only most moves, and short NOPs overflow some µop caches.
        self.fillers = make("nop mem64", Address(_RAX, 0)), make("nop"), self.restart
        self.least_issue_width = 4 if "avx2" in self.features else 2
        self.stores, self.dense = sampling.STORES, sampling.dense("fma" in self.features)
        # AMD's `lfence` waits only if the kernel or the hypervisor has told it to.
        self.fences = [make("lfence")], [make("mfence"), make("lfence")]
        self._state = state.StateLayout(cpuid)
        self.state_bytes = self._state.size
        self._epilogue = _epilogue(self._state.components)

    def heads(self, touched_units: int, live_units: int) -> tuple[bytes, ...]:
        prologue = _prologue(self._state.components, _vectors_read(live_units))
        return _heads(prologue, *_counting(touched_units, live_units)[:2])

    def tail(self, body_bytes: int, touched_units: int, live_units: int) -> bytes:
        _, top, bottom = _counting(touched_units, live_units)
        # `top` also gives rcx back after the last pass.
        return bottom + struct.pack("<i", -len(top + bottom) - body_bytes - 4) + top + self._epilogue

    def bare_frame(self, body: bytes) -> bytes:
        return sampling.bare_frame(body)

    def sampler_code(self) -> bytes:
        return sampling.sampler_code()

    def pack_state(self, contents: Mapping[Register, Content]) -> bytes:
        return self._state.pack(contents)

    def content_of(self, register: Register, saved: bytes) -> bytes:
        return self._state.content_of(register, saved)
