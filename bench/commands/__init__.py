"""One module for each command, named after it (`import_.py` is `import`).

A module's docstring is its help, in which the lines that start with `opbench ` are examples. It defines
`configure(parser)`, and `execute(args)`, which returns the exit status.
"""

GROUPS = {
    "Measure this CPU": {
        "measure": "Latency and throughput of some instructions",
        "sweep": "Measure every instruction, and store the run",
        "ports": "Find which execution ports instructions use",
        "probe": "Find the sizes of buffers and caches, and the penalties",
        "fleet": "Sweep many machines",
        "doctor": "Say what this host can measure, and how noisy it is",
    },
    "Study your own code": {
        "run": "Time a loop or some instructions in a sandbox",
        "predict": "Predict its cycles on CPUs that you have runs of",
        "decode": "List the instructions and operands of machine code",
    },
    "Keep and read runs": {
        "runs": "List the stored runs",
        "show": "Print a run, or some of its forms",
        "import": "Store runs from files, or other tools' tables",
        "export": "Write a run in another tool's format",
        "delete": "Delete stored runs",
    },
    "Find what differs": {
        "compare": "Show which figures differ between two runs",
        "regressions": "List what got slower for good in each CPU's history",
        "check": "Find and patch errors in LLVM's scheduling model",
        "dashboard": "Write a static site of the runs",
    },
    "Look things up": {
        "describe": "Print what an instruction reads and writes",
        "generate": "Print the code that would measure an instruction",
        "targets": "List the instruction sets",
        "completion": "Print a script that completes commands in your shell",
    },
}
NAMES = tuple(name for group in GROUPS.values() for name in group)
