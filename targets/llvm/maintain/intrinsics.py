"""Makes the table of x86 intrinsics, by compiling a call of each one in clang's headers."""

import argparse
import re
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from opbench.targets import registry
from opbench.targets.errors import OpbenchError
from opbench.targets.llvm.maintain.intrinsic_headers import INCLUDE, NUMBER, Intrinsic, declared, run_clang
from opbench.targets.llvm.maintain.tables import write
from opbench.targets.llvm.table import path_of
from opbench.targets.x86_64.notation import NOTATION

_SSE = "sse4.2 sse4a aes pclmul sha gfni popcnt crc32 lzcnt bmi bmi2 adx rdrnd rdseed clflushopt clwb prfchw"
_AVX = f"{_SSE} avx2 fma f16c vaes vpclmulqdq"
_LATE_AVX = "avxvnni avxifma avxneconvert avxvnniint8 avxvnniint16 sha512 sm3 sm4"
_AVX512 = "f vl bw dq cd bf16 bitalg fp16 ifma vbmi vbmi2 vnni vp2intersect vpopcntdq"
LEVELS = {
    "sse": _SSE,
    "avx": f"{_AVX} {_LATE_AVX}",
    "xop": "xop fma4",
    "avx512": f"{_AVX} {' '.join(f'avx512{x}' for x in _AVX512.split())}",
}
"""The features to compile with. `_mm_add_ps` gives `addps` with the first and `vaddps` with the second."""

# No one value suits every intrinsic, and for some values a compiler picks a simpler instruction.
_IMMEDIATES = (1, 5, 0x1B, 0x21, 0x96)
_NO_EXCEPTIONS = 8
# A prefetch's constant chooses its instruction. A blend is a masked move if it may overwrite an input.
_SEVERAL = re.compile("^_mm_prefetch|_mask_blend")
# These need other instructions beside their own: a mask of all ones, or a flag turned into a number.
_MAIN_INSTRUCTION = {"gather|scatter": r"vm\d", r"_k?(or)?test[zcn]+_|comi|cmp[ei]str": r"test|comi|str[im]"}
# The register allocator picks among these, by which input may be overwritten.
_SIBLINGS = (("132", "213", "231"), ("vpermi2", "vpermt2"))

# Inline assembly gives and takes the values, so that no calling convention adds moves.
_PRELUDE = r"""
#define INLINE static inline __attribute__((always_inline))
#define MADE(place) { T x; asm volatile("" : "=" place(x)); return x; }
template <class T> INLINE T vector() MADE("v")
template <class T> INLINE T mmx() MADE("y")
template <class T> INLINE T mask() MADE("k")
template <class T> INLINE T general() MADE("r")
template <int how> struct Use {};  // 1 takes a mask, and 2 gives a vector a neighbour.
template <class T, int how> INLINE void operator,(T x, Use<how>) {
    if constexpr (__is_same(T, __m64)) asm volatile("" : : "y"(x));
    else if constexpr (__is_same(T, __m128bh) || __is_same(T, __m256bh) || __is_same(T, __m512bh)) {
        typedef long long Bits __attribute__((vector_size(sizeof(T))));
        asm volatile("" : : "v"((Bits)x));
    }
    else if constexpr (sizeof x >= 16 || __is_floating_point(T)) asm volatile("" : : "v"(x));
    else if constexpr (how == 1) asm volatile("" : : "k"(x));
    else asm volatile("" : : "r"(x));
}
"""
# Alone, `_mm_and_si128` becomes the shorter `andps`. Beside an instruction on its own type, it is `pand`.
_NEIGHBOURS = {
    "__m128": "_mm_max_ps", "__m128d": "_mm_max_pd", "__m128i": "_mm_mulhrs_epi16",
    "__m256": "_mm256_max_ps", "__m256d": "_mm256_max_pd", "__m256i": "_mm256_mulhrs_epi16",
    "__m512": "_mm512_max_ps", "__m512d": "_mm512_max_pd", "__m512i": "_mm512_mulhrs_epi16",
}  # fmt: skip
_NEIGHBOUR = re.compile(r"(\{evex\} )?v?(max[ps][sd]|pmulhrsw) [xyz]mm,")
_BESIDE = "template <class T> INLINE T beside(T x) { return x; }\n" + "".join(
    f"INLINE {kind} beside({kind} x) {{ return {other}(x, vector<{kind}>()); }}\n"
    f'INLINE void operator,({kind} x, Use<2>) {{ asm volatile("" : : "v"(beside(x))); }}\n'
    for kind, other in _NEIGHBOURS.items()
)


