"""Times random mixes of five independent forms, and scores a run's ports and llvm-mca at predicting them.

Each mix has an integer form, a vector form, a form that uses memory and two more, drawn from all that have
ports in the run, but for those that would chain through a fixed register. llvm-mca gets the very code that
was timed. Run it on the CPU that the run is of. Exits with 1 if the goal is missed.
"""

import argparse
import random
import re
import statistics
import sys

from opbench.bench.engine.budget import TimeBudget
from opbench.bench.host import topology
from opbench.bench.llvm.tools import newest_tool, require_tool, run_tool
from opbench.bench.ports.gauge import Mix, NoisyError, UntimedError
from opbench.bench.ports.host_machine import HostMachine
from opbench.bench.ports.layout import uops_of
from opbench.bench.ports.model import Demand, cycles, total
from opbench.bench.sweep.options import Options
from opbench.bench.sweep.session import Session
from opbench.results.records.text import ports_text
from opbench.results.store.lookup import RUN_HELP, resolve
from opbench.snippets.subject import subjects
from opbench.targets.errors import OpbenchError
from opbench.targets.llvm_cpus import llvm_cpu_of
from opbench.targets.registers import FLAGS, GENERAL, SPECIAL

GOAL = 0.1
VISITS = 5
"""A mix's time is the least of these: a neighbour can slow it in ways that the canary misses."""
ITERATIONS = 20
"""Of about 300 instructions, so that filling llvm-mca's pipeline costs it about 1%."""


def pools(target, results):
    found = {"integer": [], "vector": [], "memory": []}
    for name in results:
        subject = subjects(target.idioms, target.form(name))[0]
        if not any(v.reads and v.writes and subject.fixed(v) for v in subject.registers):
            files = {v.primary.registers.file for v in subject.registers} - {GENERAL, FLAGS, SPECIAL}
            uses_memory = any(memory.reads or memory.writes for memory in subject.memories)
            found["memory" if uses_memory else "vector" if files else "integer"].append(name)
    return list(found.values())


def timed_mixes(session, kinds, count, seed):
    """Each mix's forms, its cycles a round at each visit, its code and how many rounds that holds."""
    chance, machine = (
        random.Random(seed),
        HostMachine(session.core.sampler, session.core.engine, session.core.compiler),
    )
    session.core.engine.watch.begin(TimeBudget(30))
    drawn = []
    while len(drawn) < count:
        names = [chance.choice(pool) for pool in (*kinds, *chance.choices(kinds, k=2))]
        chance.shuffle(names)
        mix = Mix(tuple((name, 1) for name in names))
        # Two of the forms may need one register, or be unfit to run side by side.
        if not isinstance((times := machine.times([mix], careful=True))[0], UntimedError):
            drawn.append((names, mix, times))
    for _, mix, times in drawn * (VISITS - 1):
        times += [x for x in machine.times([mix], careful=True) if not isinstance(x, UntimedError)]
    for names, mix, times in drawn:
        snippet = machine.snippet(mix)
        yield names, times, session.core.compiler.assembler.lines(snippet.code), snippet.instances


def ask_llvm(program, dialect, cpu, lines, rounds):
    """Cycles a round by its simulation and by its resources alone, or None if it cannot read the code."""
    options = [f"-mtriple={dialect.triple}", f"-mcpu={cpu}", f"-iterations={ITERATIONS}"]
    options += [f"-mattr={dialect.features}"] * bool(dialect.features)
    options += ["-instruction-info=false", "-resource-pressure=false"]
    done = run_tool(program, options, "\n".join([dialect.preamble, *lines, ""]))
    found = re.search(r"Instructions: +(\d+)\nTotal Cycles: +(\d+).*RThroughput: +(\S+)", done.stdout, re.S)
    if not found or int(found[1]) != ITERATIONS * len(lines):
        return None
    return int(found[2]) / ITERATIONS / rounds, float(found[3]) / rounds


def report(title, pairs):
    errors = [abs(predicted / measured - 1) for predicted, measured in pairs]
    mean, close = statistics.fmean(errors), sum(error <= GOAL for error in errors) / len(errors)
    median = statistics.median(errors)
    print(f"{title}: {len(errors)} mixes, mean error {mean:.1%}, median {median:.1%}, {close:.0%} within 10%")
    return mean


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help=RUN_HELP)
    parser.add_argument("--mixes", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--worst", type=int, default=5, help="how many of the worst mixes to print")
    parser.add_argument("--llvm-mca", metavar="PROGRAM", help="default: the newest on PATH")
    parser.add_argument("--no-llvm", action="store_true", help="score only the ports")
    args = parser.parse_args()
    try:
        run = resolve(args.run, snippets=False)
        program = None if args.no_llvm else require_tool("llvm-mca", args.llvm_mca, newest_tool)
        results = {form.form: form for form in run.forms if form.ports is not None and form.issue_slots}
        with Session(Options()) as session, topology.pinned(session.cpus[0]):
            if (run.host.cpu, run.host.core) != (session.host.cpu, session.host.core):
                parser.error("the run is of another CPU")
            if not all(kinds := pools(session.target, results)) or args.mixes < 1:
                parser.error("it takes a mix or more, and a run from `opbench ports` for the whole host")
            visits = list(timed_mixes(session, kinds, args.mixes, args.seed))
    except (OpbenchError, NoisyError) as error:
        parser.error(str(error))

    mixes = [(names, min(times), *code) for names, times, *code in visits]

    def predict(names):
        demands = (Demand(uops_of(results[name].ports), results[name].issue_slots) for name in names)
        return cycles(total((demand, 1) for demand in demands), run.issue_width)

    for names, measured, *_ in sorted(mixes, key=lambda x: -abs(predict(x[0]) / x[1] - 1))[: args.worst]:
        print(f"{measured:.2f} cycles, and {predict(names):.2f} predicted:")
        print(*(f"    {name}: {ports_text(results[name].ports)}" for name in names), sep="\n")
    print(f"drawn from {', '.join(str(len(pool)) for pool in kinds)} integer, vector and memory forms")
    ours = [(predict(names), measured) for names, measured, *_ in mixes]
    error = report("opbench", ours)
    report("opbench, against the first visit alone", [(predict(x), times[0]) for x, times, *_ in visits])
    if program:
        cpu = llvm_cpu_of(run.host.core)
        answers = [ask_llvm(program, session.target.dialect, cpu, *code) for _, _, *code in mixes]
        read = [at for at, answer in enumerate(answers) if answer]
        if not read:
            parser.error(f"{program} -mcpu={cpu} read none of the mixes")
        report("opbench, on those that llvm-mca reads", [ours[at] for at in read])
        for index, title in enumerate(("Total Cycles", "Block RThroughput")):
            report(f"llvm-mca's {title}", [(answers[at][index], ours[at][1]) for at in read])
    return 0 if error < GOAL else 1


if __name__ == "__main__":
    sys.exit(main())
