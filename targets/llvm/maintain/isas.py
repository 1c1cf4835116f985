"""What LLVM's records do not say of each ISA. Every string that picks things out is a regular expression."""

from dataclasses import dataclass, field

from opbench.targets.registers import FLAGS, GENERAL, PREDICATE, VECTOR

NOTHING = r"(?!)"


@dataclass(frozen=True)
class Mode:
    """A set-up of the assembler and disassembler. An opcode gets the first in which it works."""

    triple: str
    features: str = ""
    every_feature_but: str | None = None
    """Adds each feature that any opcode needs, except these."""
    own_features: bool = False
    """Adds the features that the opcode needs."""
    preamble: str = ""


@dataclass(frozen=True)
class Isa:
    name: str
    source: str
    """Its main file under llvm/lib/Target, without `.td`."""
    triple: str
    files: dict[str, str]
    """The register classes of each register file. Other registers are special."""
    modes: tuple[Mode, ...] = ()
    """With none, it is only described."""
    comment: str = "#"

    pointer_class: str | None = None
    last_registers: str = NOTHING
    """Registers with a meaning of their own, which go last in a class."""
    groups: str = NOTHING
    """Registers that are several others together, so no one's root."""
    privileged: str = NOTHING
    """Mnemonics."""
    privileged_file: str | None = None
    merging: str = NOTHING
    """The names of forms that keep part of their destination, though LLVM may tie it to no input."""
    opens_block: str = NOTHING
    """The patterns of the instructions that put a condition on those after them."""
    floating: dict[str, int] = field(default_factory=dict)
    """The mnemonics that read floating-point numbers, with their size. The first that matches counts."""
    address_operands: str = NOTHING
    """LLVM's names for the parts of an address that neither brackets nor their types mark as one."""
    accesses: dict[str, str] = field(default_factory=dict)
    """Mnemonics whose use of memory LLVM has wrong or leaves out, with `r`, `w`, both or neither."""
    access_bits: dict[str, int] = field(default_factory=dict)
    """Mnemonics, with the size of their memory access."""
    infix: bool = False
    """Its assembly does not start with a mnemonic, so the opcode's name gives one."""


_ARM_EXTENSIONS = (
    "+neon,+crc,+aes,+sha2,+bf16,+i8mm,+dotprod,+fullfp16,+fp16fml,+sb,+mp,+trustzone,+virtualization"
)
_MIPS_PREAMBLE = ".set noreorder; .set noat"  # Else the assembler fills delay slots itself.
_MIPS_EXTENSIONS = "+fp64,+msa,+dspr2,+eva,+virt,+mt"

