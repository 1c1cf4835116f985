from contextlib import closing

import pytest

from opbench.bench.sweep.options import Options
from opbench.bench.usercode.batch import Batch
from opbench.snippets.sources.reader import Reader
from opbench.targets import registry


@pytest.fixture(scope="module")
def batch():
    with Batch(Options(precision="quick"), timeout=20, allow_unsandboxed=False) as made:
        yield made


@pytest.fixture(scope="module")
def run(batch):
    """The result of a text with one snippet. All of a module's snippets share a parent and a worker."""
    with closing(Reader(registry.host())) as reader:

        def result_of(text):
            sources = list(reader.assembly(text.replace("@", "# LLVM-EXEGESIS-"), "a.s", "a.s"))
            return next(batch.measure(sources))[1].result

        yield result_of
