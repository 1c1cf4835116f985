"""The front end: how much code it delivers, from where, and what its predictors hold."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from opbench.bench.probe.curves import Sharpness, Step, geometric, plateau
from opbench.bench.probe.curves import steps as steps_of
from opbench.bench.probe.lab import Lab, Stepped, is_mostly_stable, nearly_whole, probed, size_at
from opbench.bench.probe.program import Cell, Program
from opbench.results.records.run import Probed
from opbench.targets.layout import LINE_BYTES
from opbench.targets.probe_kit import CELL, A, B, D

_ISSUED = 120, 240, 360, 480
_NOPS = geometric(256, 48_000, 1.15)
_JUMPS = [*geometric(8, 200, 1.4), *geometric(256, 56_000, 1.15)]
_SPACINGS = 8, 16
"""Bytes from one jump to the next. What counts jumps has one knee for both, and what counts bytes has two."""
_DEPTHS = [*range(2, 72), *range(72, 160, 4)]
_DECODING = Sharpness(rise=1.3, width=2, share=0.85)
_FETCHING = Sharpness(rise=1.18, width=1.35, share=0.2)
_MISSING = Sharpness(rise=1.8, width=1.4, share=0.2)
RETURNING = Sharpness(rise=1.4, width=1.3, share=0.03)
"""Each return that does not fit costs the same, so the knee is at the foot."""
_SAME_KNEE, _FUSED = 1.25, 1.2
_TRAINING_PASSES, _MISPREDICT_TRIES = 4, 5
_RANDOM_BITS, _MULTIPLIER, _SEED = 24, 0xD1342543DE82EF95, 0x9E3779B97F4A7C15
"""A multiplicative generator, of which only the top bits are good."""


def _issue_rate(lab: Lab, filler: bytes) -> Probed:
    """By the slope, which leaves out the loop's own slots."""
    first, *_, last = curve = lab.curve(_ISSUED, (lab.loop(filler * count) for count in _ISSUED))
    rate = (last.x - first.x) / (last.cycles - first.cycles) if last.cycles > first.cycles else 0
    width = nearly_whole(rate, 0.04)
    is_stable = first.is_stable and last.is_stable and width == round(width) > 0
    return probed("issue width", width or None, "a cycle", is_stable, None, curve, "instructions")


def issue_width(lab: Lab) -> list[Probed]:
    """A core may deliver some lengths of NOP a little faster than others. Much faster, it has fused them."""
    fillers = dict.fromkeys((lab.filler, *map(lab.kit.nop, lab.kit.nop_lengths)))
    plain, *others = lab.engine.tasks.each(partial(_issue_rate, lab), fillers)
    unfused = (x for x in others if x.value and plain.value and x.value < _FUSED * plain.value)
    return [max((plain, *unfused), key=lambda x: (x.value or 0, x.stable))]


def _nops(at: int, lab: Lab) -> Stepped:
    nop = lab.kit.nop(lab.kit.nop_lengths[at])
    return lab.stepped(_NOPS, lambda n: lab.loop(nop * n, n, warming_passes=_TRAINING_PASSES), _DECODING)


_NOP_CURVES = partial(_nops, 0), partial(_nops, -1)
"""Of short ones, and of long ones, which a wide decoder may be the only to deliver more slowly."""


def _jumps(spacing: int, lab: Lab) -> Stepped:
    link = _padded(lab, lab.kit.jump(spacing), spacing)
    return lab.stepped(_JUMPS, lambda n: lab.loop(link * n, n, warming_passes=_TRAINING_PASSES), _FETCHING)


_JUMP_CURVES = [partial(_jumps, spacing) for spacing in _SPACINGS]


def _padded(lab: Lab, code: bytes, size: int) -> bytes:
    return code + lab.kit.nop(size - len(code))


class Scaled(NamedTuple):
    steps: Sequence[Step]
    scale: float
    """What each unit of its x stands for."""


def common_step(one: Scaled, other: Scaled) -> list[Step]:
    """The steps of `one` that `other` has at the same place. Both must be stable for one to be."""
    return [
        ours._replace(is_stable=ours.is_stable and theirs.is_stable)
        for ours in one.steps
        for theirs in other.steps
        if _is_near(ours.knee * one.scale, theirs.knee * other.scale)
    ]


def _is_near(one: float, other: float) -> bool:
    return max(one, other) <= _SAME_KNEE * min(one, other)


def instruction_cache(lab: Lab) -> list[Probed]:
    """A step that comes at the same number of bytes in two kinds of code."""
    nops, dense, sparse = lab.engine.tasks.each(lab.once, [_NOP_CURVES[1], *_JUMP_CURVES])
    kinds = [(sparse, _SPACINGS[1]), (dense, _SPACINGS[0]), (nops, lab.kit.nop_lengths[-1])]
    (curve, steps), scale = kinds[0]
    counted = [x.knee for x in common_step(Scaled(steps, 1), Scaled(dense.steps, 1))]
    own = Scaled([step for step in steps if step.knee not in counted], scale)
    found = [x for other, size in kinds[1:] for x in common_step(own, Scaled(other.steps, size))]
    step = min(found, key=lambda step: step.knee, default=None)
    in_bytes = [point._replace(x=point.x * scale) for point in curve]
    return [size_at("L1I size", "bytes", "bytes", in_bytes, step and step._replace(knee=step.knee * scale))]


