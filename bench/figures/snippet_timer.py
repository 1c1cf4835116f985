"""Times generated code on one core's engine. Identical programs are timed once."""

from collections.abc import Sequence
from copy import copy
from functools import partial
from itertools import islice
from typing import Self

from opbench.bench.engine.counter import Event
from opbench.bench.engine.depot import Staged
from opbench.bench.engine.engine import Engine
from opbench.bench.engine.estimator import Question
from opbench.bench.engine.program import Program, Timing
from opbench.bench.engine.sampler import Sampler
from opbench.bench.engine.tasks import Promise
from opbench.snippets.compiled import Code
from opbench.snippets.compiler import Compiler
from opbench.snippets.snippet import Strategy

EXACTLY = Question()
_KEPT = 32_000
"""Times. Forms that share a program lie near each other in a sweep."""


class SnippetTimer:
    def __init__(
        self, sampler: Sampler, engine: Engine[Staged], compiler: Compiler, retired: Sequence[Event] = ()
    ) -> None:
        self._state = compiler.state
        self._sampler, self._engine, self._retired = sampler, engine, retired
        self.harness, self.tasks = sampler.harness, engine.tasks
        self.tolerance = engine.precision.tolerance
        self._priority = 0
        self._known: dict[int, Timing] = {}
        self._under_way: dict[tuple[int, Question], Promise[Timing]] = {}

    @property
    def is_counted(self) -> bool:
        return self._sampler.scale.is_counter

    @property
    def issue_width(self) -> int:
        baseline = self._engine.canary.baseline
        return round(1 / baseline.issue) if baseline else self.harness.least_canary_rate

    def unhurried(self) -> Self:
        """The same timer, for code that gets scarce quiet only after the code of figures."""
        other = copy(self)
        other._priority = 1
        return other

    def forgetful(self) -> Self:
        """The same timer, with none of the times that are known so far."""
        other = copy(self)
        other._known = {}
        return other

    def time(self, code: Code, question: Question = EXACTLY) -> Timing:
        """Cycles for one instance. Raises FaultError."""
        key = hash(
            (code.block, code.instances, code.contents, code.memory, code.strategy.is_chain, question.effort)
        )
        if known := self._known.get(key):
            return known
        if promise := self._under_way.get((key, question)):
            return self.tasks.result(promise)
        promise = self._under_way[key, question] = Promise()
        try:
            timing = self.time_afresh(code, question)
        except Exception as error:
            self.tasks.keep(promise, error)
            raise
        finally:
            del self._under_way[key, question]
        self.tasks.keep(promise, timing)
        if not timing.doubt and not question.is_rough(timing.cycles):
            self._known[key] = timing
            if len(self._known) > _KEPT:
                for oldest in list(islice(self._known, _KEPT // 4)):
                    del self._known[oldest]
        return timing

    def time_afresh(self, code: Code, question: Question = EXACTLY) -> Timing:
        # Neither a chain nor the NOPs between its links draw enough current to be throttled.
        is_sparse = code.strategy.is_chain or code.strategy is Strategy.SPACED
        return self._engine.time(
            self._sampler.stage(self.program(code)),
            0 if is_sparse else code.instructions / code.instances,
            code.has_stores,
            # Code without memory settles in the fewest visits.
            Question(
                *question[:-1], question.priority + self._priority + bool(code.memory) + code.has_stores
            ),
        )

    def registers_after(self, code: Code) -> bytes:
        staged = self._sampler.stage(self.program(code))
        self._engine.time(staged, 1, code.has_stores, Question(below=float("inf")))
        return staged.saved_state

    def retired(self, code: Code) -> list[float]:
        """Instructions and then micro-operations for one instance, so far as there are counters for them."""
        count = partial(self._sampler.count, self.program(code))
        return [round(count(event), 2) for event in self._retired if code.instructions == code.instances]

    def program(self, code: Code) -> Program:
        units, state = (int(code.touched_units, 16), int(code.live_units, 16)), self._state(code.contents)
        return Program(
            code.block, code.instructions, code.instances, *units, state, code.memory, code.strategy.is_chain
        )
