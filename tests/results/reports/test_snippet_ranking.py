import re

from opbench.results.records.run import Status
from opbench.results.records.snippet_records import SnippetResult, TimeOnData
from opbench.results.reports.snippet_table import side_by_side


def timed(name, cycles, size=None, **more):
    return SnippetResult(
        name=name, status=Status.MEASURED, cycles=cycles, spread=0, stable=True, bytes_per_pass=size, **more
    )


def ranks(*results):
    rows = side_by_side(results, compare=True).splitlines()[2 : 2 + len(results)]
    return [(row.split()[0], "".join(re.findall(r"fastest.*|[\d.]+(?= ± )", row)).strip()) for row in rows]


def test_a_loop_with_no_count_of_bytes_does_not_change_how_the_others_rank():
    found = ranks(timed("single", 1, 1), timed("merge", 0.5), timed("wide", 2, 4))
    assert found == [("wide", "fastest"), ("single", "2.00"), ("merge", "")]


def test_those_with_no_count_are_ranked_among_themselves():
    found = ranks(timed("slow", 6), timed("quick", 2), timed("walk", 1, 1))
    assert found == [("walk", ""), ("slow", "3.00"), ("quick", "fastest a pass")]


def test_the_time_on_zeros_is_shown_but_does_not_rank():
    both = tuple(
        TimeOnData(data, cycles, 0, True, None) for data, cycles in (("random", 12), ("zeros", 0.75))
    )
    results = timed("branchy", 12, 4, by_data=both, memory="random bytes"), timed("flat", 2, 4)
    assert ranks(*results) == [("flat", "fastest"), ("branchy", "6.00")]
    assert re.search(
        r"branchy +12.00 +0.00 +0.75 .*Memory held random bytes", side_by_side(results, True), re.S
    )
