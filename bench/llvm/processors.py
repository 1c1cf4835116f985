"""Which model a CPU has in LLVM, and which other CPUs have it too."""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from opbench.bench.llvm.checkout import Checkout
from opbench.bench.llvm.names import common_start
from opbench.bench.llvm.records import Place, Records
from opbench.targets.errors import InputError

_LEAST_SHARED_LETTERS = 4
_NO_MODELS = ("", "NoItineraries", "NoSchedModel", "GenericModel", "GenericPostRAModel")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_DEFINITION = re.compile(
    r"""(?:foreach \s+ (?P<variable>\w+) \s*=\s* \[(?P<names>[^]]*)\] \s* in \s* \{? \s*)?
    def \s*:\s* Proc(?:essor)?(?P<kind>Model|Alias|)
    \s*<\s* (?P<name>"[^"]*"|\w+) \s*,\s* "?(?P<model>[\w-]*)""",
    re.VERBOSE,
)


@dataclass(frozen=True, slots=True)
class Processor:
    name: str
    model: str
    sharers: tuple[str, ...]
    """The other CPUs that have the same model."""
    lender: str | None
    """The CPU that the model was written for, if that is another."""
    features: frozenset[str]
    """Those of any CPU that has the model."""
    tuning: frozenset[str]
    """Its own features, with those that only tune the compiler for it."""


def processors_of(records: Records) -> tuple[dict[str, str], dict[str, str]]:
    """Each CPU's record, and the CPU that each alias stands for."""
    known = {record["Name"]: name for name, record in records.of("Processor").items()}
    return known, {record["Name"]: record["Alias"] for record in records.of("ProcessorAlias").values()}


def find_processor(records: Records, cpu: str) -> Processor:
    known, aliases = processors_of(records)
    cpu = aliases.get(cpu, cpu)
    if cpu not in known:
        raise _unknown(cpu, known)
    model = records[known[cpu]]["SchedModel"]
    if not any(record["SchedModel"] == model for record in records.of("WriteRes").values()):
        raise _without_model(cpu)
    places = {name: records.place(x) for name, x in known.items() if records[x]["SchedModel"] == model}
    users = sorted(places, key=places.__getitem__)
    features = _implied(records, (feature for name in users for feature in records[known[name]]["Features"]))
    tuning = _implied(records, records[known[cpu]]["Features"] + records[known[cpu]]["TuneFeatures"])
    sharers = tuple(name for name in users if name != cpu)
    return Processor(cpu, model, sharers, _lender(cpu, model, places), features, tuning)


def _implied(records: Records, features: Iterable[str]) -> frozenset[str]:
    found: set[str] = set()
    waiting = list(features)
    while waiting:
        if (feature := waiting.pop()) not in found:
            found.add(feature)
            waiting += records[feature]["Implies"]
    return frozenset(found)


def borrowed_model(checkout: Checkout, cpu: str) -> tuple[str, str] | None:
    """The model and its lender, at a glance, since llvm-tblgen takes a minute to tell.

    It raises as `find_processor` would. What the files' text leaves in doubt is left to that.
    """
    texts = {name: _COMMENT.sub("", x.read_text("utf-8", "replace")) for name, x in checkout.files.items()}
    models, places, aliases = {}, {}, {}
    for file, text in texts.items():
        for found in _DEFINITION.finditer(text) if "Proc" in text else ():
            spelled = found["names"] if found["name"] == found["variable"] else found["name"]
            for name in re.findall(r'"([^"]*)"', spelled):
                if found["kind"] == "Alias":
                    aliases[name] = found["model"]
                else:
                    models[name], places[name] = found["model"], Place(file, found.start())
    if models and not any(f'"{cpu}"' in text for text in texts.values()):
        raise _unknown(cpu, models)
    if (model := models.get(cpu := aliases.get(cpu, cpu))) is None:
        return None
    if model in _NO_MODELS:
        raise _without_model(cpu)
    lender = _lender(cpu, model, {name: place for name, place in places.items() if models[name] == model})
    return (model, lender) if lender else None


def _lender(cpu: str, model: str, places: Mapping[str, Place]) -> str | None:
    """`places` says where each CPU that has the model is defined."""
    users = sorted(places, key=lambda name: (places[name], name))
    # Nothing marks the CPU that a model is of, but the model is named after it, or else it comes first.
    likeness = {name: len(common_start([letters_of(name), letters_of(model)])) for name in users}
    best = max(likeness.values())
    owners = (
        [name for name in users if likeness[name] == best] if best >= _LEAST_SHARED_LETTERS else users[:1]
    )
    # One line may define a CPU under several names.
    return None if places[cpu] in {places[name] for name in owners} else owners[0]


def _unknown(cpu: str, known: Iterable[str]) -> InputError:
    nearest = ", ".join(difflib.get_close_matches(cpu, known, n=4, cutoff=0))
    return InputError(
        f"this checkout knows no CPU {cpu!r}. Choose one with --llvm-cpu; the nearest: {nearest}"
    )


def _without_model(cpu: str) -> InputError:
    return InputError(f"LLVM has no model of the instructions of {cpu!r}. Choose a CPU with --llvm-cpu")


def letters_of(name: str) -> str:
    return re.sub(r"\W|_", "", name.lower())
