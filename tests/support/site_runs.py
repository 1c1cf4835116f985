"""A few runs that give every page of a site something to show, and ways to read its table."""

from msgspec.structs import replace
from playwright.sync_api import expect

from opbench.results.analysis.predictions import Prediction, model_run
from opbench.results.records.run import FormResult, Latency, LatencyKind, PortUse, Run, Status, Throughput
from support import runs
from support.histories import date, host

ADD, IMUL, LOCK, POR, OR = (
    "add reg64, reg64",
    "imul reg64, reg64",
    "lock add mem32, imm8",
    "por xmm, xmm",
    "or reg8, imm8",
)
VADD = "vaddps zmm{k}{z}, zmm, mem32{1to16}"
PAGES = ["index.html", "table.html", "regressions.html", "models.html", "form.html#form=imul+reg64,+reg64"]


def form(name, latency, throughput, extension="base", **latency_fields):
    figures = runs.latency(latency, **latency_fields), Throughput(cycles=throughput)
    return runs.form(name, *figures, extension=extension)


def zen3(day):
    imul = form(IMUL, 3 if day < 3 else 4, 1, snippet="imul rax, rbx\nimul rbx, rax")
    more = (
        Latency(source="op1", destination="flags", cycles=5),
        Latency(source="op1", destination="op1", cycles=2, variant="same register"),
    )
    forms = (
        form(ADD, 1, 0.25),
        replace(imul, latency=imul.latency + more, llvm_opcode="IMUL64rr", ports=(PortUse(1, ("a", "b")),)),
        form(LOCK, 8, 8, kind=LatencyKind.AT_MOST),
        form(OR, 1, 0.25),
        form(POR, 7, 0.25, "sse2", stable=False),
        FormResult(form=VADD, status=Status.SKIPPED, reason="needs avx512f", extension="avx512f"),
    )
    return Run(host=host(microcode="0x10" if day < 3 else "0x11"), forms=forms, created=date(day))


def model(version, add, imul):
    predictions = {
        name: Prediction(latency=latency, throughput=rate, uops=1)
        for name, (latency, rate) in {ADD: add, IMUL: imul}.items()
    }
    return model_run(zen3(5), predictions, version, "znver3")


def site_runs():
    icelake = (
        form(ADD, 1, 0.25),
        form(IMUL, 3, 1),
        form(LOCK, 6, 18),
        form(POR, 1, 0.25, "sse2"),
        form(VADD, 4, 1, "avx512f"),
    )
    return [
        *map(zen3, range(6)),
        Run(host=host("icelake"), forms=icelake, created=date(9)),
        Run(host=host("qemu", emulated=True), forms=(form(ADD, 40, 9),), created=date(9)),
        model("19.1.7", add=(1, 0.25), imul=(5, 3)),
        model("9.0.1", add=(2, 0.5), imul=(5, 1)),
    ]


def expect_forms(page, *names):
    expect(page.locator(".grid tbody th")).to_have_text(list(names))


def cells(page, name):
    return page.locator(".grid tbody tr", has=page.get_by_role("link", name=name, exact=True)).locator(
        "td.number, td.absent"
    )


def choose_only(page, *names):
    for chip in page.locator(".chip").all():
        chip.locator("input").set_checked(chip.inner_text().split()[0] in names)
    expect(page.locator("th.group")).to_have_count(len(names))
