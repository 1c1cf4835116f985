"""When a form's ports are believed, and when they are counted again."""

import pytest

from opbench.bench.ports import counting
from opbench.bench.ports.counting import Finding
from opbench.bench.ports.gauge import NoisyError
from opbench.bench.ports.visits import UNSTEADY
from support.found_ports import findings_of


class Scripted:
    """A counter that gives each form's outcomes in turn."""

    def __init__(self, outcomes):
        self.outcomes = outcomes

    def find(self, form, pace):
        if isinstance(outcome := self.outcomes[form].pop(0), BaseException):
            raise outcome
        return outcome


def settled(outcomes):
    return dict(findings_of(Scripted(outcomes), outcomes))


ONE, TWO, THREE = (Finding(1, {ports: 1}) for ports in (1, 2, 4))


@pytest.mark.parametrize(
    ("visits", "expected"),
    [
        ([ONE, ONE], ONE),
        ([TWO, ONE, ONE], ONE),
        ([Finding(1, None, counting.UNEXPLAINED), ONE, ONE], ONE),
        ([NoisyError("busy"), ONE, ONE], ONE),
        ([ONE, TWO, THREE, Finding(1, {})], Finding(None, None, UNSTEADY)),
        ([NoisyError("busy")] * 4, Finding(None, None, "busy")),
    ],
)
def test_a_rare_mapping_stands_only_if_it_is_found_twice(visits, expected):
    assert settled({"form": list(visits)}) == {"form": expected}


def test_a_finding_is_given_as_soon_as_it_is_settled():
    findings = findings_of(
        Scripted({"early": [ONE, ONE], "late": [TWO, KeyboardInterrupt()]}), ["early", "late"]
    )
    assert next(findings) == ("early", ONE)
    with pytest.raises(KeyboardInterrupt):
        next(findings)


def test_a_mapping_that_many_forms_share_is_found_once():
    assert list(settled({f"form {n}": [ONE] for n in range(30)}).values()) == [ONE] * 30