ISAS = (
    Isa(
        "aarch64",
        "AArch64/AArch64",
        "aarch64-linux-gnu",
        {
            GENERAL: r"GPR(32|64)all|.SeqPairsClass|GPR64x8Class",
            VECTOR: r"FPR\d+|D{2,4}|Q{2,4}|ZPR.*",
            PREDICATE: r"PPR2?|PNR",
            FLAGS: "CCR",
            "matrix": r"MPR\d*|ZTR",
        },
        modes=(Mode("aarch64-linux-gnu", "+all"),),
        comment="//",
        last_registers=r"W?SP|.*[WX]ZR",
        merging=r"((?!st)\S+ (v\.\w\[|[zp]\.\w, p/m)|b?fcvtx?n[2t] ).*",
        privileged=r"eret.*|drps|dcps\d|hvc|smc|hlt|sysl?|sysp|msrr|mrrs|brb|trcit|(ld|st|stz)gm|wfit?"
        r"|gcspushx|gcspopc?x|gcssttr",
    ),
    Isa(
        "riscv64",
        "RISCV/RISCV",
        "riscv64-linux-gnu",
        {GENERAL: r"GPR|GPRPair", "float": r"FPR\d+", VECTOR: r"VR.*"},
        modes=(
            Mode("riscv64-linux-gnu", every_feature_but=r"c|zc.*|z.inx.*|x.*|experimental-zicfiss"),
            Mode("riscv64-linux-gnu", own_features=True),
        ),
        last_registers=r"X[0-4](_.*)?|V0(M\d)?",
        merging=r".*v0\.t",
        groups=r"V\d+M\d|X\d+_.*",
        privileged=r"[msd]ret|wfi|[sh]fence\..*|[sh]inval\..*|hlvx?\..*|hsv\..*|cbo\.inval|sf\.c[def].*"
        r"|th\.([id]|l2)cache\..*|th\.sfence.*",
        floating={
            r"f(?![ls][hwd]$|ence).*\.d": 64,
            r"f(?!ence).*\.s": 32,
            r"f.*\.(h|bf16)": 16,
            r"f(cvt|mv)\..*|vm?f(?!irst).*": 0,
        },
        access_bits={
            r"(c\.)?[ls]bu?|(amo\w+|[ls]\w)\.b(\..*)?": 8,
            r"(c\.)?f?[ls]hu?|amo\w+\.h(\..*)?": 16,
            r"(c\.)?f?[ls]w(u|sp)?|(amo\w+|lr|sc)\.w(\..*)?": 32,
            r"(c\.)?f?[ls]d(sp)?|(amo\w+|lr|sc)\.d(\..*)?": 64,
        },
    ),
    Isa(
        "arm",
        "ARM/ARM",
        "armv8.6a-linux-gnueabihf",
        {
            GENERAL: "GPR|GPRPair|GPRwithZR",
            VECTOR: r"[HSDQ]PR|D(Pair|Triple|Quad)(Spc)?|Q+PR",
            PREDICATE: "VCCR",
            FLAGS: "CCR|cl_FPSCR_NZCV",
        },
        modes=(
            Mode("armv8.6a-linux-gnueabihf", _ARM_EXTENSIONS),
            Mode("thumbv8.6a-linux-gnueabihf", _ARM_EXTENSIONS),
            Mode("thumbv8.1m.main-none-eabi", "+mve.fp,+fp64,+8msecext,+pacbti"),
            Mode("thumbv8.1m.main-none-eabi", "+mve.fp,+cdecp0"),
            Mode("armv7a-linux-gnueabihf", "+neon,+vfp4"),
            Mode("thumbv7a-linux-gnueabihf", "+neon,+vfp4"),
        ),
        comment="@",
        pointer_class="GPR",
        last_registers=r"(.*_)?(SP|PC|ZR)|APSR.*",
        groups=r"R\d+_.*",
        merging=r"vfm[as]l\..*",
        opens_block=r"(it|vps?t)\$",
        privileged=r"(cps|rfe|srs|smc|hvc|eret|dcps|setpan|hlt|mcr|mrc|mrrc|cdp|ldc|stc).*",
        floating={r"v.*\.f64": 64, r"v.*\.f32": 32, r"v.*\.b?f16": 16, r"vcvt.*": 0},
        # LLVM has no register for the GE flags, and keeps their users in order by giving them memory.
        accesses={r"[su](add8|add16|sub8|sub16|asx|sax)|sel": ""},
        access_bits={
            r"(ldr|str|lda|stl|swp)(ex|s)?bt?(\.w)?": 8,
            r"(ldr|str|lda|stl)(ex|s)?ht?(\.w)?": 16,
            r"(ldr|str|lda|stl|swp)(ex|t)?(\.w)?": 32,
            r"(ldr|str|lda|stl)(ex)?d": 64,
        },
    ),
    Isa(
        "mips",
        "Mips/Mips",
        "mips64el-linux-gnuabi64",
        {
            GENERAL: r"GPR(32|64)",
            VECTOR: r"A?FGR(32|64)|MSA128.",
            PREDICATE: "FCC",
            "accumulator": r"ACC.*|(HI|LO)\d.*",
        },
        modes=(
            Mode("mips64el-linux-gnuabi64", f"+mips64r5,{_MIPS_EXTENSIONS},+mips3d", preamble=_MIPS_PREAMBLE),
            Mode(
                "mipsisa64r6el-linux-gnuabi64",
                f"+mips64r6,{_MIPS_EXTENSIONS},+crc,+ginv",
                preamble=_MIPS_PREAMBLE,
            ),
            Mode("mips64el-linux-gnuabi64", "+cnmipsp", preamble=_MIPS_PREAMBLE),
            Mode("mipsel-linux-gnu", "+mips32r5,+dspr2,+eva", preamble=_MIPS_PREAMBLE),
            Mode("mipsel-linux-gnu", "+mips32r5,+fp64", preamble=_MIPS_PREAMBLE),
            Mode("mipsisa32r6el-linux-gnu", "+mips32r6", preamble=_MIPS_PREAMBLE),
            Mode("mipsel-linux-gnu", "+mips32r5,+micromips,+dspr2,+eva,+virt", preamble=_MIPS_PREAMBLE),
            Mode("mipsel-linux-gnu", "+mips32r5,+micromips,+fp64", preamble=_MIPS_PREAMBLE),
            Mode(
                "mipsisa32r6el-linux-gnu", "+mips32r6,+micromips,+dspr3,+eva,+ginv", preamble=_MIPS_PREAMBLE
            ),
        ),
        pointer_class="GPR64",
        last_registers=r"(ZERO|AT|K[01]|GP|SP|RA)(_64)?",
        groups=r"D\d+",
        privileged=r"d?m[ft]h?g?c0|tlb.*|d?eret(nc)?|[de]i|wait|cachee?|[rw][dr]pgpr|[de](vpe?|mt)|m[ft]tr"
        r"|ginv.|hypcall|(l[bhw]u?|s[bhw]|[ls]w[lr]|ll|sc|pref)e",
        floating={
            r"(f(?!ill|fint).*|(?!.*v\.)[^f].*)\.s|.*\.ps|f(?!ill|fint).*\.w": 32,
            r"f(?!ill|fint).*\.d|(abs|add|sub|mul|div|neg|r?sqrt|recip|n?m(add|sub)f?|c|cmp|cvt|ceil|round"
            r"|trunc|m(in|ax)a?|rint|class)(\.\w+)?\.d": 64,
        },
        access_bits={
            r"[ls]bu?(16|e|x)?": 8,
            r"[ls]hu?(16|e|x)?": 16,
            r"[ls]w(u|16|e|x?c1|x)?|ll|sc": 32,
            r"[ls]d(x?c1)?|lld|scd": 64,
            r"(ld|st)\.[bhwd]": 128,
        },
    ),
    Isa(
        "powerpc",
        "PowerPC/PPC",
        "powerpc64le-linux-gnu",
        {
            GENERAL: r"GPRC(_NOR0)?|G8RC(_NOX0)?|G8pRC",
            VECTOR: r"F[48p]RC|VS[FS]?RC|VSRpRC",
            PREDICATE: r"CRRC|CRBITRC",
            FLAGS: "CARRYRC",
            "matrix": r".?ACC.*|DMR.*",
        },
        modes=(
            Mode("powerpc64le-linux-gnu", "+isa-future-instructions,+prefix-instrs"),
            Mode("powerpc-linux-gnu", "+spe"),
        ),
        pointer_class="G8RC",
        last_registers=r"[RX]([0-2]|13)|ZERO8?|[FB]P8?|G8p[016]",
        groups=r"(G8|VSR|F)p\d+|.?ACC.*|DMR.*|S\d+",
        privileged=r"h?rf.*|m[ft](msrd?|sr|srin|dcr|pmr)|slb.*|tlb.*|wrteei?|[di]ccci|dcbi|stop|nap|attn"
        r"|msgsync|.*cix|(dcb|icb).*ep|hash(st|chk)p|tre(claim|chkpt)\.",
        floating={r"xv.*sp\.?|v.*fp\.?": 32, r"x[sv].*[sd]p\.?|f.*": 64, r"xs.*qpo?": 128},
        address_operands="RA|D",
        # The name `pld` is a prefetch's elsewhere.
        accesses={r"lvs[lr]|tabort.*|treclaim\.": "", "pld": "r"},
        access_bits={
            r"p?(lbz|stb)u?x?|lbarx|stbcx\.": 8,
            r"p?(lh[az]|sth)u?x?|(l|st)hbrx|lharx|sthcx\.": 16,
            r"p?(lw[az]|stw|lfs|stfs)u?x?|(l|st)wbrx|lwarx|stwcx\.": 32,
            r"p?(l|st)f?du?x?|(l|st)dbrx|ldarx|stdcx\.": 64,
            r"p?(l|st)(q|xv|xvx|vxl?|xv(d2|w4|h8|b16)x)": 128,
        },
    ),
    Isa(
        "systemz",
        "SystemZ/SystemZ",
        "s390x-linux-gnu",
        {GENERAL: r"GR.*Bit", VECTOR: r"(VR|FP)\d+Bit", FLAGS: "CCR"},
        modes=(Mode("s390x-linux-gnu", every_feature_but=NOTHING),),
        last_registers=r"R(0|14|15)[LHDQ]",
        groups=r"[RF]\d+Q",
        privileged_file="SystemZInstrSystem.td",
        floating={
            r"[vw]f(?![ae]e|ene).*sb.?|(a|s|m|d|c|k|l[tcnp]|sq|fi|m[as])ee?br?a?": 32,
            r"[vw]f(?![ae]e|ene).*db.?|(a|s|m|d|c|k|l[tcnp]|sq|fi|m[as])dbr?a?": 64,
            r"wf.*xb.?|(a|s|m|d|c|k|l[tcnp]|sq|fi)xbra?": 128,
        },
    ),
    Isa(
        "sparc",
        "Sparc/Sparc",
        "sparcv9",
        {GENERAL: r"IntRegs|IntPair", "float": r"[DQ]?FPRegs", PREDICATE: "FCCRegs", FLAGS: "ICC"},
        comment="!",
        pointer_class="IntRegs",
        last_registers=r"G0|[OI][67]",
        groups=r".\d_.*",
        privileged=r"rdpr|wrpr|rett|done|retry|saved|restored|sir|pwr",
        floating={r"f\w+s": 32, r"f\w+d": 64, r"f\w+q": 128},
        access_bits={
            r"(ld[su]|st|ldstu)ba?": 8,
            r"(ld[su]|st)ha?": 16,
            r"(ld|st|ldsw)a?": 32,
            r"(ld|st)[xd]a?": 64,
        },
    ),
    Isa(
        "hexagon",
        "Hexagon/Hexagon",
        "hexagon",
        {GENERAL: "IntRegs|DoubleRegs", VECTOR: r"Hvx(V|W|VQ)R", PREDICATE: "PredRegs|HvxQR"},
        comment="//",
        groups=r"(D|W|WR|VQ)\d+",
        floating={r"sf.*": 32, r"df.*": 64},
        access_bits={r"memu?b": 8, r"memu?h": 16, r"memw": 32, r"memd": 64},
        infix=True,
    ),
    Isa("bpf", "BPF/BPF", "bpfel", {GENERAL: r"GPR(32)?"}, last_registers=r"[RW]1[01]", infix=True),
    Isa("avr", "AVR/AVR", "avr", {GENERAL: "GPR8|DREGS", FLAGS: "CCR"}, comment=";", groups=r"R\d+R\d+"),
    Isa(
        "msp430",
        "MSP430/MSP430",
        "msp430",
        {FLAGS: "SRB?", GENERAL: r"GR\d+"},
        comment=";",
        last_registers=r"(PC|SP|SR|CG)B?",
        access_bits={r".*\.b": 8, r".*": 16},
    ),
    Isa(
        "lanai",
        "Lanai/Lanai",
        "lanai",
        {GENERAL: "GPR", FLAGS: "CCR"},
        comment="!",
        last_registers="R[01]|PC",
    ),
    Isa("xcore", "XCore/XCore", "xcore", {GENERAL: "RRegs"}),
    Isa("arc", "ARC/ARC", "arc", {GENERAL: "GPR32", FLAGS: "SREG"}, comment=";"),
    Isa(
        "webassembly",
        "WebAssembly/WebAssembly",
        "wasm32",
        {GENERAL: r"I\d+", "float": r"F\d+", VECTOR: "V128", "reference": ".*REF"},
        floating={r"f32.*": 32, r"f64.*": 64, r"f16.*": 16},
    ),
    Isa(
        "amdgpu",
        "AMDGPU/AMDGPU",
        "amdgcn",
        {FLAGS: "SCC_CLASS", GENERAL: r"(SReg|SGPR|TTMP)_.*", VECTOR: r"[VA](GPR|Reg)_.*"},
        comment=";",
        floating={r".*_f64(_.*)?": 64, r".*_f32(_.*)?": 32, r".*_b?f16(_.*)?": 16},
        access_bits={
            r".*_([us]?byte|[biu]8)": 8,
            r".*_([us]?short|[biu]16)": 16,
            r".*_(dword|b32)": 32,
            r".*_(dwordx2|b64)": 64,
            r".*_(dwordx4|b128)": 128,
        },
    ),
    Isa(
        "r600", "AMDGPU/R600", "r600", {GENERAL: r"R600_T?Reg.*", PREDICATE: "R600_Predicate.*"}, comment=";"
    ),
    Isa(
        "nvptx",
        "NVPTX/NVPTX",
        "nvptx64",
        {PREDICATE: "Int1Regs", GENERAL: r"Int\d+(Arg)?Regs", "float": r"Float.*"},
        comment="//",
        floating={r".*\.f64": 64, r".*\.f32": 32, r".*\.b?f16(x2)?": 16},
    ),
    Isa("spirv", "SPIRV/SPIRV", "spirv64", {GENERAL: ".*"}, comment=";", infix=True),
)
