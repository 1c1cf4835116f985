"""List the instructions of machine code, with where each operand lies. Runs nothing.

opbench decode kernel.o --symbol dot
opbench decode code.bin --target aarch64 --json
opbench decode shader.spv --target spirv
"""

import argparse
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import NamedTuple

from opbench.bench.commands.options import form_options, input_options
from opbench.bench.commands.options.input_options import MOST_DETAILED
from opbench.bench.commands.options.run_options import warn
from opbench.bench.usercode.dataflow import live_register
from opbench.bench.usercode.inputs import InputKind, or_standard_input, read_bytes
from opbench.bench.usercode.verdict import NothingReadError, gather_some, verdict_on
from opbench.results.records.run import FORMAT
from opbench.results.records.text import counted, printable
from opbench.results.reports.snippet_report import titled, under_title
from opbench.results.store.files import place_of
from opbench.snippets.blocks.block import widest
from opbench.snippets.blocks.locations import (
    ConstantLocation,
    Liveness,
    Location,
    MemoryLocation,
    RegisterLocation,
    liveness,
    locations,
)
from opbench.snippets.blocks.steps import Step, check_size, decode_steps
from opbench.snippets.sources.source import IMAGE, MAX_TEXT_BYTES, Source, Unreadable
from opbench.targets import registry, spirv_module
from opbench.targets.errors import InputError
from opbench.targets.registers import Register
from opbench.targets.spirv_module import ModuleInstruction, ModuleOperand
from opbench.targets.target import Target
from opbench.targets.user_code import user_code


class _Decoded(NamedTuple):
    name: str
    steps: list[tuple[Step, list[Location]]]
    live: Liveness
    problem: str | None
    """What stopped the decoding. The steps before it stand."""


def configure(parser: argparse.ArgumentParser) -> None:
    input_options.add_inputs(parser, is_timed=False)
    form_options.add_target(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(args: argparse.Namespace) -> int:
    if _is_spirv(args):
        return _decode_module(args)
    target = registry.named_or_native(args.target)
    try:
        gathered = gather_some(target, args.inputs, input_options.reading(args))
    except NothingReadError as error:
        return input_options.tell_unread(error)
    decoded = [_decode(target, item.source) for item in gathered]
    if args.json:
        print(json.dumps(_to_json(target, decoded)))
    elif texts := [under_title(x.name, _lines(x)) for x in decoded if x.steps]:
        print("\n\n".join(texts))
    outcomes = [(x.problem, InputError.exit_status * bool(x.problem)) for x in decoded]
    return input_options.tell(verdict_on(gathered, outcomes), "decoded")


def _decode(target: Target, source: Source | Unreadable) -> _Decoded:
    if isinstance(source, Unreadable):
        return _Decoded(source.name, [], Liveness([], []), source.reason)
    rules, steps, problem = user_code(target).code, list[Step](), None
    try:
        check_size(source.code)
        steps.extend(decode_steps(target, source.code, source.origin or IMAGE))
    except InputError as error:
        problem = str(error)
    return _Decoded(
        source.name, [(x, list(locations(rules, x))) for x in steps], liveness(rules, steps), problem
    )


def _to_json(target: Target, decoded: Sequence[_Decoded]) -> dict[str, object]:
    def live(some: Sequence[_Decoded]) -> dict[str, object]:
        return {
            key: [asdict(live_register(x)) for x in widest(x for one in some for x in getattr(one.live, key))]
            for key in Liveness._fields
        }

    instructions = [
        {
            "snippet": one.name,
            "offset": step.offset,
            "bytes": step.code.hex(),
            "text": step.text,
            "form": step.instruction.form.name,
            "operands": list(map(vars, operands)),
        }
        for one in decoded
        for step, operands in one.steps
    ]
    snippets = [{"name": one.name, "reason": one.problem, **live([one])} for one in decoded]
    return {
        "format": FORMAT,
        "target": target.name,
        "instructions": instructions,
        **live(decoded),
        "snippets": snippets,
    }


def _lines(decoded: _Decoded) -> Iterator[str]:
    for step, operands in decoded.steps:
        yield f"  {step.offset:4x}  {step.text}  ({step.instruction.form.name})"
        for x in operands:
            access = "r" * x.reads + "w" * x.writes
            yield f"          {x.name:14}{access:4}{_location(x)}"
    yield ""
    yield from titled("live in:", [_registers(decoded.live.live_in)])
    yield from titled("live out:", [_registers(decoded.live.live_out)])


def _location(x: Location) -> str:
    if isinstance(x, RegisterLocation):
        place = f" from bit {x.offset}" * bool(x.offset)
        return f"register {_numbered(x.register, x.dwarf)}, {counted(x.size, 'bit')}{place}"
    if isinstance(x, MemoryLocation):
        terms = [
            x.segment,
            x.base and _numbered(x.base, x.dwarf),
            x.index and f"{_numbered(x.index, x.index_dwarf)} * {x.scale}",
        ]
        address = " + ".join(
            filter(None, [*terms, "a multiple of the vector length" if x.offset is None else str(x.offset)])
        )
        return f"memory at {address.replace('+ -', '- ')}" + f", {x.size} bits" * bool(x.size)
    assert isinstance(x, ConstantLocation)
    return f"constant {x.value}"


def _numbered(name: str, dwarf: int | None) -> str:
    return name if dwarf is None else f"{name} (DWARF {dwarf})"


def _registers(registers: Iterable[Register]) -> str:
    return ", ".join(_numbered(x.name, x.dwarf) for x in registers) or "none"


def _is_spirv(args: argparse.Namespace) -> bool:
    if args.target:
        return registry.canonical_name(args.target) == spirv_module.TARGET
    if len(args.inputs) != 1 or not os.path.isfile(path := args.inputs[0].text):
        return False
    with open(path, "rb") as file:
        return spirv_module.is_module(file.read(4))


def _decode_module(args: argparse.Namespace) -> int:
    (kind, path), *others = or_standard_input(args.inputs)
    if others or kind is not InputKind.FILE or args.symbol:
        raise InputError("a SPIR-V module is decoded whole, from one file")
    data = read_bytes(path, MAX_TEXT_BYTES)
    try:
        instructions, problems = spirv_module.read_module(data)
    except InputError as error:
        raise InputError(f"{place_of(path)}: {error}") from None
    if args.json:
        rows = [
            {**x._asdict(), "operands": [operand._asdict() for operand in x.operands]} for x in instructions
        ]
        found = {
            "instructions": rows,
            "live_in": [],
            "live_out": [],
            "errors": [x._asdict() for x in problems],
        }
        print(json.dumps({"format": FORMAT, "target": spirv_module.TARGET, **found}), flush=True)
    elif instructions:
        print("\n".join(map(_module_line, instructions)), flush=True)
    for offset, message in problems[:MOST_DETAILED]:
        warn(f"{place_of(path)}: offset {offset} ({offset:#x}): {message}")
    if len(problems) > MOST_DETAILED:
        warn(f"and {len(problems) - MOST_DETAILED:,} more")
    return InputError.exit_status * bool(problems)


def _module_line(instruction: ModuleInstruction) -> str:
    result = "".join(f"%{x.value} =" for x in instruction.operands if x.kind == "IdResult")
    operands = (_module_operand(x) for x in instruction.operands if x.kind != "IdResult")
    return printable(" ".join([f"{instruction.offset:6x} {result:>9}", instruction.form, *operands]))


def _module_operand(operand: ModuleOperand) -> str:
    if operand.kind == "LiteralString":
        return json.dumps(operand.value, ensure_ascii=False)
    return "%" * operand.kind.startswith("Id") + str(operand.value)