def op_cache(lab: Lab) -> list[Probed]:
    """The first step in a loop of NOPs, unless it is that of the L1I."""
    curves = lab.engine.tasks.each(lab.once, _NOP_CURVES)
    (cache,), (width,) = lab.once(instruction_cache), lab.once(issue_width)
    stepping = [pair for pair in zip(curves, lab.kit.nop_lengths, strict=False) if pair[0].steps]
    (curve, steps), length = stepping[0] if stepping else (curves[0], 0)
    own = size_at("op cache", "entries", "instructions", curve, steps[0] if steps else None)
    if not own.value:
        return [own]
    if cache.value and _is_near(own.value * length, cache.value):
        return [replace(own, value=None, note="the L1I ran out at the same place, so there may be none")]
    if not cache.value:
        return [replace(own, stable=False, note="it may be the limit of the L1I, which is not known")]
    if steps[0].low * (width.value or 0) * _FUSED < 1:
        return [replace(own, stable=False, note="this core fuses NOPs, so two may have shared an entry")]
    return [own]


def taken_branches(lab: Lab) -> list[Probed]:
    curve, steps = lab.once(_JUMP_CURVES[1])
    flat = plateau(curve, end=steps[0].start if steps else _JUMPS[-1])
    rate = nearly_whole(1 / flat.cycles, 0.08) if flat and flat.cycles else None
    return [probed("taken branches", rate, "a cycle", bool(flat and flat.is_stable), None, curve, "jumps")]


def branch_targets(lab: Lab) -> list[Probed]:
    """The last steep step that comes at the same number of jumps, however far apart they lie."""
    dense, sparse = (Scaled(steps_of(x.curve, _MISSING), 1) for x in map(lab.once, _JUMP_CURVES))
    found = common_step(dense, sparse)
    return [
        size_at(
            "branch targets",
            "entries",
            "jumps",
            lab.once(_JUMP_CURVES[0]).curve,
            found[-1] if found else None,
        )
    ]


def _nested_calls(lab: Lab, depth: int) -> Program:
    """Each function lies in a line of its own, and calls the next. The loop jumps over them all."""
    kit = lab.kit
    inner = kit.keep_link + kit.call(LINE_BYTES - len(kit.keep_link)) + kit.restore_link + kit.back
    lines = [kit.jump(LINE_BYTES * (depth + 1)), *[inner] * (depth - 1), kit.back]
    body = b"".join(_padded(lab, line, LINE_BYTES) for line in lines) + kit.call(-LINE_BYTES * depth)
    return lab.loop(body, depth, warming_passes=_TRAINING_PASSES)


def return_stack(lab: Lab) -> list[Probed]:
    curve = lab.curve(_DEPTHS, map(partial(_nested_calls, lab), _DEPTHS))
    steps = steps_of(curve, RETURNING)
    return [size_at("return stack", "entries", "calls", curve, steps[0] if steps else None)]


def mispredict_penalty(lab: Lab) -> list[Probed]:
    """The least of several, one after another, since a core can stay a little slower at it for a second."""
    found = [_mispredictions(lab) for _ in range(_MISPREDICT_TRIES)]
    least = min(found, key=lambda x: (not x.stable, x.value is None, x.value or 0))
    alike = sum(x.stable and (x.value or 0) <= 1.03 * (least.value or 0) for x in found)
    return [replace(least, stable=alike > 1)]


def _mispredictions(lab: Lab) -> Probed:
    """Branches on bits that are ready early: none set, half at random, and all."""
    kit = lab.kit

    def branches(seed: int, multiplier: int) -> Program:
        before = kit.load(A, CELL) + kit.constant(B, multiplier)
        body = kit.constant(D, 2**64 - 1) + kit.bit_and(D, A) + kit.multiply(A, B)
        body += kit.branch_on_top_bit(D) * _RANDOM_BITS
        length = 8 if multiplier > 1 else 1  # Chance itself needs many branches to even out.
        return lab.loop(body, _RANDOM_BITS, before, kit.store(A, CELL), Cell(words=(seed,)), length)

    programs = branches(0, 1), branches(_SEED, _MULTIPLIER), branches(2**64 - 1, 1)
    never, random, always = curve = lab.curve((0, 50, 100), programs)
    penalty = 2 * random.cycles - never.cycles - always.cycles
    is_stable = random.is_stable and is_mostly_stable(curve)
    return probed("mispredict penalty", round(penalty, 1), "cycles", is_stable, None, curve, "% taken")
