"""Forms with one signature share their planning, and must get the code that they would have alone."""

import random
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

from opbench.snippets.cache import Cache
from opbench.snippets.compiled import CaseKey, PairKey, Shape
from opbench.snippets.compiler import Compiler
from opbench.snippets.form_code import Library
from opbench.snippets.snippet import NoSnippetError
from support.x86 import X86

FEATURES = frozenset(name for form in X86.forms for name in form.features)
ALIKE = [
    "add reg64, reg64",
    "xor reg64, reg64",
    "sub reg64, reg64",
    "vpaddd zmm{k}, zmm, zmm",
    "vpord zmm{k}, zmm, zmm",
]


@pytest.fixture(scope="module")
def compiler():
    with closing(Compiler(X86, SimpleNamespace(features=FEATURES))) as started:
        yield started


def all_code(code):
    template = code.template
    pieces = [*template.parallel(CaseKey())]
    for pair in template.case(CaseKey()).pairs:
        for shape in Shape(), Shape(2), Shape(immediates=template.outline.immediates):
            with suppress(NoSnippetError):
                pieces.append(template.chain(PairKey(CaseKey(), pair.source, pair.destination), shape)[0])
    return [(code.block(x), code.listing(x), x.code.contents, x.code.memory) for x in pieces]


def test_forms_that_differ_only_in_their_opcode_share_a_template(compiler):
    codes = Library(compiler, Cache(None)).forms(ALIKE)
    assert [ALIKE.index(code.identity.template) for code in codes] == [0, 1, 0, 3, 3]


def test_a_form_gets_the_same_code_from_anothers_template_as_from_its_own(compiler):
    names = sorted(X86.user_form_names(FEATURES), key=lambda name: name.partition(" ")[2])
    starts = random.Random(0).sample(range(len(names)), 120)
    codes = Library(compiler, Cache(None)).forms(sorted({x for at in starts for x in names[at : at + 3]}))
    sharing = [code for code in codes if code.identity.template not in ("", code.name)]
    assert len(sharing) > 80
    for code in sharing:
        (alone,) = Library(compiler, Cache(None)).forms([code.name])
        assert all_code(code) == all_code(alone), code.name


def test_the_cache_gives_the_same_code_without_the_model(compiler, tmp_path, monkeypatch):
    def code():
        with closing(Cache(tmp_path / "code.sqlite")) as kept:
            library = Library(compiler, kept)
            found = list(map(all_code, codes := library.forms(ALIKE)))
            library.save(codes)
        return found

    made = code()
    monkeypatch.setattr(Library, "form", None)
    assert code() == made
