"""A run as the YAML that `llvm-exegesis -mode=analysis` reads."""

from collections.abc import Mapping

import yaml

from opbench.results.formats.trusted import nothing_to_export, plain_throughput, slowest_exact
from opbench.results.records.run import FormResult, Run
from opbench.results.records.text import ports_text, printable
from opbench.targets.model import Kind
from opbench.targets.target import Target


def write(run: Run, target: Target, cpu: str, instructions: Mapping[str, str], figure: str) -> str:
    """`instructions` has each form as LLVM's opcode and operands. The analysis takes one `figure` a file."""
    mode = "latency" if figure == "latency" else "inverse_throughput"
    documents = []
    for form in run.forms:
        cycles = _latency(form, target) if figure == "latency" else plain_throughput(form)
        if cycles is None or form.example is None or form.form not in instructions:
            continue
        ports = f"; ports {ports_text(form.ports)}" if form.ports is not None else ""
        documents.append(
            {
                "mode": mode,
                "key": {
                    "instructions": [instructions[form.form]],
                    "config": "",
                    "register_initial_values": [],
                },
                "cpu_name": cpu,
                "llvm_triple": target.dialect.triple,
                # LLVM 19 has renamed this key to min_instructions, and still reads the old name.
                "num_repetitions": 1,
                "measurements": [{"key": mode, "value": cycles, "per_snippet_value": cycles}],
                "error": "",
                "info": printable(f"opbench: {form.form}{ports}"),
                "assembled_snippet": form.example.bytes.upper(),
            }
        )
    if not documents:
        raise nothing_to_export(f"and exact {figure} of an instruction that LLVM knows")
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    text: str = yaml.dump_all(
        documents, None, dumper, sort_keys=False, explicit_start=True, explicit_end=True, width=10_000
    )
    return text


def _latency(form: FormResult, target: Target) -> float | None:
    """The analysis holds it against the model's longest latency, which starts at a load's address."""
    model = target.form(form.form)
    memory = [operand for operand in model.operands if operand.kind is Kind.MEMORY] if model else []
    if any(operand.writes for operand in memory):
        return None
    return slowest_exact(pair for pair in form.latency if not memory or pair.source.endswith(".base"))
