"""Parsed JSON or YAML as typed records, with errors that say where the wrong value is."""

import math
import re
from typing import Any, TypeVar

import msgspec

from opbench.targets.errors import InputError

_T = TypeVar("_T")

_WORDS = {
    "float": "a number",
    "int": "a whole number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "nothing",
}
_SURROGATE = re.compile("[\ud800-\udfff]")


def checked(data: object, kind: type[_T], place: str, root: str = "") -> _T:
    """A key that is null counts as absent, 3.0 is a whole number, and unknown keys are ignored.

    `root` is the path to `data` in its file.
    """
    try:
        return msgspec.convert(_tidy(data, "$"), kind)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at ")
        where = (root + path.replace("`", "").removeprefix("$")).removeprefix(".")
        problem = re.sub(r"`(\w+)( \| null)?`", lambda name: _WORDS.get(name[1], name[0]), problem)
        problem = problem[0].lower() + problem[1:200]
        raise InputError(": ".join(filter(None, (place, where, problem)))) from error
    except RecursionError as error:
        raise InputError(f"{place}: it is nested too deeply") from error


def _tidy(value: Any, path: str) -> Any:
    if isinstance(value, dict):
        return {
            _tidy(key, path): _tidy(one, f"{path}.{key}") for key, one in value.items() if one is not None
        }
    if isinstance(value, list):
        return [_tidy(one, f"{path}[{index}]") for index, one in enumerate(value)]
    if isinstance(value, float):
        if not math.isfinite(value):
            raise msgspec.ValidationError(f"Expected a number, got {value} - at {path}")
        return int(value) if value.is_integer() else value
    # JSON can spell half a surrogate pair, which no file, terminal or database takes.
    if isinstance(value, str) and not value.isascii() and _SURROGATE.search(value):
        raise msgspec.ValidationError(f"Expected text, got half a surrogate pair - at {path}")
    return value
