"""Finds the assembly syntax of every opcode of a target that generates."""

import re
from collections import defaultdict
from collections.abc import Iterator

from opbench.targets.llvm.maintain import aarch64, aliases, probe
from opbench.targets.llvm.maintain.bank import Bank
from opbench.targets.llvm.maintain.isas import Isa, Mode
from opbench.targets.llvm.maintain.llvm import Llvm, Setup
from opbench.targets.llvm.maintain.records import Opcode, Records
from opbench.targets.llvm.maintain.syntax import Syntax
from opbench.targets.llvm.maintain.verify import Candidate, Verifier

ONLY_A_PREFIX = "only changes the instructions after it"


def is_pseudo(isa: Isa, opcode: Opcode) -> bool:
    # A virtual ISA such as PTX marks its real instructions as being for the code generator only.
    return "isPseudo" in opcode.flags or (bool(isa.modes) and "isCodeGenOnly" in opcode.flags)


def obstacle(isa: Isa, opcode: Opcode) -> str | None:
    """Why there is no use in looking for an opcode's syntax."""
    if is_pseudo(isa, opcode):
        return "pseudo-instruction"
    if re.match(isa.opens_block, opcode.text):
        return ONLY_A_PREFIX
    if {"!64bit", "xwchc"} & set(opcode.features):
        return "exists only in 32-bit mode"
    return None


def setup_of(mode: Mode, records: Records, opcode: Opcode | None = None) -> Setup:
    features = set(filter(None, mode.features.split(",")))
    if mode.every_feature_but is not None:
        needed = {
            name for o in records.opcodes.values() for clause in o.features for name in clause.split("|")
        }
        features |= {f"+{name}" for name in needed if not re.fullmatch(f"!.*|{mode.every_feature_but}", name)}
    if mode.own_features and opcode:
        features |= {"+" + clause.split("|")[0] for clause in opcode.features if not clause.startswith("!")}
    return Setup(mode.triple, ",".join(sorted(features)), mode.preamble)


def learn_all(isa: Isa, records: Records, bank: Bank, llvm: Llvm) -> dict[str, list[Syntax]]:
    """The forms of each opcode that assembles in one of the ISA's modes."""
    learnt: dict[str, list[Syntax]] = defaultdict(list)
    printed: dict[str, set[str]] = defaultdict(set)
    for alias in records.aliases:
        if alias.printed and alias.mnemonic != records.opcodes[alias.opcode].mnemonic:
            printed[alias.opcode].add(alias.mnemonic)
    for mode in isa.modes:
        shared = setup_of(mode, records)
        candidates: dict[Setup, list[Candidate]] = defaultdict(list)
        for name, opcode in records.opcodes.items():
            if name not in learnt and opcode.size and not obstacle(isa, opcode):
                setup = setup_of(mode, records, opcode) if mode.own_features else shared
                if setup == aarch64.SETUP:
                    syntaxes = list(_aarch64_forms(opcode, printed[name], bank, llvm))
                else:
                    syntaxes = probe.learn(opcode, bank, setup, llvm.disassembler(setup))
                candidates[setup] += [(name, syntax) for syntax in syntaxes]
        for setup, batch in candidates.items():
            for name, syntax in Verifier(llvm, bank, setup, setup == aarch64.SETUP).verified(batch):
                learnt[name].append(syntax)
    return dict(learnt)


def _aarch64_forms(opcode: Opcode, printed: set[str], bank: Bank, llvm: Llvm) -> Iterator[Syntax]:
    if not aarch64.WRITTEN_OUT.fullmatch(opcode.name):
        disassembler = llvm.disassembler(aarch64.SETUP, bool(aarch64.NEEDS_ALIASES.fullmatch(opcode.name)))
        yield from probe.learn(opcode, bank, aarch64.SETUP, disassembler)
        # Which of these two's aliases applies depends on the value of the immediate.
        if printed and opcode.name not in ("HINT", "DUPM_ZI"):
            yield from aliases.learn(opcode, printed, bank, aarch64.SETUP, llvm)
    yield from aarch64.written_forms(opcode)
