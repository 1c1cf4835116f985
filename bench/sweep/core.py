"""All that one core needs to measure forms."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from msgspec import msgpack
from msgspec.structs import replace

from opbench.bench.engine.bursts import longest_burst
from opbench.bench.engine.clock import choose_clock
from opbench.bench.engine.engine import Engine
from opbench.bench.engine.program import precision_named
from opbench.bench.engine.sampler import Sampler
from opbench.bench.engine.series import Series
from opbench.bench.engine.stopwatch import Phase
from opbench.bench.engine.tasks import Promise
from opbench.bench.figures.experiments import Catalogue
from opbench.bench.figures.infer import Inferred, infer
from opbench.bench.figures.measuring import Measured, Request, measure
from opbench.bench.sweep.options import Options
from opbench.snippets import cache
from opbench.snippets.compiler import Compiler
from opbench.snippets.form_code import Library
from opbench.targets import registry


class Results(list[Inferred]):
    """They cross from a core's process as MessagePack, which is ten times as fast as pickling each figure."""

    def __reduce__(self) -> tuple[Callable[[bytes], list[Inferred]], tuple[bytes]]:
        return _unpacked, (msgpack.encode(list(self)),)


def _unpacked(data: bytes) -> list[Inferred]:
    return msgpack.decode(data, type=list[Inferred])


class Core:
    def __init__(self, options: Options, cpu: int) -> None:
        precision = precision_named(options.precision)
        with ExitStack() as stack:
            self.sampler = sampler = stack.enter_context(closing(Sampler(cpu)))
            self.target = registry.host()
            self.engine = engine = Engine(sampler, precision)
            self.clock = choose_clock(sampler, options.clock)
            self.compiler = stack.enter_context(closing(Compiler(self.target, sampler.harness)))
            key = cache.fingerprint(self.target.name, sampler.harness)
            self._cache = stack.enter_context(closing(cache.Cache(cache.default_path(), key)))
            stack.callback(engine.clear)
            self._resources = stack.pop_all()
        self._library = Library(self.compiler, self._cache, options.settings, options.alignment)
        self._catalogue: Promise[Catalogue] | None = None
        self.first_timings, self.timings = engine.first_timings, engine.timings

    def close(self) -> None:
        self._resources.close()

    def move_to(self, cpu: int) -> None:
        self.sampler.move_to(cpu)
        self.compiler.assembler.move_to(cpu)

    def rest(self) -> None:
        self._cache.flush()

    def form_names(self) -> list[str]:
        """Of a whole sweep. They are kept with the code, since listing them takes a while."""
        entry, features = self._cache.entry("user forms"), self.sampler.harness.features
        names = entry.piece(None, list[str], lambda: self.target.user_form_names(features))
        self._cache.save(entry)
        self._cache.flush()
        return names

    def start(self, requests: Sequence[Request]) -> Series:
        stage = self.sampler.stage
        return self.engine.start([stage(block, experiment.setup) for _, experiment, block in requests])

    def work(self, names: Sequence[str]) -> list[Inferred]:
        codes = self._library.forms(names)
        forms = measure(codes, self.catalogue(), self)
        dialect, is_counted = self.target.dialect, self.sampler.calibration.scale.is_counter
        with self.engine.stopwatch.timing(Phase.INFERRING):
            found = [infer(*form, dialect, is_counted) for form in forms]
        return Results(map(self._with_retired, found, forms) if self.clock.retired else found)

    def catalogue(self) -> Catalogue:
        """The first task to ask has the length of a burst found, and the others wait for that."""
        tasks = self.engine.tasks
        if not self._catalogue or not (self._catalogue.is_kept or self._catalogue.waiting):
            self._catalogue = tasks.start(
                lambda: Catalogue(self._library, longest_burst(self.sampler, self.engine))
            )
        return tasks.result(self._catalogue)

    def _with_retired(self, found: Inferred, form: Measured) -> Inferred:
        """With the instructions and micro-operations of an instance, so far as there are counters."""
        loop = form.plan.cases[0].loops[0] if form.plan else ""
        if (
            isinstance(loop, str)
            or not loop.piece
            or not form.timings.of(loop)
            or loop.code.instructions > loop.code.instances
        ):
            return found
        counts = (self.sampler.count(form.code.block(loop.piece), loop.setup, x) for x in self.clock.retired)
        fields = {
            name: round(count, 2) for name, count in zip(("instructions", "uops"), counts, strict=False)
        }
        return found._replace(result=replace(found.result, **fields))
