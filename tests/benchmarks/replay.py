"""Replays traces through the estimator, or records one, so that a changed rule is tried on every known CPU.

    python tests/benchmarks/replay.py [TRACE...]       # default: those in tests/bench/engine/traces
    python tests/benchmarks/replay.py --record zen3-busy.npz --quiet 0.02

Exits with status 1 if one trial in 1,000 gives a figure that is stable and wrong.
"""

import argparse
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from opbench.bench.engine import visits
from opbench.bench.engine.rounds import Rounds
from opbench.bench.sweep.choice import named_forms
from opbench.bench.sweep.options import Options
from opbench.bench.sweep.session import Session
from opbench.snippets.cache import Cache
from opbench.snippets.compiled import CaseKey, PairKey, Shape
from opbench.snippets.form_code import FormCode
from support import traces
from support.host import IS_X86

FORMS = (
    [
        "add reg64, reg64",
        "imul reg64, reg64",
        "mulpd xmm, xmm",
        "paddd xmm, xmm",
        "mov reg64, mem64",
        "mov mem64, reg64",
    ]
    if IS_X86
    else ["ADDXrs", "MADDXrrr", "FMULv2f64", "ADDv4i32", "LDRXui", "STRXui"]
)
VISITS = 6000
"""In a trace: a fifth of a second."""


def codes(session):
    for forms in named_forms(session.target, FORMS).values():
        code = FormCode(session.core.compiler, Cache(None), forms[0].name)
        yield f"{code.name}: throughput", code.parallel(CaseKey())[0]
        for pair in code.case(CaseKey()).pairs:
            if not pair.from_memory:
                chain = code.chain(PairKey(CaseKey(), pair.source, pair.destination), Shape())
                yield f"{code.name}: {pair.source} -> {pair.destination}", chain.code
                break


def record(path, share, seconds):
    """Keeps the stretch that was nearest to that quiet. The truth is from the wholly clean visits."""
    with Session(Options(clock="calibrated")) as session, closing(session.core.compiler):
        sampler, canary = session.core.sampler, session.core.engine.canary
        names, blocks = zip(*codes(session), strict=True)
        staged = [sampler.stage(session.core.timer.program(code)) for code in blocks]
        kernel_of = np.arange(VISITS) % len(staged)
        best, truths, until = None, [[] for _ in staged], time.monotonic() + seconds
        while time.monotonic() < until:
            rounds = sampler.visit([staged[kernel] for kernel in kernel_of]).rounds
            canary.learn(
                samples := visits.clocked(rounds, sampler.scale, visits.calibrate(rounds, sampler.scale))
            )
            clean = visits.clean_rounds(visits.clean_canaries(samples, canary.baseline))
            for kernel, truth in enumerate(truths):
                truth += samples.times[clean.all(axis=1) & (kernel_of == kernel)].mean(axis=1).tolist()
            if not best or abs(clean.mean() - share) < abs(best[0] - share):
                best = clean.mean(), Rounds(*rounds)
    if min(map(len, truths)) < 100:
        sys.exit("the core was too seldom quiet to tell the true times; record for longer")
    kernels = [
        traces.Kernel(name, code.strategy.is_chain, code.has_stores, *np.percentile(truth, [2, 75]).round(3))
        for name, code, truth in zip(names, blocks, truths, strict=True)
    ]
    rules = sampler.harness.least_canary_rate, sampler.harness.has_whole_rates
    traces.Trace(path.stem, kernels, kernel_of, best[1], sampler.scale, *rules).save(path)
    print(f"{path}: quiet {best[0]:.1%} of the time")


def replay(trace, trials, rounds, shows_kernels):
    chance, canary, rows = np.random.default_rng(0), trace.new_canary(), []
    for at, kernel in enumerate(trace.kernels):
        timings = [traces.trial(trace, at, rounds, canary, chance) for _ in range(trials)]
        stable = [timing.cycles for timing in timings if not timing.doubt]
        rows.append((kernel, len(stable), [x for x in stable if not kernel.is_right(x)]))
    total, wrong = trials * len(rows), sum(len(misses) for *_, misses in rows)
    chains = [count / trials for kernel, count, _ in rows if kernel.is_latency and not kernel.has_stores]
    print(
        f"{trace.name}: quiet {traces.quiet_share(trace):.1%}, {sum(x[1] for x in rows) / total:.1%} stable, "
        f"{np.mean(chains):.1%} of latencies without stores, {wrong} of {total:,} trials stable and wrong"
    )
    for kernel, count, misses in rows if shows_kernels else ():
        print(f"    {kernel.name:44}{count / trials:7.1%}", *(f"{x:.2f}" for x in misses[:8]))
    return wrong < total / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("traces", nargs="*", type=Path, default=sorted(traces.OWN.glob("*.npz")))
    parser.add_argument("--trials", type=int, default=250, help="for each kernel")
    parser.add_argument("--rounds", type=int, default=2000, help="at most, for a figure")
    parser.add_argument(
        "--kernels", action="store_true", help="a line for each kernel, with its wrong figures"
    )
    parser.add_argument("--record", type=Path, metavar="FILE.npz")
    parser.add_argument("--quiet", type=float, default=0.02, help="the share of quiet to look for")
    parser.add_argument("--seconds", type=float, default=30, help="for how long to look")
    args = parser.parse_args()
    if args.record:
        return record(args.record, args.quiet, args.seconds)
    return int(not all([replay(traces.load(x), args.trials, args.rounds, args.kernels) for x in args.traces]))  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
