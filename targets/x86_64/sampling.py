"""The x86-64 code around the timing loops: the sampler, and the frame of the reference kernels."""

from opbench.targets.idioms import Address
from opbench.targets.layout import LINE_BYTES
from opbench.targets.model import Instruction
from opbench.targets.x86_64.build import make
from opbench.targets.x86_64.encoding import encode
from opbench.targets.x86_64.registers import REGISTERS

_RAX, _RBX, _RDX, _RSI, _RDI, _RBP, _R11, _R12 = map(
    REGISTERS.__getitem__, ("rax", "rbx", "rdx", "rsi", "rdi", "rbp", "r11", "r12")
)
STORES = tuple(make("mov mem64, reg64", Address(_RSI, offset), _RBX) for offset in range(0, 32, 8))


def dense(has_fma: bool) -> list[Instruction]:
    place, code = Address(_RSI, LINE_BYTES), []
    for number in range(6):
        wide, narrow = REGISTERS[f"ymm{number}"], REGISTERS[f"xmm{number}"]
        if has_fma:
            code.append(make("vmovups ymm, mem256", wide, place))
            code.append(make("vfmadd231ps ymm, ymm, mem256", wide, wide, place))
        else:
            code += [make(f"{name} xmm, mem128", narrow, place) for name in ("movups", "mulps")]
    return code * 20 + ([make("vzeroupper")] if has_fma else [])


def encoded(*code: Instruction) -> bytes:
    return b"".join(map(encode, code))


def _repeat_while(loop: bytes, jump: str) -> bytes:
    return loop + encode(make(jump, -len(loop) - len(encode(make(jump, 0)))))


def sampler_code() -> bytes:
    # Three pushes leave the stack aligned for the calls.
    saved = call, results, left = _RBX, _RBP, _R12
    arguments = _RDI, _RSI, _RDX
    advance = encoded(
        make("add reg64, imm8", call, 32), make("add reg64, imm8", results, 8), make("dec reg64", left)
    )
    loop = encoded(
        *(make("mov reg64, mem64", x, Address(call, 8 + 8 * at)) for at, x in enumerate(arguments)),
        make("call mem64", Address(call, 0)),
        make("mov mem64, reg64", Address(results, 0), _RAX),
        make("cmp reg64, imm8", _RAX, -1),
        make("je rel8", len(advance) + len(encode(make("jne rel8", 0)))),
    )
    enter = encoded(
        *(make("push reg64", register) for register in saved),
        *(make("mov reg64, reg64", *pair) for pair in zip(saved, arguments, strict=True)),
    )
    leave = encoded(make("mov reg64, reg64", _RAX, left), *(make("pop reg64", x) for x in reversed(saved)))
    return enter + _repeat_while(loop + advance, "jne rel8") + leave + encode(make("ret"))


def bare_frame(body: bytes) -> bytes:
    timer = encoded(
        make("lfence"),
        make("rdtsc"),
        make("shl reg64, imm8", _RDX, 32),
        make("or reg64, reg64", _RAX, _RDX),
    )
    start = timer + encoded(make("mov reg64, reg64", _R11, _RAX), make("lfence"))
    loop = _repeat_while(body + encode(make("dec reg64", _RDI)), "jne rel32")
    # The padding comes before the timer, so that it is not timed.
    head = start.rjust(LINE_BYTES, b"\x90")
    return head + loop + timer + encoded(make("sub reg64, reg64", _RAX, _R11), make("ret"))
