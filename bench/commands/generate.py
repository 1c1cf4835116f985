"""Print the snippets of some instructions as assembly that `opbench run` accepts. Nothing is run.

opbench generate "adc reg64, reg64"
opbench generate mul --target riscv64
"""

import argparse
import json
from dataclasses import asdict

from opbench.bench.commands.options import form_options
from opbench.bench.commands.options.run_options import warn
from opbench.bench.sweep.choice import distinct, named_forms
from opbench.results.records.run import FORMAT
from opbench.snippets.generated import generate_forms
from opbench.targets import registry


def configure(parser: argparse.ArgumentParser) -> None:
    form_options.add_what(parser)
    form_options.add_target(parser)
    form_options.add_operand_options(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def execute(args: argparse.Namespace) -> int:
    target, settings = registry.named_or_native(args.target), form_options.settings_of(args)
    named = named_forms(target, args.what, settings)
    forms = list(generate_forms(target, distinct(named), settings, args.alignment))
    if args.json:
        print(json.dumps({"format": FORMAT, "target": target.name, "forms": list(map(asdict, forms))}))
    else:
        print("\n".join(x.text for form in forms for x in form.snippets if x.text), end="")
        for form in forms:
            missing = {f"{x.figure}: {x.reason}" for x in form.snippets if x.reason}
            for reason in [form.reason] if form.reason else sorted(missing):
                warn(f"no snippet for {form.form}: {reason}")
    generated = {form.form for form in forms if any(snippet.text for snippet in form.snippets)}
    return int(any(generated.isdisjoint(form.name for form in chosen) for chosen in named.values()))
