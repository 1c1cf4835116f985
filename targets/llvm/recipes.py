"""The helper instructions of the targets that generate snippets but do not measure them.

A step is an opcode and its operands: `d` is the destination, `s` the source, `z` a register of zeros
and `t` one to overwrite. After `if` comes a pattern for the only sources that it suits.
"""

from dataclasses import dataclass

from opbench.targets.registers import FLAGS, GENERAL, PREDICATE, VECTOR

ACCUMULATOR, FLOAT = "accumulator", "float"


@dataclass(frozen=True)
class Recipes:
    reserved: str
    """The registers that the ABI keeps for itself."""
    moves: dict[tuple[str, str], tuple[str, ...]]
    """By the files of destination and source. The first step whose operands fit is used."""
    exclusive_or: str
    """Done twice, it makes one general register wait for another and leaves it as it was."""
    load_byte: str
    store_word: str
    load_pointer: str
    distinct: str = "(?!)"
    """Matches the mnemonics whose destination may not be a source, though LLVM's records allow it."""
    relative: str = "(?!)"
    """Matches the names of the forms whose address counts from the instruction's own."""
    optional_registers: tuple[str, str] = ("(?!)", "")
    """Matches the registers that exist only with a feature; and that feature."""


RECIPES = {
    "riscv64": Recipes(
        reserved="x0 x1 x2 x3 x4",
        moves={
            (GENERAL, GENERAL): ("XORI d s 0",),
            (FLOAT, FLOAT): ("FSGNJ_D d s s",),
            (FLOAT, GENERAL): ("FMV_D_X d s",),
            (GENERAL, FLOAT): ("FMV_X_D d s",),
            (VECTOR, VECTOR): ("VMV1R_V d s",),
            (VECTOR, GENERAL): ("VMV_V_X d s",),
            (GENERAL, VECTOR): ("VMV_X_S d s",),
        },
        exclusive_or="XOR d d s",
        load_byte="LBU",
        store_word="SD",
        load_pointer="LD",
        distinct=r"v(aes|sha2|sm[34]|wmacc).*|sf\.vc\..*w",
    ),
    "arm": Recipes(
        reserved="sp pc",
        moves={
            (GENERAL, GENERAL): ("ORRrr d s s",),
            (VECTOR, VECTOR): ("VORRq d s s", "VMOVD d s", "VMOVS d s"),
            (VECTOR, GENERAL): ("VMOVDRR d s s", "VMOVSR d s"),
            (GENERAL, VECTOR): ("VMOVRS d s",),
            (FLAGS, GENERAL): ("CMPrr s s",),
            (GENERAL, FLAGS): ("ADCrr d z z",),
        },
        exclusive_or="EORrr d d s",
        load_byte="LDRBi12",
        store_word="STRi12",
        load_pointer="LDRi12",
        optional_registers=(r"d(1[6-9]|[23]\d)|q([89]|1\d)", "neon"),
    ),
    "mips": Recipes(
        reserved="zero at k0 k1 gp sp ra",
        moves={
            (GENERAL, GENERAL): ("XORi d s 0",),
            (VECTOR, VECTOR): ("MOVE_V d s", "FMOV_S d s"),
            (VECTOR, GENERAL): ("FILL_W d s", "MTC1 s d"),
            (GENERAL, VECTOR): ("MFC1 d s",),
            (ACCUMULATOR, GENERAL): ("MULT s s", "MULT_DSP d s s", "MTHI s", "MTLO s"),
            # LLVM has each of these read both halves.
            (GENERAL, ACCUMULATOR): ("MFHI d if hi0", "MFHI_DSP d s if hi.", "MFLO d", "MFLO_DSP d s"),
        },
        exclusive_or="XOR d d s",
        load_byte="LBu",
        store_word="SW",
        load_pointer="LD",
    ),
    "powerpc": Recipes(
        reserved="r0 r1 r2 r13",
        moves={
            (GENERAL, GENERAL): ("XORI d s 0",),
            (VECTOR, VECTOR): ("XXLOR d s s",),
            (VECTOR, GENERAL): ("MTVSRDD d s s",),
            (GENERAL, VECTOR): ("MFVSRLD d s",),
            (PREDICATE, GENERAL): ("CMPD d s s",),
            (GENERAL, PREDICATE): ("SETB d s",),
            (FLAGS, GENERAL): ("ADDIC t s -1",),
            (GENERAL, FLAGS): ("ADDZE d z",),
        },
        exclusive_or="XOR d d s",
        load_byte="LBZ",
        store_word="STD",
        load_pointer="LD",
        relative=r".*imm\(0\), 1",
    ),
    "systemz": Recipes(
        reserved="r0 r15",
        moves={
            (GENERAL, GENERAL): ("LGR d s",),
            (VECTOR, VECTOR): ("VLR d s",),
            (VECTOR, GENERAL): ("VLVGP d s s",),
            (GENERAL, VECTOR): ("LGDR d s",),
            (FLAGS, GENERAL): ("CGR s s",),
            (GENERAL, FLAGS): ("IPM d",),
        },
        exclusive_or="XGR d s",
        load_byte="LLGC",
        store_word="STG",
        load_pointer="LG",
    ),
}
