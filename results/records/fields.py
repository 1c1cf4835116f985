"""Typed access to parsed JSON or YAML, with errors that say where the wrong value is."""

import math
from enum import StrEnum
from typing import Any, TypeVar

from opbench.targets.errors import InputError

E = TypeVar("E", bound=StrEnum)


class Fields:
    """One object of a document. A key that is null counts as absent, and unknown keys are ignored."""

    __slots__ = ("_path", "_place", "_values")

    def __init__(self, values: object, place: str, path: str = "") -> None:
        if not isinstance(values, dict):
            raise InputError(f"{place}: {path or 'the top level'}: expected an object, {_found(values)}")
        self._values: dict[str, Any] = values
        self._place = place
        self._path = path

    def has(self, key: str) -> bool:
        return self._values.get(key) is not None

    def error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self._place}: {self._below(key)}: {problem}")

    def _below(self, key: str) -> str:
        return f"{self._path}.{key}" if self._path else key

    def _expected(self, key: str, what: str) -> InputError:
        return self.error(key, f"expected {what}, {_found(self._values.get(key))}")

    def text(self, key: str) -> str | None:
        value = self._values.get(key)
        if value is None or _is_text(value):
            return value
        raise self._expected(key, "text")

    def name(self, key: str) -> str:
        """Text that must be there."""
        if value := self.text(key):
            return value
        raise self._expected(key, "text")

    def number(self, key: str) -> float | None:
        value = self._values.get(key)
        if value is None:
            return None
        if _is_number(value):
            return float(value)
        raise self._expected(key, "a number")

    def numbers(self, key: str) -> tuple[float, ...]:
        values = self._list(key)
        if all(map(_is_number, values)):
            return tuple(map(float, values))
        raise self._expected(key, "a list of numbers")

    def count(self, key: str) -> int | None:
        value = self._values.get(key)
        if value is None:
            return None
        if type(value) in (float, int) and 0 <= value < 1e18 and value == int(value):
            return int(value)
        raise self._expected(key, "a whole number")

    def flag(self, key: str, default: bool = False) -> bool:
        value = self._values.get(key)
        if value is None:
            return default
        if isinstance(value, bool):
            return value
        raise self._expected(key, "true or false")

    def choice(self, key: str, default: E) -> E:
        value = self._values.get(key)
        try:
            return default if value is None else type(default)(value)
        except ValueError:
            raise self._expected(key, f"one of {', '.join(type(default))}") from None

    def texts(self, key: str) -> tuple[str, ...]:
        values = self._list(key)
        if all(map(_is_text, values)):
            return tuple(values)
        raise self._expected(key, "a list of texts")

    def mapping(self, key: str) -> dict[str, str]:
        values = self.object(key)._values if self.has(key) else {}
        if all(_is_text(name) and _is_text(value) for name, value in values.items()):
            return dict(values)
        raise self._expected(key, "an object of texts")

    def object(self, key: str) -> "Fields":
        return Fields(self._values.get(key), self._place, self._below(key))

    def objects(self, key: str) -> list["Fields"]:
        path = self._below(key)
        return [Fields(value, self._place, f"{path}[{i}]") for i, value in enumerate(self._list(key))]

    def _list(self, key: str) -> list[Any]:
        values = self._values.get(key)
        if values is None:
            return []
        if isinstance(values, list):
            return values
        raise self._expected(key, "a list")


def _is_number(value: Any) -> bool:
    return type(value) in (float, int) and abs(value) < 1e18 and math.isfinite(value)


def _is_text(value: object) -> bool:
    # JSON can spell half a surrogate pair, which no file, terminal or database takes.
    return isinstance(value, str) and (value.isascii() or not any("\ud800" <= c <= "\udfff" for c in value))


def _found(value: object) -> str:
    if value is None:
        return "found nothing"
    if isinstance(value, dict | list):
        return "found an object" if isinstance(value, dict) else "found a list"
    return f"found {value!r:.40}"
