"""The system instructions that a process may run. The table has some only as privileged forms."""

import struct

from opbench.targets.aarch64.build import INSTRUCTION_BYTES, LINK, X, encode, make
from opbench.targets.model import Instruction
from opbench.targets.registers import Register

_READ_MIDR = 0xD538_0000  # mrs x0, midr_el1, which the kernel emulates
_READ_CACHE_TYPE = 0xD53B_0020  # mrs x0, ctr_el0
_WRITE_THREAD_POINTER = 0xD51B_D040  # msr tpidr_el0, x0
_CLEAN_DATA = 0xD50B_7B20  # dc cvau, x0
_INVALIDATE_CODE = 0xD50B_7520  # ic ivau, x0
_NON_SHAREABLE, _INNER_SHAREABLE = 7, 11
FENCES = [make("isb sy")], [make("dsb option", _NON_SHAREABLE), make("isb sy")]


def _with_register(word: int, register: Register) -> bytes:
    return struct.pack("<I", word | X.registers.index(register))


def read_identity(register: Register) -> bytes:
    return _with_register(_READ_MIDR, register)


def read_timer(register: Register) -> list[Instruction]:
    """Without the barriers, the read could be made before the earlier instructions have finished."""
    barrier = make("isb sy")
    return [make("dsb option", _NON_SHAREABLE), barrier, make("mrs reg64, cntvct_el0", register), barrier]


def write_thread_pointer(register: Register) -> bytes:
    return _with_register(_WRITE_THREAD_POINTER, register)


def synchronize_code() -> bytes:
    """`void f(void *start, void *end)`: cleans those lines of data, and has them fetched anew as code."""
    start, end, cache_type, line, place = X.registers[:5]
    code = _with_register(_READ_CACHE_TYPE, cache_type)
    # Each field of CTR_EL0 is the logarithm of the least line's size in words.
    for operation, field in ((_CLEAN_DATA, 16), (_INVALIDATE_CODE, 0)):
        code += encode(
            make("ubfx reg64, reg64, imm, imm", place, cache_type, field, 4),
            make("mov reg64, imm", line, INSTRUCTION_BYTES),
            make("lsl reg64, reg64, reg64", line, line, place),
            make("neg reg64, reg64", place, line),
            make("and reg64, reg64, reg64", place, place, start),
        )
        code += _with_register(operation, place) + encode(
            make("add reg64, reg64, reg64", place, place, line),
            make("cmp reg64, reg64", place, end),
            make("b.lo imm", -3 * INSTRUCTION_BYTES),
            make("dsb option", _INNER_SHAREABLE),
        )
    return code + encode(make("isb sy"), make("ret reg64", LINK))
