"""From a program's takes to its time. This alone says what is stable. Pure functions of arrays."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from opbench.bench.engine.rounds import Flags, Floats, Indices, mean_where

MOST_TAKES = 8
"""Times the least. Takes that still disagree are then judged as they stand."""
_ROUNDS_A_TAKE = 2
"""Clean rounds that a time needs, for each take that it needs. One round is good to only 2%."""
_COMMONEST = 0.4
"""If no speed has this share of the takes, which of the many is lowest is a matter of luck."""
_NEARLY = 0.25
"""If more takes than this, for each that shows a speed, only nearly do, it is a mere part of a smear."""
_ERROR = 2 / 3
"""Of the tolerance: the standard error that a time may have. Two such times are seldom 5% apart."""
_WHOLE = 0.06, 0.004
"""Cycles, and a share. The timer's step and the clock's error leave no finer sight of a whole number."""


class _Rules(NamedTuple):
    doubtful: int
    """Accidents seldom give a round time, so any other needs this many times the takes. So do odd takes."""
    common: float
    """The lowest speed that this share of the takes show is the time."""
    least_figure: float
    """Cycles. Below this a tolerance stops shrinking, since a loop's own branch adds as much to a run."""


_LOOPS = _Rules(doubtful=4, common=0.08, least_figure=0.5)
"""A loop keeps the rhythm that it starts in, and only some ways in give its best."""
_BURSTS = _Rules(doubtful=3, common=0.2, least_figure=4)
"""A rare low slope may only be a slow short burst."""


class Takes(NamedTuple):
    """A row for each program. Takes in even and in odd columns are from different processes."""

    cycles: Floats
    """NaN where there is none yet."""
    margins: Floats
    """How far each may be off."""
    rounds: Floats
    moments: Floats
    """In seconds."""


class Needs(NamedTuple):
    """Of each program."""

    least: Floats
    """How many takes must agree."""
    expects_round: Flags
    below: Floats
    """As in `Setup`."""
    is_burst: Flags
    instructions: Floats
    """For an instance. In a chain all but one are helpers, whose cycles will be subtracted."""
    is_last: Flags
    """There will be no more takes, so one fewer will do."""


class State(IntEnum):
    OPEN = 0
    AGREED = 1
    """Enough takes agree to plan by, but they may share one moment."""
    STABLE = 2
    SEVERAL_SPEEDS = 3


class Judgement(NamedTuple):
    state: Indices
    cycles: Floats
    spread: Floats
    samples: Floats
    members: Flags
    """The takes that show that time."""
    since: Floats
    """The moment of the first of those."""
    lacking: Floats
    """How many more of those it needs, at least."""


def margin_of(cycles: Floats, step: Floats, rounds: Indices, is_burst: Flags, tolerance: float) -> Floats:
    least = np.where(is_burst, _BURSTS.least_figure, _LOOPS.least_figure)
    return tolerance * np.maximum(cycles, least) + step / np.sqrt(np.maximum(rounds, 1))


def is_round(cycles: Floats) -> Flags:
    """Whole cycles, or whole instances a cycle."""
    rate = np.maximum(cycles, 1 / np.maximum(cycles, 1e-9))
    return np.asarray(np.abs(rate - np.round(rate)) <= _WHOLE[0] + _WHOLE[1] * rate)


