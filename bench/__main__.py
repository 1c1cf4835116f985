import sys

from opbench.bench.cli import main

sys.exit(main())
