"""On the PYTHONPATH, this gives every core's engine the neighbour of the trace that `NEIGHBOUR` names."""

import os
import sys
from pathlib import Path

if {"opbench.bench", "opbench.bench.engine.pool"} & set(sys.orig_argv):
    sys.path.append(str(Path(__file__).parents[2]))
    from opbench.bench.engine.engine import Engine
    from support.simulated_neighbour import Neighbour

    neighbour = Neighbour(Path(os.environ["NEIGHBOUR"]), float(os.environ.get("NEIGHBOUR_PIECE", 0)))
    Engine.sampled = lambda *given: neighbour.sampled(*given)
