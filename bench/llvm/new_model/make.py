"""Makes the patch that adds a new model, and reads the model back from a patched copy."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from opbench.bench.llvm.diffs import diff_of, new_file, patched_copy
from opbench.bench.llvm.idioms import Idiom
from opbench.bench.llvm.new_model import idiom_lists
from opbench.bench.llvm.new_model.body import Body
from opbench.bench.llvm.new_model.classes import Classes
from opbench.bench.llvm.new_model.costs import Costs
from opbench.bench.llvm.new_model.header import Header, value_of
from opbench.bench.llvm.new_model.hooks import hook
from opbench.bench.llvm.new_model.naming import Names
from opbench.bench.llvm.new_model.observations import Judge
from opbench.bench.llvm.new_model.overrides import Overrides
from opbench.bench.llvm.new_model.pipes import Pipes
from opbench.bench.llvm.new_model.predicate_text import Predicates
from opbench.bench.llvm.new_model.remarks import Remarks
from opbench.bench.llvm.new_model.spelling import RULE, WIDTH, comment
from opbench.bench.llvm.new_model.users import find_users, followers
from opbench.bench.llvm.new_model.writes import Writes
from opbench.bench.llvm.source_model import Placed, SourceModel
from opbench.results.analysis.model_structure import Part
from opbench.results.analysis.predictions import Answers, Prediction
from opbench.results.records.run import FormResult, Run
from opbench.results.records.structure import ISSUE_WIDTH
from opbench.results.reports.patch_report import NewModel, origin_of

_LICENCE = """\
//
// Part of the LLVM Project, under the Apache License v2.0 with LLVM Exceptions.
// See https://llvm.org/LICENSE.txt for license information.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//"""


@dataclass(frozen=True)
class Made:
    diff: bytes
    source: SourceModel
    """Of the patched copy, which is gone: only what llvm-tblgen said of it is left."""
    facts: NewModel
    would_mend: set[str]
    """The opcodes for which there was no override to spare."""


def make_model(
    parent: SourceModel,
    stem: str,
    cpu: str,
    run: Run,
    placed: Mapping[str, Placed],
    predictions: Answers,
    parts: Mapping[str, Part],
    threshold: float,
    is_paired: Callable[[FormResult], bool],
) -> Made:
    schedule, checkout = parent.schedule, parent.checkout
    names = Names(stem, parent)
    hooks, writes = hook(parent, names, cpu), Writes(schedule)
    forms = [form for form in run.forms if form.form in placed]
    known = {name: one for name, one in predictions.items() if isinstance(one, Prediction)}
    width = value_of(parts[ISSUE_WIDTH]).number or 1
    judge = Judge(threshold)
    pipes = Pipes(parent, forms, placed, known, names, width, judge)
    loads = {read: value_of(parts[read]) for read in checkout.backend.load_reads if read in parts}
    advances = {x["ReadType"]: x["Cycles"] for _, x in schedule.own("ReadAdvance") if not x["ValidWrites"]}
    advances |= {read: value.number or 0 for read, value in loads.items()}

    following = dict(followers(parent, writes, {placed[form.form].opcode: None for form in forms}))
    idioms = {x: idiom_lists.verdicts(schedule, run, placed, following, x) for x in Idiom}
    refuted = idiom_lists.refuted(schedule, idioms)
    users = find_users(parent, writes, pipes, advances, forms, placed, refuted, is_paired)
    costs = Costs(pipes, judge)
    classes = Classes(parent, writes, pipes, costs, advances, users)
    overrides = Overrides(schedule, writes, classes, costs, advances, users, following)

    header, predicates = Header(parent, parts, names, pipes, classes), Predicates(parent, names)
    remarks = Remarks(users, overrides.lists, classes, costs)
    body = Body(parent, names, writes, classes, overrides.lists, remarks, predicates, header.loads, advances)
    blocks = [
        "\n".join(_preamble(names, parent, cpu, run)),
        header.machine_model(),
        f"let SchedModel = {names.model} in {{",
        *header.resources(),
        *body.reads({read: value.remark for read, value in loads.items()}),
        *body.classes(),
        *body.overrides(),
        *idiom_lists.idiom_lists(schedule, idioms, placed, predicates),
        "} // SchedModel\n",
    ]
    changes = (diff_of(checkout, name, text) for name, text in sorted(hooks.texts.items()))
    diff = b"".join([*changes, new_file(names.path, "\n\n".join(blocks))])
    with patched_copy(checkout, diff) as copy:
        source = SourceModel(parent.program, copy, cpu)
    needed = {x for user in users for x in schedule.records[user.opcode]["Predicates"]}
    facts = NewModel(
        name=names.model,
        file=names.path,
        parent=schedule.model,
        parent_overrides=len(schedule.own("InstRW")),
        has_ports=pipes.is_measured,
        is_new_cpu=hooks.is_new_cpu,
        replaced=hooks.replaced,
        synonyms=hooks.synonyms,
        unsupported=sorted(needed.intersection(schedule.records[schedule.model]["UnsupportedFeatures"])),
        steps=[step.format(cpu=cpu, model=names.model) for step in checkout.backend.remaining_steps],
    )
    return Made(diff, source, facts, overrides.would_mend())


def _preamble(names: Names, parent: SourceModel, cpu: str, run: Run) -> Iterator[str]:
    title = f"//=- {names.path.rpartition('/')[2]} - {names.model.removesuffix('Model')} Scheduling "
    ending = "-*- tablegen -*-=//"
    yield from (title.ljust(WIDTH - len(ending), "-") + ending, _LICENCE, RULE, "//")
    # A run may come from anyone, and a line break in it would end the comment.
    origin = "".join(x if " " <= x <= "~" else "?" for x in origin_of(run)[0])
    paragraphs = (
        f"This file defines the machine model for {cpu} to support instruction scheduling and other "
        "instruction cost heuristics.",
        f"{origin} Each value's comment says whether it was measured, or inherited from "
        f"{parent.schedule.model}.",
        "A latency is that of the slowest pair of operands in a short chain. With a folded load, it is the "
        "load's and the operation's together. That of a store cannot be measured apart from forwarding.",
        "The uops are those that a counter gave, or else the issue slots that an instruction takes.",
    )
    yield from ("\n//\n".join(map(comment, paragraphs)), "//", RULE)
