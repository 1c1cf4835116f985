"""Reads what the CPU and the kernel support, from CPUID and XCR0.

Bit positions are from Intel's SDM (volume 2, CPUID) and AMD's APM (volume 3, appendix E). Some of the
features have no form in the model; they are read so that `doctor` can say what a sweep leaves out.
"""

import struct
from functools import cache

from opbench.targets.harness import Probe
from opbench.targets.idioms import Address
from opbench.targets.x86_64.build import make
from opbench.targets.x86_64.encoding import encode
from opbench.targets.x86_64.registers import REGISTERS

_EAX, _EBX, _ECX, _EDX = range(4)
_EXTENDED = 0x8000_0000
_HYPERVISOR = 0x4000_0000
_AVX10 = 19
_AT_HWCAP2, _HWCAP2_FSGSBASE = 26, 2

_BITS = {
    (1, 0, _EDX): "x87:0 tsc:4 msr:5 cx8:8 sep:11 cmov:15 clfsh:19 mmx:23 fxsr:24 sse:25 sse2:26",
    (1, 0, _ECX): "sse3:0 pclmulqdq:1 monitor:3 vmx:5 smx:6 ssse3:9 fma:12 cmpxchg16b:13 sse4_1:19 "
    "sse4_2:20 movbe:22 popcnt:23 aes:25 xsave:27 avx:28 f16c:29 rdrand:30",  # 27: enabled by the kernel
    (7, 0, _EBX): "fsgsbase:0 bmi1:3 hle:4 avx2:5 bmi2:8 rtm:11 avx512f:16 avx512dq:17 rdseed:18 adx:19 "
    "avx512_ifma:21 clflushopt:23 clwb:24 avx512pf:26 avx512er:27 avx512cd:28 sha:29 avx512bw:30 avx512vl:31",
    (7, 0, _ECX): "prefetchwt1:0 avx512_vbmi:1 pku:4 waitpkg:5 avx512_vbmi2:6 cet_ss:7 gfni:8 vaes:9 "
    "vpclmulqdq:10 avx512_vnni:11 avx512_bitalg:12 avx512_vpopcntdq:14 rdpid:22 kl:23 cldemote:25 "
    "movdiri:27 movdir64b:28 enqcmd:29",  # 4: enabled by the kernel
    (7, 0, _EDX): "avx512_4vnniw:2 avx512_4fmaps:3 uintr:5 avx512_vp2intersect:8 serialize:14 tsxldtrk:16 "
    "cet_ibt:20 amx_bf16:22 avx512_fp16:23 amx_tile:24 amx_int8:25",
    (7, 1, _EAX): "sha512:0 sm3:1 sm4:2 rao_int:3 avx_vnni:4 avx512_bf16:5 cmpccxadd:7 amx_fp16:21 "
    "avx_ifma:23 movrs:31",
    (7, 1, _EDX): "avx_vnni_int8:4 avx_ne_convert:5 amx_complex:8 avx_vnni_int16:10 prefetchiti:14 "
    "user_msr:15 apx:21",
    (0xD, 1, _EAX): "xsaveopt:0 xsavec:1 xsaves:3",
    (0x14, 0, _EBX): "ptwrite:4",
    (0x19, 0, _EBX): "aeskle:0 wide_kl:2",
    (0x1E, 1, _EAX): "amx_fp8:4 amx_tf32:6 amx_avx512:7 amx_movrs:8",
    (_EXTENDED + 1, 0, _ECX): "svm:2 lzcnt:5 sse4a:6 prefetchw:8 xop:11 lwp:15 fma4:16 tbm:21 monitorx:29",
    (_EXTENDED + 1, 0, _EDX): "syscall:11 rdtscp:27 3dnowext:30 3dnow:31",
    (_EXTENDED + 8, 0, _EBX): "clzero:0 rdpru:4 mcommit:8",
    (_EXTENDED + 0x21, 0, _EAX): "prefetchiti:20 avx512_bmm:23",  # AMD has its own bit for the first.
}
# The state that the kernel must save, as bits of XCR0, for the features that start with these names.
_NEEDS_STATE = {
    ("avx", "fma", "f16c", "vaes", "vpclmulqdq", "xop", "sha512", "sm3", "sm4"): 0x6,
    ("avx512", "avx10"): 0xE6,
    ("apx",): 0x8_0000,
    ("amx",): 0x6_0000,
}
_HYPERVISORS = {
    "KVMKVMKVM": "KVM", "Microsoft Hv": "Hyper-V", "VMwareVMware": "VMware",
    "XenVMMXenVMM": "Xen", "TCGTCGTCGTCG": "QEMU emulator",
}  # fmt: skip


@cache
def _query_code(mnemonic: str) -> bytes:
    """Runs the instruction on eax and ecx from the data, and leaves eax, ebx, ecx and edx there."""
    rbx, rdi = REGISTERS["rbx"], REGISTERS["rdi"]
    places = {REGISTERS[name]: Address(rdi, 4 * i) for i, name in enumerate(("eax", "ebx", "ecx", "edx"))}
    code = [
        make("push reg64", rbx),
        *(make("mov reg32, mem32", register, place) for register, place in places.items()),
        make(mnemonic),
        *(make("mov mem32, reg32", place, register) for register, place in places.items()),
        make("pop reg64", rbx),
        make("ret"),
    ]
    return b"".join(map(encode, code))


class Cpuid:
    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._highest = {first: self._query("cpuid", first)[_EAX] for first in (0, _EXTENDED)}
        self.xcr0 = self._query("xgetbv")[_EAX] if self.leaf(1)[_ECX] >> 27 & 1 else 0

    def _query(self, mnemonic: str, eax: int = 0, ecx: int = 0) -> tuple[int, ...]:
        return struct.unpack(
            "<4I", self._probe.call(_query_code(mnemonic), struct.pack("<4I", eax, 0, ecx, 0))
        )

    def leaf(self, leaf: int, subleaf: int = 0) -> tuple[int, ...]:
        # Past its highest leaf, an Intel CPU answers with another leaf's data.
        return (
            self._query("cpuid", leaf, subleaf) if leaf <= self._highest[leaf & _EXTENDED] else (0, 0, 0, 0)
        )

    def features(self) -> frozenset[str]:
        found = {"rdpmc"}
        for (leaf, subleaf, register), bits in _BITS.items():
            value = self.leaf(leaf, subleaf)[register]
            found |= {name for name, bit in (x.split(":") for x in bits.split()) if value >> int(bit) & 1}
        # Version 1 of AVX10 only renames AVX-512, whose own bits stay set.
        if self.leaf(7, 1)[_EDX] >> _AVX10 & 1 and self.leaf(0x24)[_EBX] & 0xFF >= 2:
            found.add("avx10.2")
        for prefixes, state in _NEEDS_STATE.items():
            if self.xcr0 & state != state:
                found = {name for name in found if not name.startswith(prefixes)}
        if not self._probe.auxiliary(_AT_HWCAP2) & _HWCAP2_FSGSBASE:
            found.discard("fsgsbase")
        return frozenset(found if self.xcr0 else found - {"xsaveopt", "xsavec", "xsaves"})

    def brand(self) -> str:
        return _text([word for part in (2, 3, 4) for word in self.leaf(_EXTENDED + part)])

    def hypervisor(self) -> str | None:
        if not self.leaf(1)[_ECX] >> 31:
            return None
        signature = _text(self._query("cpuid", _HYPERVISOR)[1:])
        return _HYPERVISORS.get(signature, signature or "unknown")


def _text(words: list[int] | tuple[int, ...]) -> str:
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0].decode("ascii", "replace").strip()
