"""Print the model of some instructions: their operands, and what each reads and writes.

opbench describe "mul reg64"
opbench describe FMLAv4f32 --target aarch64
"""

import argparse
import json
from dataclasses import asdict

from opbench.bench.commands.options import form_options
from opbench.bench.sweep.choice import distinct, named_forms
from opbench.results.records.run import FORMAT
from opbench.results.reports.terminal import Style, paint, paragraph, table
from opbench.targets import registry
from opbench.targets.description import FormDescription, OperandDescription, describe_form


def configure(parser: argparse.ArgumentParser) -> None:
    form_options.add_what(parser)
    form_options.add_target(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(args: argparse.Namespace) -> int:
    target = registry.named_or_native(args.target)
    forms = [describe_form(target, form) for form in distinct(named_forms(target, args.what))]
    if args.json:
        print(json.dumps({"format": FORMAT, "target": target.name, "forms": list(map(asdict, forms))}))
    else:
        print("\n\n".join(map(_text, forms)))
    return 0


def _text(form: FormDescription) -> str:
    facts = [
        f"needs {', '.join(form.features)}" if form.features else form.extension,
        form.llvm_opcode and f"LLVM's {form.llvm_opcode}",
        form.unrunnable,
    ]
    lines = [paint(form.form, Style.STRONG), paragraph("; ".join(filter(None, facts)), "  ")]
    if form.operands:
        headers = ("operand", "kind", "access", "takes", "notes")
        lines.append(table(map(_row, form.operands), headers, "lllww", indent=2))
    return "\n".join(lines)


def _row(operand: OperandDescription) -> list[str]:
    access = " and ".join(["read"] * operand.reads + ["written"] * operand.writes)
    size = f"{operand.bits} bits" if operand.bits else ""
    notes = [
        not operand.explicit and "implicit",
        operand.tied_to and f"tied to {operand.tied_to}",
        operand.early_clobber and "early clobber",
        operand.isa_name and f"also called {operand.isa_name}",
    ]
    takes = operand.register_class or operand.values or size
    return [operand.name, operand.kind, access, takes, "; ".join(note for note in notes if note)]
