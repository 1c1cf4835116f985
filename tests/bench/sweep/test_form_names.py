from opbench.bench.sweep.choice import swept_forms
from opbench.bench.sweep.options import Options
from opbench.bench.sweep.session import Session


def test_a_second_sweep_gets_the_same_forms_without_building_them(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with Session(Options()) as session:
        expected = [form.name for form in swept_forms(session.target, session.features)]
        assert session.core.form_names() == expected
    with Session(Options()) as session:
        monkeypatch.setattr(type(session.target), "user_forms", None)
        assert session.core.form_names() == expected
