"""Asks the user's llvm-mca what its model of a CPU says of each instruction."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from opbench.bench.llvm import mca_output
from opbench.bench.llvm.tools import is_one_instruction, run_tool, version_of
from opbench.results.analysis.predictions import Answers
from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.target import Dialect

_LARGEST_BATCH = 1024
_SMALLEST_BATCH = 16
_MOST_CRASHES = 20

UNASSEMBLED = ("llvm-mca cannot assemble it", "llvm-mca takes it for")
"""How the reasons start that another spelling may remove."""


@dataclass(frozen=True)
class LlvmMca:
    program: str
    dialect: Dialect
    cpu: str

    def version(self) -> str:
        found = version_of(self.program)
        if not found:
            raise InputError(f"{self.program} is not llvm-mca: its --version names no LLVM version")
        return found

    def command_for(self, instruction: str) -> str:
        lines = [*self.dialect.preamble.splitlines(), instruction]
        return f"printf '%s\\n' {shlex.join(lines)} | {shlex.join([self.program, *self._options()])}"

    def predict(self, instructions: Mapping[str, str]) -> Iterator[Answers]:
        """For each named instruction, its prediction or why there is none, a batch at a time."""
        self._require_model()
        refused = {name for name, text in instructions.items() if not is_one_instruction(text)}
        yield dict.fromkeys(sorted(refused), "its example is not one plain instruction")
        waiting = [name for name in instructions if name not in refused]
        size, crashes = _LARGEST_BATCH, 0
        while waiting:
            batch = {name: instructions[name] for name in waiting[:size]}
            answers, complaint = self._ask(batch)
            if not answers and len(batch) == 1:
                crashes += 1
                if crashes > _MOST_CRASHES:
                    raise OpbenchError(f"{self.program} keeps failing: {complaint}")
                answers = dict.fromkeys(batch, f"llvm-mca failed: {complaint}")
            # Small batches waste less where it often stops early, and halving corners a crash.
            size = min(max(2 * len(answers), _SMALLEST_BATCH), _LARGEST_BATCH) if answers else len(batch) // 2
            waiting = [name for name in waiting if name not in answers]
            yield answers

    def _options(self) -> list[str]:
        features = [f"-mattr={self.dialect.features}"] if self.dialect.features else []
        return [f"-mtriple={self.dialect.triple}", f"-mcpu={self.cpu}", *features, "-instruction-tables"]

    @cached_property
    def _skipping(self) -> list[str]:
        """From LLVM 19 it can go on past an instruction that it lacks, which saves a call for each."""
        option = "-skip-unsupported-instructions"
        return [f"{option}=any"] if option in run_tool(self.program, ["--help"]).stdout else []

    def _require_model(self) -> None:
        complaint = run_tool(self.program, self._options()).stderr
        if "not a recognized processor" in complaint or "scheduling information" in complaint:
            raise InputError(
                f"{self.program} has no model of the CPU {self.cpu!r}. Use a newer LLVM, or choose with "
                f"--llvm-cpu from `{self.program} -mtriple={self.dialect.triple} -mcpu=help </dev/null`"
            )
        if "no assembly instructions found" not in complaint:
            raise InputError(f"{self.program} does not work as llvm-mca: {_last_line(complaint)}")

    def _ask(self, batch: Mapping[str, str]) -> tuple[Answers, str]:
        """What one call settles, which may be only the first few, and its last complaint."""
        names = list(batch)
        lines = self.dialect.preamble.splitlines()
        name_at_line = {}
        for index, name in enumerate(names):
            name_at_line[len(lines) + 2] = name
            # "#" starts a comment line on every target, and llvm-mca misses a marker after AArch64's "//".
            lines += [f"# LLVM-MCA-BEGIN r{index}", batch[name], "# LLVM-MCA-END"]
        done = run_tool(self.program, [*self._options(), *self._skipping], "\n".join(lines) + "\n")
        answers: Answers = {}
        if done.returncode in (0, 1):  # Output from before a crash may be cut off anywhere.
            answers = {names[index]: answer for index, answer in mca_output.regions(done.stdout)}
        # A line that cannot be parsed is dropped, or else stops it before it has printed any result.
        for line, message in mca_output.errors(done.stderr):
            if line in name_at_line:
                answers[name_at_line[line]] = f"llvm-mca cannot assemble it: {message}"
        unanswered = [name for name in names if name not in answers]
        uncovered = f"LLVM's model of {self.cpu} does not cover it"
        if done.returncode == 0:
            answers |= dict.fromkeys(unanswered, uncovered)
        elif done.returncode == 1 and "error: found an unsupported instruction" in done.stderr:
            # It stopped at that instruction, having printed all those before it.
            answers |= dict.fromkeys(unanswered[:1], uncovered)
        # A crash ends in a list of addresses, which differ each time.
        return answers, f"it died of signal {-done.returncode}" if done.returncode < 0 else _last_line(
            done.stderr
        )


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2] or "it printed no reason"
