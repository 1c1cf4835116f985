"""What `run` and `predict` print fits 80 columns, and loses nothing by it."""

from dataclasses import replace

from opbench.results.records.run import Status
from opbench.results.records.snippet_records import (
    Bound,
    CarriedChain,
    ChainLink,
    InstructionRun,
    Limit,
    LimitKind,
    LiveRegister,
    PredictedSnippet,
    Prediction,
    SnippetResult,
)
from opbench.results.reports import prediction_report, snippet_report, snippet_table
from support.runs import run

FILE = "/home/someone/projects/codec/src/kernels/scan.c"
CODE = (InstructionRun(0, "480fafc3", "imul rax, rbx", "imul reg64, reg64", False),)
CHAIN = CarriedChain(("rax", "[rdi+rcx*8+0x100]"), (ChainLink(0, "op1", "op1"),) * 20)
LIMIT = Limit(LimitKind.CHAIN, 123.45, True, CHAIN)
FORMS = tuple(f"vpternlogd zmm {{k}}, zmm, mem512, imm{n}" for n in range(9))
BOUND = Bound(by=LIMIT.kind, limits=(LIMIT,), without_ports=FORMS, missing=FORMS, cycles=123.45, limit=LIMIT)
NOTES = ("a note of many words " * 9,)
TIMED = SnippetResult(
    name=f"{FILE}:scan256+0x120 (.LBB12_3)",
    status=Status.MEASURED,
    cycles=123.45,
    spread=1.25,
    stable=True,
    ipc=1.0,
    bytes_per_pass=256,
    changes=NOTES,
    instructions=CODE,
    live_in=tuple(LiveRegister(f"zmm{n}", n, 512, 0) for n in range(32)),
    chains=(CHAIN,),
    bound=BOUND,
)


def widest(text):
    return max(map(len, text.splitlines()))


def test_a_snippet_s_details_fit():
    text = snippet_report.details(replace(TIMED, stable=False, note=NOTES[0]))
    assert widest(text) <= 80
    assert "zmm31" in text


def test_the_table_fits_and_says_what_is_unstable_or_failed():
    doubtful = replace(TIMED, name=f"{FILE}:dot+0x10", cycles=4.0, stable=False, note="it is so", bound=None)
    failed = SnippetResult(name=f"{FILE}:fnv", status=Status.FAILED, reason="SIGILL")
    text = snippet_table.side_by_side([TIMED, failed, doubtful], True)
    rows = {line.split()[0]: line.split()[1:] for line in text.splitlines()}
    assert widest(text) <= 80
    assert (rows["In"], rows["fnv"]) == ([f"{FILE}:"], ["failed"])
    assert rows["dot+0x10"] == ["4.00", "1.25", "256", "0.016", "fastest", "unstable"]
    assert text.endswith(f"unstable: it is so\n  {FILE}:dot+0x10")


def test_predictions_for_several_runs_fit():
    runs = {f"results/{name}.json": run(label=name) for name in ("zen4", "icelake", "skylake", "zen5")}
    predictions = tuple(Prediction(name, BOUND) for name in runs)
    snippets = [PredictedSnippet(f"{FILE}:{x}+0x20", None, 64, NOTES, CODE, predictions) for x in "ab"]
    table = prediction_report.side_by_side(runs, snippets, True)
    texts = prediction_report.details(snippets[0]), table, prediction_report.about_runs(runs, snippets)
    assert max(map(widest, texts)) <= 80
    assert (table.count("~123.45  chain"), table.count("~1.929")) == (8, 8)