class Call(NamedTuple):
    intrinsic: str
    text: str


def levels_of(intrinsic: Intrinsic) -> tuple[str, ...]:
    if intrinsic.header.startswith("amx") or "sbh" in intrinsic.name:
        return ()  # Inline assembly takes no tile, and no lone bfloat16.
    is_wide = re.match(r"_mm512|_mm(256)?_maskz?_", intrinsic.name) and "gather" not in intrinsic.name
    if intrinsic.header.startswith("avx512") or is_wide:
        return ("avx512",)
    if intrinsic.header.startswith(("xop", "fma4")):
        return ("xop",)
    is_avx = re.match(r"avx|fma|f16c|v|sm[34]|sha512", intrinsic.header) or intrinsic.name.startswith(
        "_mm256"
    )
    return ("avx",) if is_avx else ("sse", "avx")


def calls_of(intrinsic: Intrinsic, with_neighbours: bool) -> Iterator[Call]:
    """A number may have to be a constant, as a shuffle's is, or not be one, as `_mm_insert_epi32`'s value."""
    name, parameters = intrinsic.name, intrinsic.parameters
    numbers = [
        at for at, (kind, _) in enumerate(parameters) if not re.search(r"__m|\*|float|double|16$", kind)
    ]
    if intrinsic.is_macro:
        constants = numbers[-1:] if re.search("insert_|cvt_round", name) else numbers
    else:
        constants = numbers if re.search(r"_(s[lr][la]i)_", name) else []
    gives_mask = bool(re.search(r"_mask\d*$|^_mm512_k(?!or?test)", name))
    gives_no_vector = bool(re.search(r"_(store|stream)u?_|_extract_|_cvtsi\d+_si(32|64)$", name))
    use = 1 if gives_mask else 2 if with_neighbours and not _is_neighbour(name) else 0
    for value in (
        range(4)
        if constants and re.search("prefetch|512.*(extract|insert)", name)
        else _IMMEDIATES
        if constants
        else (0,)
    ):
        arguments = [
            _constant(name, parameter, value)
            if at in constants
            else _variable(kind, with_neighbours and gives_no_vector)
            for at, (kind, parameter) in enumerate(parameters)
        ]
        yield Call(name, f"({name}({', '.join(arguments)}), Use<{use}>());")
        if "_mask_blend" in name:
            made = f"auto a = {arguments[1]}, b = {arguments[2]};"
            yield Call(
                name, f"{made} ({name}({arguments[0]}, a, b), Use<{use}>()), (a, Use<0>()), (b, Use<0>());"
            )


def _is_neighbour(name: str) -> bool:
    return bool(re.search("max_(round_)?[ps][sd]|mulhrs", name))


def _constant(intrinsic: str, parameter: str, value: int) -> str:
    is_rounding = "_round" in intrinsic and parameter.strip("_") in ("R", "rounding")
    return str(_NO_EXCEPTIONS if is_rounding else value)


def _variable(kind: str, with_neighbour: bool) -> str:
    kind = re.sub(r"\bconst$|^const (?!.*\*)", "", kind)
    if "*" in kind:
        return f"general<{kind}>()"
    if "__mmask" in kind or kind == "__m64":
        return f"{'mmx' if kind == '__m64' else 'mask'}<{kind}>()"
    if kind.endswith("bh"):
        return f"({kind})vector<{kind[:-2]}i>()"
    if re.search(r"__m|float|double|16$", kind):
        return f"beside(vector<{kind}>())" if with_neighbour else f"vector<{kind}>()"
    return f"general<{'long long' if kind == NUMBER else kind}>()"


