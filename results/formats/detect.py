"""Reads a file in whichever format it turns out to have."""

import re
from pathlib import Path

from msgspec.structs import replace

from opbench.results.formats import csv_table, exegesis_import, instlatx64, uops_info, uops_info_xml
from opbench.results.formats.imported import Imported
from opbench.results.records import run_json
from opbench.results.store.files import opened, parsed, place_of
from opbench.targets.errors import InputError

MAX_LINES = 2_000_000


def read_any(path: str, core: str | None = None) -> Imported:
    """`core` names the CPU of a file that does not; the default is the file's name.

    In a file of several cores, it chooses one.
    """
    place = place_of(path)
    with opened(path) as file:
        if uops_info_xml.is_xml(file.peek(1)):
            return uops_info_xml.read(file, place, core)
        stem = Path(path.removesuffix(".gz")).stem if path != "-" else "unknown"
        return parsed(file, place, lambda text: _read(text, place, core, stem))


def _read(text: str, place: str, core: str | None, stem: str) -> Imported:
    if re.match(r"\s*([{[]|\Z)", text):
        imported = Imported(run_json.loads(text, place))
    elif text.count("\n") > MAX_LINES:
        raise InputError(f"{place}: longer than the limit of {MAX_LINES:,} lines")
    elif re.search(r"""^["']?(mode|llvm_triple)["']?:\s""", text, re.MULTILINE):
        imported = exegesis_import.read(text, place)
    elif run := csv_table.read(text, place):
        imported = Imported(run)
    elif table := uops_info.read(text, place, core or stem) or instlatx64.read(text, place, core, stem):
        return table
    else:
        raise InputError(
            f"{place}: line 1: not a format that opbench imports: its own JSON or CSV, llvm-exegesis's YAML, "
            "an InstLatx64 dump, uops.info's XML, or its table as CSV with the columns instruction, latency "
            "and throughput"
        )
    if core:
        return imported._replace(run=replace(imported.run, host=replace(imported.run.host, core=core)))
    return imported
