"""Which forms a measurement or a sweep is of."""

import difflib
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from opbench.snippets.selection import matches, select
from opbench.snippets.settings import Settings, apply_settings
from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.model import Form
from opbench.targets.target import Target


def named_forms(target: Target, what: Sequence[str], settings: Settings = ()) -> Mapping[str, list[Form]]:
    """For each name, its forms that the settings fit."""
    return {
        name: [form for form, _ in apply_settings(target, select(target, name), settings)] for name in what
    }


def distinct(named: Mapping[str, list[Form]]) -> list[Form]:
    return list(dict.fromkeys(form for forms in named.values() for form in forms))


def swept_forms(
    target: Target, features: frozenset[str], extensions: Sequence[str] = (), only: Sequence[str] = ()
) -> list[Form]:
    """The user-mode forms of a CPU that are in one of the extensions and fit one of the globs."""
    forms = target.user_forms(features)
    chosen = forms
    if extensions:
        wanted = {name for pattern in extensions for name in _extensions(target, forms, pattern)}
        chosen = [form for form in chosen if form.extension in wanted]
    if only:
        # A long list of whole names would otherwise be held against every form in turn.
        named = {form.name: [form] for form in forms if form.name != form.mnemonic}
        fitting = {form for x in only for form in named.get(x) or _fitting(target, forms, x)}
        chosen = [form for form in chosen if form in fitting]
    if not chosen:
        raise InputError("no form of those extensions fits --only")
    return chosen


def _extensions(target: Target, forms: Sequence[Form], pattern: str) -> list[str]:
    def fitting(candidates: Sequence[Form]) -> list[str]:
        names = sorted({form.extension for form in candidates})
        return [name for name in names if fnmatchcase(_plain(name), _plain(pattern))]

    if found := fitting(forms):
        return found
    if lacking := fitting(target.forms):
        raise OpbenchError(f"this CPU or kernel lacks {', '.join(lacking)}")
    known = sorted({form.extension for form in forms})
    nearest = difflib.get_close_matches(pattern.lower(), known, n=1)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    raise InputError(f"there is no extension {pattern!r}.{hint} This CPU has: {', '.join(known)}")


def _plain(extension: str) -> str:
    """`SSE4.1`, `sse4_1` and `AVX-512F` are all usual."""
    return extension.lower().translate(str.maketrans("", "", "._- "))


def _fitting(target: Target, forms: Sequence[Form], pattern: str) -> list[Form]:
    if found := [form for form in forms if matches(form, pattern)]:
        return found
    # Also any other way to name a form; and for a name that is nothing, this gives the nearest.
    named = set(select(target, pattern))
    if found := [form for form in forms if form in named]:
        return found
    raise OpbenchError(f"this CPU runs no form of {pattern!r}; `opbench measure` says what they need")
