"""Ways to name instructions, for the tests of the commands, the API and the site's search alike."""

from opbench.results.records.run import FormResult, Latency, Run, Throughput
from support.histories import date, host

IMUL, LOAD, SHIFT = "imul reg64, reg64", "vaddps ymm, ymm, mem256", "shl reg64, 1"
MASKED, ZEROING = "vaddps zmm{k}, zmm, zmm", "vaddps zmm{k}{z}, zmm, mem32{1to16}"
FMA = [f"vfmadd{order}ps ymm, ymm, ymm" for order in (132, 213, 231)]

ONE_FORM = {
    IMUL: [
        IMUL, " IMUL  Reg64 ,reg64", "IMUL64rr", "imu? reg64, reg64", "imul rax, rbx", "imulq %rbx, %rax",
        "imul\t%r9,%r8  # a comment", "imul r64, r64", "IMUL (R64, R64)", "imul reg64 reg64",
    ],
    LOAD: [
        "vaddps ymm, ymm, m256", "vaddps ymm0, ymm1, [rax + 8*rbx]", "vaddps 32(%rax,%rbx,8), %ymm1, %ymm0",
        "vaddps ymm0,ymm1,YMMWORD PTR [rip+0x20]", "VADDPS (YMM, YMM, M256)",
    ],
    MASKED: [
        "vaddps zmm {k}, zmm, zmm", "vaddps zmm1 {k1}, zmm2, zmm3", "vaddps %zmm2, %zmm1, %zmm0 {%k1}",
        "VADDPS (ZMM, K, ZMM, ZMM)", "_mm512_mask_add_ps",
    ],
    ZEROING: [
        "vaddps zmm {k} {z}, zmm, mem32 {1to16}", "vaddps zmm1{k1}{z}, zmm2, m32bcst",
        "vaddps (%rax){1to16}, %zmm1, %zmm0 {%k1} {z}", "VADDPS_Z (ZMM, K, ZMM, M32_1to16)",
    ],
    SHIFT: ["sal reg64, 1", "sal rax, 1", "salq %rax", "SHL (R64, 1)"],
    "vpaddd ymm, ymm, ymm": ["VPADDD (YMM, YMM, YMM)", "_mm256_add_epi32", "_mm256_add_epi32(a, b)"],
    "{evex} vpermd ymm, ymm, ymm": ["VPERMD_EVEX (YMM, YMM, YMM)", "vpermd ymm17, ymm1, ymm2"],
    "add reg64, imm8": ["add rax, 1", "addq $-8, %rax", "add r8, 0x10", "ADD (R64, I8)"],
    "add reg64, imm32": ["add rbx, 200", "addq $1000, %rbx"],
    "add reg8, imm8": ["ADD (R8l, I8)", "addb $200, %bl"],
    "add mem32, imm8": ["addl $1, (%rax)", "add dword ptr [rax], 1", "add m32, imm8"],
    "lock add mem32, imm8": ["lock addl $1, 8(%rsp)", "lock; addl $1, (%rax)", "ADD_LOCK (M32, I8)"],
    "movzx reg32, mem8": ["movzbl (%rdi), %eax", "movzx eax, byte [rdi]"],
    "cmove reg32, reg32": ["cmovzl %ebx, %eax", "CMOVZ r32, r32"],
    "vcmpps ymm, ymm, ymm, imm8": ["vcmpltps %ymm2, %ymm1, %ymm0", "_mm256_cmp_ps"],
    "vgatherdps ymm, vm32y, ymm": [
        "vgatherdps %ymm2, (%rax,%ymm1,4), %ymm0", "VGATHERDPS (YMM, VSIB_YMM, YMM)", "_mm256_i32gather_ps",
    ],
    "vaddps zmm, zmm, zmm, {er}": ["vaddps {rn-sae}, %zmm2, %zmm1, %zmm0", "vaddps zmm0, zmm1, zmm2{rz-sae}"],
    "rep stosq": ["rep stos %rax,%es:(%rdi)", "STOSQ_REP"],
}  # fmt: skip

SEVERAL_FORMS = {
    "_mm256_fmadd_ps": FMA,
    "_mm_and_si128": ["pand xmm, xmm", "vpand xmm, xmm, xmm"],
    "IMUL r64, r/m64": [IMUL, "imul reg64, mem64"],
    "add r8, imm8": ["add reg8, imm8", "add reg8h, imm8"],
    "VADDPS ymm1, ymm2, ymm3/m256": ["vaddps ymm, ymm, ymm", LOAD],
}
WHOLE = {text: [form] for form, texts in ONE_FORM.items() for text in texts} | SEVERAL_FORMS
"""Each text with all that it selects in the model."""

PARTS = {
    "sal": [SHIFT, "shl reg64, cl"],
    "vpermd ymm": ["vpermd ymm, ymm, ymm", "{evex} vpermd ymm, ymm, ymm", "vpermd ymm{k}, ymm, ymm"],
    "vaddps zmm {k}": [MASKED, ZEROING],
    "zmm {k}": [MASKED, ZEROING],
    "vfmadd*ps ymm": FMA,
    "add mem": ["add mem32, imm8", "lock add mem32, imm8"],
    "lock": ["lock add mem32, imm8"],
}
"""Each text with what it selects in `sweep`. The model has more."""

MISSES = {
    "imol": "imul",
    "imul reg64, reg65": IMUL,
    "_mm256_fmad_ps": "_mm256_fmadd_ps",
}
"""Each text with the first of its nearest names."""

_DECOYS = ("vpermd zmm, zmm, zmm", "vaddps zmm, zmm, zmm", "imul reg32, reg32", "add rax, imm32", "stosq")
FORMS = list(dict.fromkeys([*(form for forms in (WHOLE | PARTS).values() for form in forms), *_DECOYS]))


def sweep(day=0, cycles=1.0):
    figures = {
        "latency": (Latency(source="op2", destination="op1", cycles=cycles),),
        "throughput": (Throughput(cycles=1.0),),
    }
    forms = (FormResult(form=x, llvm_opcode="IMUL64rr" if x == IMUL else None, **figures) for x in FORMS)
    return Run(host=host(), created=date(day), forms=tuple(forms))
