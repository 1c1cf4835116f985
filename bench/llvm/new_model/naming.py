"""What the new model, its file and its records are called."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import count
from pathlib import PurePosixPath

from opbench.bench.llvm.checkout import Checkout
from opbench.bench.llvm.names import common_start
from opbench.bench.llvm.patterns import parts_of
from opbench.bench.llvm.schedule import Cost
from opbench.bench.llvm.source_model import SourceModel
from opbench.targets.errors import InputError

_LONGEST_NAME = 40
_SHORTEST_ROOT, _LONGEST_ROOT, _MOST_STEMS = 4, 20, 3


def tells_purpose(name: str) -> bool:
    """Not if a write's name gives a cost, which may change, or just a number."""
    return not re.search(r"\d(c|cyc)(\d*_|$)|Group\d+|[a-z]\d{2}(_\d+)?$", name)


def stem_of(name: str, checkout: Checkout) -> str:
    """Znver5 for znver5 or Znver5Model, and NeoverseV4 for neoverse-v4."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name) or len(name) > _LONGEST_NAME:
        raise InputError(
            f"--new-model: {name!r} is no name for a model. Give a letter and then up to {_LONGEST_NAME - 1} "
            "letters and digits, such as Znver5"
        )
    stem = "".join(word[:1].upper() + word[1:] for word in name.split("-"))
    stem = stem.removesuffix("Model") or stem
    # A file system may take two names for one if they differ only in case.
    has_file = re.compile(rf"\w+?Sched(ule)?{stem}\.td", re.IGNORECASE).fullmatch
    has_model = re.compile(rf"^def +{stem}Model\b", re.IGNORECASE | re.MULTILINE).search
    for file, path in checkout.files.items():
        if has_file(file) or has_model(path.read_text("utf-8", "replace")):
            raise InputError(
                f"--new-model: {checkout.path_of(file)} already has a model of that name. Choose another, "
                "or leave the option out to mend that one"
            )
    return stem


class Names:
    def __init__(self, stem: str, parent: SourceModel) -> None:
        schedule, checkout = parent.schedule, parent.checkout
        self.model = f"{stem}Model"
        old_file = schedule.records.place(schedule.model).file
        lead = re.match(r"\w+?Sched(ule)?", old_file)
        file = f"{lead[0] if lead else checkout.backend.name + 'Sched'}{stem}.td"
        self.path = str(PurePosixPath(checkout.path_of(old_file)).with_name(file))
        own = [*schedule.resources.records, *(name for name, _ in schedule.own("SchedReadWrite"))]
        starts = Counter(x[0] for name in own if (x := re.match(r"\w+?(?=Write|Unit|Port)", name)))
        self._old_prefix = starts.most_common(1)[0][0] if starts else common_start(own)
        texts = [path.read_text("utf-8", "replace") for path in checkout.files.values()]
        self._aliases = dict(
            reversed(
                re.findall(r"\bdefvar\s+(\w+)\s*=\s*(\w+)\s*;", checkout.files[old_file].read_text("latin-1"))
            )
        )
        self._taken = {
            name for text in texts for name in re.findall(r"\b(?:def|defvar|multiclass)\s+(\w+)", text)
        }
        short = _shortened(stem, schedule.model.removesuffix("Model"), self._old_prefix)
        is_free = not any(re.match(rf"{short}(Write|Unit|Port)", name) for name in self._taken)
        writes = [name for name, record in schedule.own("SchedReadWrite") if "Latency" in record]
        self._names_by_purpose = 2 * sum(map(tells_purpose, writes)) > len(writes)
        self.prefix = short if is_free else stem

    def bare(self, name: str) -> str:
        """One of the parent's names, without its prefix."""
        return re.sub(r"^Unit(?=[A-Z])", "", name.removeprefix(self._old_prefix))

    def inherited(self, name: str, by_alias: bool = False) -> str:
        """`by_alias` prefers what the parent's file calls it for its work, as Zn4Divider for Zn4ALU0."""
        aliases = [alias for alias, meant in self._aliases.items() if meant == name] if by_alias else []
        return self.prefix + (aliases[-1] if aliases else name).removeprefix(self._old_prefix)

    def free(self, name: str, are_numbered: bool = False) -> str:
        """Claims it, or the next like it. `are_numbered` says that digits will follow."""
        endings = (chr(ord("A") + at) if are_numbered else f"_{at + 1}" for at in count(1))
        found = (
            name
            if name not in self._taken
            else next(name + x for x in endings if name + x not in self._taken)
        )
        self._taken.add(found)
        return found

    def write(self, cost: Cost, opcodes: Collection[str] = ()) -> str:
        """After its cost, as Zn5Write_4c_FP12; or after a family of instructions, if the parent does so."""
        uses = (f"{x.cycles if x.cycles > 1 else ''}{self._unit(x.resource)}" for x in cost.uses)
        price = "_".join([f"_{cost.latency}c", *uses, *[f"{cost.uops}uops"] * (cost.uops != 1)])
        name = f"{self.prefix}Write{_subject(sorted(opcodes)) * self._names_by_purpose}"
        return self.free(name + price if name in self._taken or name.endswith("Write") else name)

    def variant(self, origin: str, kind: str, opcodes: Collection[str]) -> str:
        """The parent's name, unless that tells a cost or is in use."""
        name, subject = self.inherited(origin), _subject(sorted(opcodes))
        is_apt = tells_purpose(origin) and (name not in self._taken or not subject)
        return self.free(name if is_apt else f"{self.prefix}{kind}{subject}Variant")

    def _unit(self, resource: str) -> str:
        return re.sub(r"^Unit(?=[A-Z])", "", resource.removeprefix(self.prefix))


def _shortened(stem: str, old_stem: str, old_prefix: str) -> str:
    """As the parent's is: Zn5 after Znver4's Zn4, and V4 after NeoverseV3's V3."""
    shared = common_start([stem, old_stem]).rstrip("0123456789")
    old_end, end = old_stem.removeprefix(shared), stem.removeprefix(shared)
    if (
        shared
        and old_end
        and old_prefix.endswith(old_end)
        and (short := old_prefix.removesuffix(old_end) + end)
    ):
        return short if short[0].isalpha() else stem
    return stem


def _subject(opcodes: Sequence[str]) -> str:
    if not opcodes:
        return ""
    stems, sizes, endings = zip(*map(parts_of, opcodes), strict=True)
    # VADDPS is the same instruction as ADDPS.
    roots = list(dict.fromkeys(x for x in stems if x[1:] not in stems))
    root = _shared_part(roots)
    if len(roots) == 1 or (len(root) < _SHORTEST_ROOT and len(roots) <= _MOST_STEMS):
        root = "_".join(roots)
    elif len(root) < _SHORTEST_ROOT:
        return ""
    if len(root) > _LONGEST_ROOT:
        return ""
    return root + (sizes[0] if len(set(sizes)) == 1 else "") + common_start(endings).rstrip("_")


def _shared_part(words: Sequence[str]) -> str:
    """As GATHER of VGATHERDPS and VPGATHERQQ."""
    starts = (common_start(x.removeprefix("V").removeprefix(lead) for x in words) for lead in ("", "P"))
    return max((common_start(words), *starts), key=len).strip("_")