def guess_of(old: Floats, times: Floats, is_burst: Flags) -> Floats:
    """With no clean round. A neighbour only slows a loop, but a slope errs either way, so seeks a median."""
    middle = (times := np.sort(times))[np.arange(len(times)), (np.isfinite(times).sum(axis=1) - 1) // 2]
    old = np.where(np.isfinite(old), old, middle)
    return np.where(is_burst, old + np.clip(middle - old, -1 - old, 1) / 4, np.minimum(old, times[:, 1]))


def judge(takes: Takes, needs: Needs, apart: float, tolerance: float) -> Judgement:
    """The takes that agree must come from two processes, and span `apart` seconds."""
    least, expects_round, below, is_burst, instructions, is_last = needs
    doubtful, common, least_figure = np.where(is_burst[:, None], _BURSTS, _LOOPS).T
    counts = (takes.rounds > 0).sum(axis=1)
    agree: Flags = (
        np.abs(takes.cycles[:, :, None] - takes.cycles[:, None])
        <= takes.margins[:, :, None] + takes.margins[:, None]
    )
    alike = np.asarray(agree.sum(axis=2))
    enough: Floats = np.maximum(common * counts, np.minimum(counts, 2))
    members = _lowest_speed(takes, agree, alike >= enough[:, None])
    weights, size = takes.rounds * members, members.sum(axis=1)
    cycles, samples = mean_where(takes.cycles, weights), weights.sum(axis=1)
    distances = takes.cycles - cycles[:, None]
    spread = np.sqrt(mean_where(distances**2, weights))
    # A take that was slower may have been interrupted. One that was faster calls for all of them.
    faster = (~members & (distances < 0) & (takes.rounds >= _ROUNDS_A_TAKE)).sum(axis=1)
    is_distinct = (~members & (np.abs(distances) < 3.5 * takes.margins)).sum(axis=1) <= _NEARLY * size
    # The timer's steps leave an error, however well a few takes happen to agree.
    steps = mean_where(takes.margins, weights) - tolerance * np.maximum(cycles, least_figure)
    error = np.maximum(spread / np.sqrt(np.maximum(size - 1, 1)), steps / 1.5 / np.sqrt(np.maximum(size, 1)))
    is_sharp = (
        error <= _ERROR * tolerance * np.maximum(cycles - (instructions - 1) * is_burst, least_figure)
    ) | (least == 1)
    is_clear = (faster == 0) & (size >= 0.75 * counts) & is_distinct
    is_plain = (size == counts) & (is_round(cycles) | ~expects_round)
    doubtful = np.where(expects_round, doubtful, 2)
    needed = np.where(is_last, np.maximum(least - 1, 2), least * np.where(is_plain, 1, doubtful))
    is_full = counts >= MOST_TAKES * least
    is_common = is_full & (size >= common * counts) & (faster <= 1) & is_distinct
    is_common &= alike.max(axis=1) >= _COMMONEST * counts
    to_plan_by = np.minimum(needed, 2 * least) - 1
    has_agreed = is_common | is_clear & (size >= to_plan_by) & (samples >= _ROUNDS_A_TAKE * to_plan_by)
    is_enough = is_sharp & (is_common | is_clear & (size >= needed) & (samples >= _ROUNDS_A_TAKE * needed))
    since = np.where(members, takes.moments, np.inf).min(axis=1)
    is_apart = np.where(members, takes.moments, -np.inf).max(axis=1) >= since + apart
    is_apart &= members[:, ::2].any(axis=1) & members[:, 1::2].any(axis=1) | (least == 1)
    states = State.STABLE, State.SEVERAL_SPEEDS, State.AGREED
    is_low = (counts >= 2) & ~(takes.cycles + takes.margins >= below[:, None]).any(axis=1)
    is_low &= np.isfinite(below) | (size >= np.maximum(2, counts / 2))
    state = np.select([is_enough & is_apart | is_low, is_full, has_agreed & (size > 0)], states, State.OPEN)
    return Judgement(state, cycles, spread, samples, members, since, np.maximum(needed - size, 1))


def _lowest_speed(takes: Takes, agree: Flags, is_common: Flags) -> Flags:
    """The fastest takes that agree and are common; or else the middle one, with those that agree with it."""
    cycles, rows = takes.cycles, np.arange(len(takes.cycles))
    lowest = agree[rows, np.where(is_common, cycles, np.inf).argmin(axis=1)]
    group = np.where(is_common.any(axis=1, keepdims=True), lowest, takes.rounds > 0)
    # That group begins at its lowest take, so it is centred before it is cut.
    middle = np.argsort(np.where(group, cycles, np.inf))[rows, np.maximum(group.sum(axis=1) - 1, 0) // 2]
    return np.asarray(agree[rows, middle])


def other_speeds(cycles: Floats, margins: Floats, rounds: Floats) -> tuple[float, ...]:
    """Of the takes of one program that do not show its time. One round alone may have been interrupted."""
    groups: list[list[tuple[float, float, float]]] = []
    for take in sorted(zip(cycles.tolist(), margins.tolist(), rounds.tolist(), strict=True)):
        if not groups or take[0] - groups[-1][0][0] > take[1] + groups[-1][0][1]:
            groups.append([])
        groups[-1].append(take)
    seen = (group for group in groups if sum(count for _, _, count in group) >= _ROUNDS_A_TAKE)
    return tuple(sum(take[0] for take in group) / len(group) for group in seen)