def compiled(clang: str, level: str, calls: Sequence[Call]) -> Iterator[tuple[Call, list[str]]]:
    """Each call that compiles, with the forms of its instructions."""
    usable = {"sse": "128", "xop": "128"}.get(level, "128|256" if level == "avx" else "")
    lines = _BESIDE.splitlines(keepends=True)
    head = INCLUDE + _PRELUDE + "".join(x for x in lines if "template" in x or re.search(usable, x))
    options = [f"-m{feature}" for feature in LEVELS[level].split()]
    options += ["-O2", "-w", "-ferror-limit=0", "-fno-caret-diagnostics", "-mno-vzeroupper", "-c"]
    kept = dict(enumerate(calls))
    with tempfile.TemporaryDirectory() as folder:
        while True:
            # clang stops at the first exported function that lacks a feature, but reports every static one.
            text = "".join(
                f'#line {at + 1} "call"\nstatic void f{at}() {{ {x.text} }}\n' for at, x in kept.items()
            )
            text += f'#line 1 "table"\nvoid (*table[])() = {{{", ".join(f"f{at}" for at in kept)}}};\n'
            done = run_clang(clang, head + text, *options, "-o", f"{folder}/calls.o")
            if not done.returncode:
                break
            refused = {int(line) - 1 for line in re.findall(r"^call:(\d+):", done.stderr, re.M)}
            if not refused & kept.keys():
                raise OpbenchError(f"{clang} failed: {done.stderr[:2000]}")
            kept = {at: call for at, call in kept.items() if at not in refused}
        with open(f"{folder}/calls.o", "rb") as file:
            elf = ELFFile(file)
            section, symbols = elf.get_section_by_name(".text"), elf.get_section_by_name(".symtab")
            assert section and isinstance(symbols, SymbolTableSection)
            code = section.data()
            for symbol in symbols.iter_symbols():
                if named := re.fullmatch(r"_ZL\d+f(\d+)v", symbol.name):
                    start = symbol["st_value"]
                    yield kept[int(named[1])], _forms(code[start : start + symbol["st_size"]])


def _forms(code: bytes) -> list[str]:
    target, names = registry.load("x86-64"), []
    while code and (decoded := target.decode(code)):
        names.append(decoded.instruction.form.name)
        code = code[decoded.size :]
    return names[:-1] if names[-1:] == ["ret"] and not code else ["?", "?"]


def one_instruction(clang: str, with_neighbours: bool = True) -> dict[Intrinsic, list[str]]:
    """The intrinsics that compile to one instruction, each with its form at each level where it does."""
    intrinsics = {one.name: one for one in declared(clang)}
    found: dict[Intrinsic, list[str]] = defaultdict(list)
    for level in LEVELS:
        chosen = [one for one in intrinsics.values() if level in levels_of(one)]
        calls = list(dict.fromkeys(call for one in chosen for call in calls_of(one, with_neighbours)))
        votes: dict[str, Counter[str]] = defaultdict(Counter)
        for call, forms in compiled(clang, level, calls):
            own = _own(call.intrinsic, forms) if with_neighbours else forms
            votes[call.intrinsic].update(own if len(own) == 1 else ())
        for name, counted in votes.items():
            if counted:
                found[intrinsics[name]] += (
                    counted if _SEVERAL.search(name) else [_general(intrinsics[name], counted)]
                )
    return found


def _own(intrinsic: str, forms: list[str]) -> list[str]:
    for names, main in _MAIN_INSTRUCTION.items():
        if re.search(names, intrinsic):
            return [form for form in forms if re.search(main, form)]
    return forms if _is_neighbour(intrinsic) else [form for form in forms if not _NEIGHBOUR.match(form)]


def _general(intrinsic: Intrinsic, counted: Counter[str]) -> str:
    """A form that has lost the immediate, an input or its width, is a special case of some value."""

    def rank(form: str) -> tuple[bool, bool, bool, int]:
        has_every_input = form.count(",") + form.count("{k}") >= len(intrinsic.parameters)
        return "imm" in form, has_every_input, "zmm" in form, counted[form]

    return max(counted, key=rank)


def _with_siblings(forms: Iterable[str]) -> list[str]:
    target, found = registry.load("x86-64"), []
    for form in forms:
        group = next((group for group in _SIBLINGS if re.search("|".join(group), form)), ())
        names = [re.sub("|".join(group), one, form, count=1) for one in group] or [form]
        names.append(f"{{vex}} {form}")  # What it is on a CPU that has AVX-VNNI, say, but no AVX-512.
        found += [name for name in names if target.form(name)]
    return list(dict.fromkeys(found))


def main() -> int:
    assert NOTATION.intrinsics
    parser = argparse.ArgumentParser(prog=f"python -m {__spec__.name}", description=__doc__)
    parser.add_argument("--clang", default="clang-19", metavar="PROGRAM")
    parser.add_argument("-o", "--output", type=Path, default=path_of(NOTATION.intrinsics), metavar="FILE")
    args = parser.parse_args()
    try:
        table = {
            one.name.lower(): _with_siblings(forms) for one, forms in one_instruction(args.clang).items()
        }
        write(dict(sorted(table.items())), args.output)
    except (OpbenchError, OSError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1
    print(f"{args.output}: {len(table)} intrinsics")
    return 0


if __name__ == "__main__":
    sys.exit(main())
