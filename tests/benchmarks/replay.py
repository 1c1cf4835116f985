"""Replays traces through the engine, or records one, so that a changed rule is tried on every known CPU.

    python tests/benchmarks/replay.py [TRACE...]       # default: those in tests/bench/engine/traces
    python tests/benchmarks/replay.py --record zen3-busy.npz --quiet 0.02

Exits with status 1 if one trial in 1,000 gives a figure that is stable and wrong.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from opbench.bench.engine.budget import TimeBudget
from opbench.bench.engine.rounds import Rounds, clocked
from opbench.bench.engine.sizing import passes_for
from opbench.bench.figures.plan import Plan
from opbench.bench.sweep.choice import named_forms
from opbench.bench.sweep.options import Options
from opbench.bench.sweep.session import Session
from opbench.snippets.compiled import CaseKey, PairKey, Shape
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


def experiments(session):
    catalogue = session.core.catalogue()
    for forms in named_forms(session.target, FORMS).values():
        (code,) = catalogue.library.forms([forms[0].name])
        case = Plan(known := catalogue.of(code.template)).cases[0]
        yield f"{code.name}: throughput", code, case.loops[0]
        for pair in [x for x in case.outline.pairs if not x.from_memory][:1]:
            chain = known.chain(PairKey(CaseKey(), pair.source, pair.destination), Shape())
            yield f"{code.name}: {pair.source} -> {pair.destination}", code, chain


def record(path, share, seconds):
    """Keeps the stretch that was nearest to that quiet. The truth is from the wholly clean visits."""
    with Session(Options(clock="calibrated")) as session:
        sampler, engine, chance = session.core.sampler, session.core.engine, np.random.default_rng(0)
        engine.watch.begin(TimeBudget(seconds))
        chosen, scale = list(experiments(session)), sampler.calibration.scale
        staged = [sampler.stage(code.block(x.piece), x.setup) for _, code, x in chosen]
        engine.first_timings(series := engine.start(staged))
        kernel_of = np.arange(VISITS) % len(staged)
        rows, batch = engine.table.rows[series.slots][kernel_of], [staged[kernel] for kernel in kernel_of]
        best, truths, until = None, [[] for _ in staged], time.monotonic() + seconds
        while time.monotonic() < until:
            passes = passes_for(rows["pace"], np.ones(VISITS), rows["long"] - rows["short"], chance)
            ticks = sampler.visit(batch, passes, np.zeros(VISITS, int), np.zeros(VISITS, int)).ticks
            instances = passes * np.stack((rows["short"], rows["long"]), axis=1)
            rounds = Rounds.of_scripts(ticks, instances, rows["short"] == rows["long"])
            engine.canary.learn(samples := clocked(rounds, scale))
            clean = engine.canary.clean_rounds(samples)
            for kernel, truth in enumerate(truths):
                truth += samples.times[clean.all(axis=1) & (kernel_of == kernel)].mean(axis=1).tolist()
            if not best or abs(clean.mean() - share) < abs(best[0] - share):
                best = clean.mean(), rounds
    if min(map(len, truths)) < 100:
        sys.exit("the core was too seldom quiet to tell the true times; record for longer")
    kernels = [
        traces.Kernel(name, bool(x.setup.bursts), x.code.has_stores, *np.percentile(truth, [10, 75]).round(3))
        for (name, _, x), truth in zip(chosen, truths, strict=True)
    ]
    rules = sampler.harness.least_issue_width, sampler.harness.has_whole_rates
    traces.Trace(path.stem, kernels, kernel_of, best[1], scale, *rules).save(path)
    print(f"{path}: quiet {best[0]:.1%} of the time")


def replay(trace, trials, rounds, shows_kernels):
    rows = []
    for kernel, timings in zip(trace.kernels, traces.Replay(trace).trials(trials, rounds), strict=True):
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
    parser.add_argument("--rounds", type=int, default=4000, help="for a figure, on average")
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
