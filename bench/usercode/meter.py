"""Measures one snippet: as a loop if it is one, and on each kind of data that its time may depend on."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from opbench.bench.engine.program import Doubt, FaultError, OutOfTimeError
from opbench.bench.engine.sampler import BODY_INSTRUCTIONS
from opbench.bench.usercode import faults
from opbench.bench.usercode.block_meter import BlockMeter, FailedError, Start
from opbench.bench.usercode.conditions import Conditions
from opbench.bench.usercode.job import TrapError
from opbench.bench.usercode.loop_meter import LoopMeter, UnfitError
from opbench.bench.usercode.measurement import Measurement
from opbench.bench.usercode.staging import Setup, Staging
from opbench.snippets.blocks import body
from opbench.snippets.blocks.areas import Guess
from opbench.snippets.blocks.block import Block
from opbench.snippets.blocks.body import Body
from opbench.snippets.blocks.seeds import Seeds, seeds_to_try
from opbench.snippets.blocks.typed_seeds import typed
from opbench.snippets.blocks.uses import Uses
from opbench.snippets.blocks.values import RANDOM, ZEROS, Data, Type
from opbench.snippets.blocks.whole_loop import is_closed, read_loop
from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.registers import Register
from opbench.targets.user_code import Flow
from opbench.targets.values import ZERO, Content

_LOOP_COPIES = 8
"""With many more, the predictors of loads and stores no longer see what they would in the loop."""
_MOST_GROWTHS = 6


class Meter:
    def __init__(self, staging: Staging, block: Block, conditions: Conditions, timeout: float) -> None:
        assert staging.target.idioms
        self._staging, self._idioms, self._block = staging, staging.target.idioms, block
        self._conditions, self._timeout = conditions, timeout
        self._loop = read_loop(staging.target, block.source) if is_closed(block) else None
        self._loop_uses = (
            Uses(self._loop, self._idioms) if self._loop and conditions.unroll in (None, 1) else None
        )

    def measure(self) -> Measurement:
        """Raises OpbenchError, with the reason, if it will not run."""
        try:
            return self._on_each_data()
        except FailedError as error:
            features = self._staging.harness.features
            raise OpbenchError(faults.describe(error.trap, error.block, features, self._timeout)) from None
        except (OutOfTimeError, TrapError):
            raise OpbenchError(faults.out_of_time(self._timeout)) from None
        except FaultError as error:
            raise OpbenchError(str(error)) from None
        finally:
            self._staging.release()

    def _on_each_data(self) -> Measurement:
        data = self._conditions.data or RANDOM
        found = self._on(data)
        uses = self._loop_uses if found.block.is_loop else self._block_uses
        if self._conditions.working_set and not (found.typed and found.typed.extents):
            found = _noted(
                found, "--working-set changed nothing: no pointer that could be given it moves through memory"
            )
        if not uses or not uses.dependence or not found.typed or found.typed.types <= {Type.POINTER}:
            return found
        found = found._replace(by_data=((data.name, found.timing),))
        if self._conditions.data:
            return found
        self._staging.release()
        try:
            zeros = self._on(ZEROS)
        except (FailedError, FaultError):
            return _noted(found, "it does not run on zeros")
        return found._replace(by_data=(*found.by_data, (ZEROS.name, zeros.timing)))

    def _on(self, data: Data) -> Measurement:
        guess = Guess(data, self._conditions.working_set)
        found = self._with_guess(guess)
        has_floats = found.typed and Type.FLOAT in found.typed.types and not data.content
        if found.timing.doubt is Doubt.DENORMAL and has_floats:
            return _noted(self._with_guess(guess._replace(has_ones=True)), "random floats became denormal")
        return found

    def _with_guess(self, guess: Guess) -> Measurement:
        uses, unroll = self._loop_uses, self._conditions.unroll
        if uses and (found := self._as_loop(uses, guess)):
            return found
        source = self._block.source
        is_loop = bool(self._loop or source.loop)
        meter = BlockMeter(
            self._staging,
            self._block,
            self._block_uses,
            _LOOP_COPIES if is_loop else BODY_INSTRUCTIONS,
            unroll,
        )
        found = meter.measure(self._starts(guess))
        if 0 < len(source.path) < len(source.loop):
            found = found._replace(timing=replace(found.timing, doubt=Doubt.ONE_WAY))
        if unroll:
            return _noted(found, f"it was unrolled {unroll:,} times")
        return (
            _noted(found, "it could not run as a loop of its own, so it was unrolled") if is_loop else found
        )

    def _as_loop(self, uses: Uses, first: Guess) -> Measurement | None:
        base = next(seeds_to_try(uses.block, self._idioms, self._presets))
        for start in _guesses(uses, first._replace(is_fresh=bool(uses.dependence))):
            guess: Guess | None = start
            for _ in range(_MOST_GROWTHS):
                try:
                    return LoopMeter(self._staging, uses, base, guess).measure() if guess else None
                except UnfitError as error:
                    self._staging.release()
                    if not (guess := error.guess):
                        break
        return None

    @cached_property
    def _block_uses(self) -> Uses | None:
        """None where there is nothing to choose, or nothing is ours to choose."""
        block = self._block
        has_more = block.has_addresses or any(x.flow is not Flow.NEXT for x in block.steps)
        is_generated = block.source.annotations.instances is not None
        return Uses(block, self._idioms) if has_more and not is_generated else None

    def _starts(self, first: Guess) -> Iterator[Start]:
        """Memory with one value all over is the last resort, and not where the user has chosen the data."""
        uses, seedings = self._block_uses, seeds_to_try(self._block, self._idioms, self._presets)
        for number, seeds in enumerate(seedings):
            is_chosen = uses and uses.data and (self._conditions.data or first.data != RANDOM)
            if uses and (number == 0 or is_chosen):
                for guess in _guesses(uses, first._replace(is_fresh="branch" in uses.dependence)):
                    found = typed(uses, seeds, guess)
                    yield Start(found.seeds, found)
            if not is_chosen:
                yield Start(seeds)

    @cached_property
    def _presets(self) -> Mapping[Register, Content]:
        """Runs the code from before the loop. If that faults, the loop gets the usual guesses."""
        block, staging = self._block, self._staging
        if not block.preset:
            return {}
        setup = Block(block.source, block.rules, block.setup)
        with suppress(TrapError, InputError):
            attempt = staging.attempt(
                setup,
                Setup(Seeds({}, ZERO, {})),
                lambda at: Body(body.repeated(setup, 1, at), len(setup.code)),
            )
            (state,) = staging.trace(attempt, (1,))
            return {register: staging.harness.content_of(register, state) for register in block.preset}
        return {}


def _guesses(uses: Uses, first: Guess) -> list[Guess]:
    may_tame = "address" in uses.dependence and not first.data.content
    return [first, *[first._replace(is_tame=True)] * may_tame]


def _noted(measurement: Measurement, note: str) -> Measurement:
    return measurement._replace(notes=(*measurement.notes, note))
