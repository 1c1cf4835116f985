"""Reads the x86 intrinsics that clang's headers declare, with the types of their parameters."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from opbench.targets.errors import OpbenchError

INCLUDE = "#include <x86intrin.h>\n"
NUMBER = "int"
"""The type of a macro's parameter that its text casts to no vector, mask or pointer."""

_FILE = re.compile(r'^# \d+ "(.*?)".*\n', re.M)
_FUNCTION = re.compile(r"\bstatic\b[^{};]*?\b(_+[a-z]\w+)\s*\(([^(){};]*)\)\s*\{")
_MACRO = re.compile(r"^#define (_[a-z]\w+)(?:\((.*?)\))? (.*)", re.M)
_TYPE = re.compile(r"__m(64|128|256|512)(i|d|h|bh)?|__mmask\d+|[\w ]+\*")


class Intrinsic(NamedTuple):
    name: str
    header: str
    parameters: tuple[tuple[str, str], ...]
    """The type and the name of each."""
    is_macro: bool


def run_clang(clang: str, source: str, *options: str) -> "subprocess.CompletedProcess[str]":
    try:
        command = [clang, "--target=x86_64-linux-gnu", "-ffreestanding", "-xc++", "-std=c++17", *options, "-"]
        return subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    except OSError as error:
        raise OpbenchError(f"cannot run {clang}: {error.strerror}") from error


def declared(clang: str) -> list[Intrinsic]:
    done = run_clang(clang, INCLUDE, "-E", "-dD")
    if done.returncode:
        raise OpbenchError(f"{clang} cannot read its x86 headers: {done.stderr.strip()}")
    _, *pieces = _FILE.split(done.stdout)
    found: dict[str, Intrinsic] = {}
    macros: dict[str, tuple[str, list[str]]] = {}
    synonyms: dict[str, str] = {}
    for path, text in zip(pieces[::2], pieces[1::2], strict=True):
        header = PurePath(path).name
        for name, parameters, body in (match.groups() for match in _MACRO.finditer(text)):
            if parameters is None:
                synonyms[name] = body.strip()
            else:
                macros[name] = header, re.findall(r"\w+", parameters)
    # A line marker may stand in the middle of a declaration, so the functions are read from whole headers.
    texts: dict[str, str] = {}
    for path, text in zip(pieces[::2], pieces[1::2], strict=True):
        texts[PurePath(path).name] = texts.get(PurePath(path).name, "") + re.sub(r"(?m)^#.*", "", text)
    for header, text in texts.items():
        for name, parameters in _FUNCTION.findall(text):
            typed = re.findall(r"\s*([^,]*[\s*])(\w+)\s*(?:,|$)", parameters)
            found[name] = Intrinsic(name, header, tuple((" ".join(t.split()), n) for t, n in typed), False)
    found |= {one.name: one for one in list(_typed(clang, macros, found))}
    found |= {name: found[other]._replace(name=name) for name, other in synonyms.items() if other in found}
    return [one for one in found.values() if "intrin" in one.header and not one.name.startswith("__")]


def _typed(
    clang: str, macros: dict[str, tuple[str, list[str]]], functions: dict[str, Intrinsic]
) -> Iterator[Intrinsic]:
    """A macro declares no types, but it casts each parameter to one or passes it to a function."""
    calls = (
        f"@{name}_ {name}({', '.join(f'P{at}_' for at in range(len(names)))})\n"
        for name, (_, names) in macros.items()
    )
    expanded = run_clang(clang, INCLUDE + "".join(calls), "-E", "-P").stdout
    for name, text in re.findall(r"^@(\w+)_ (.*)", expanded, re.M):
        header, names = macros[name]
        types = [_cast_of(f"P{at}_", text, name, parameter) for at, parameter in enumerate(names)]
        if (call := re.fullmatch(r"(\w+)\(((?:[ ,]*\(?P\d+_\)?)+)\)", text.strip())) and call[1] in functions:
            for at, (kind, _) in zip(re.findall(r"\d+", call[2]), functions[call[1]].parameters, strict=True):
                types[int(at)] = kind
        yield Intrinsic(name, header, tuple(zip(types, names, strict=True)), True)


def _cast_of(marker: str, text: str, macro: str, parameter: str) -> str:
    for cast in re.findall(rf"\(([\w *]+)\) ?\(*{marker}", text):
        if _TYPE.fullmatch(cast):
            return str(cast)
        if vector := re.fullmatch(r"__v(\d+)([qhsd])([iuf])", cast):
            bits = int(vector[1]) * {"q": 8, "h": 16, "s": 32, "d": 64}[vector[2]]
            if bits == 64:
                return "__m64"
            return f"__m{bits}" + ({"h": "h", "s": "", "d": "d"}[vector[2]] if vector[3] == "f" else "i")
    if macro == "_mm_insert_ps" and parameter != "N":
        return "__m128"  # It casts nothing.
    # Some masked macros pass their operands on to the plain one, and cast only the mask.
    return "__mmask64" if "mask" in macro and parameter.strip("_") in ("U", "k") else NUMBER
