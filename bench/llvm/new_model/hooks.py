"""Includes the new file in the back end, and gives a processor the new model."""

import re
from dataclasses import dataclass

from opbench.bench.llvm.new_model.naming import Names
from opbench.bench.llvm.patch.statements import Edit, Statement, TdFile
from opbench.bench.llvm.processors import letters_of, processors_of
from opbench.bench.llvm.source_model import SourceModel
from opbench.targets.errors import OpbenchError

_LOOP = re.compile(r"foreach\s+(\w+)\s*=\s*\[([^]]*)\]\s*in\s*(\{?)\s*\Z")


@dataclass(frozen=True)
class Hooks:
    cpu: str
    texts: dict[str, str]
    """By the name of each file that changes."""
    is_new_cpu: bool
    replaced: str | None
    """The file of the CPU's old model, if no other has that."""
    synonyms: tuple[str, ...]
    """The names that a loop defined along with the CPU's, and that keep its old model."""


def cpu_for(parent: SourceModel, name: str, core: str | None) -> str:
    """The one that the model is named after, or else the run's. It may be one that LLVM does not know yet."""
    known, aliases = processors_of(parent.schedule.records)
    named = next((cpu for cpu in known if letters_of(cpu) == letters_of(name.removesuffix("Model"))), None)
    # A run may come from anyone, and its core's name would go into the source.
    plain = core if core and re.fullmatch(r"[\w.-]+", core, re.ASCII) else None
    cpu = named or plain or name.removesuffix("Model").lower()
    return aliases.get(cpu, cpu)


def hook(parent: SourceModel, names: Names, cpu: str) -> Hooks:
    records, checkout = parent.schedule.records, parent.checkout
    known, _ = processors_of(records)
    edits: dict[str, list[Edit]] = {}
    files = {
        name: TdFile(name, x.read_text("utf-8", "surrogateescape"))
        for name, x in checkout.files.items()
        if "Instr" not in name
    }
    record = known.get(cpu, known[parent.processor.name])
    old_model, (file, line) = records[record]["SchedModel"], records.place(record)
    statement = files[file].statement_at(line) if file in files else None
    if not statement or old_model not in map(files[file].__getitem__, statement.arguments):
        raise OpbenchError(f"cannot change the definition of {cpu} at {checkout.path_of(file)}:{line}")
    edits[file], synonyms = _processor(statement, cpu, cpu in known, old_model, names.model)

    users = [name for name, x in known.items() if records[x]["SchedModel"] == old_model]
    old_file = records.place(old_model).file
    is_unused = users == [cpu] and any(x["SchedModel"] == old_model for x in records.of("WriteRes").values())
    including, span = _inclusion(files, records.place(parent.schedule.model).file)
    added = f'include "{names.path.rpartition("/")[2]}"\n'
    edits.setdefault(including, []).append(Edit(span.end, span.end, added))
    if is_unused:  # llvm-tblgen refuses a model that no processor has.
        including, span = _inclusion(files, old_file)
        edits.setdefault(including, []).append(span)
    texts = {name: files[name].edited(found) for name, found in edits.items()}
    return Hooks(cpu, texts, cpu not in known, checkout.path_of(old_file) if is_unused else None, synonyms)


def _inclusion(files: dict[str, TdFile], included: str) -> tuple[str, Edit]:
    """The file that includes another, and the edit that takes that line out."""
    for name, file in files.items():
        if found := re.search(rf'^include "{re.escape(included)}".*\n', file.text, re.MULTILINE):
            return name, Edit(*found.span(), "")
    raise OpbenchError(f"cannot find the line that includes {included}")


def _processor(
    statement: Statement, cpu: str, is_own: bool, old_model: str, model: str
) -> tuple[list[Edit], tuple[str, ...]]:
    """`is_own` says that the statement defines the CPU. Otherwise a copy of it will."""
    file, span = statement.file, statement.span
    swap = next(Edit(*x, model) for x in statement.arguments if file[x] == old_model)
    loop = _LOOP.search(file.code, max(span.start - 1000, 0), span.start)
    if loop and loop[1] != file[statement.arguments[0]]:
        loop = None
    if is_own and not loop:
        return [swap], ()
    outside = [Edit(0, span.start, ""), Edit(span.end, len(file.text), "\n")]
    copy = file.edited([*outside, swap, Edit(*statement.arguments[0], f'"{cpu}"')]).lstrip()
    end = file.code.index("}", span.end) if loop and loop[3] else span.end
    after = file.text.find("\n", end) + 1 or len(file.text)
    edits = [Edit(after, after, copy)]
    if not (loop and is_own):
        return edits, ()
    others = tuple(name for name in re.findall(r'"([^"]*)"', file.text[slice(*loop.span(2))]) if name != cpu)
    if not others:
        return [swap], ()
    return [Edit(*loop.span(2), ", ".join(f'"{name}"' for name in others)), *edits], others
