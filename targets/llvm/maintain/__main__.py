"""Makes the tables from the pinned LLVM release. docs/adding-a-target.md says what it needs."""

import argparse
import sys
import tempfile
from pathlib import Path

from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.llvm import x86_names
from opbench.targets.llvm.maintain.isas import ISAS
from opbench.targets.llvm.maintain.llvm import ARCHIVE, Llvm
from opbench.targets.llvm.maintain.tables import TableMaker, write
from opbench.targets.llvm.table import FOLDER, path_of

_NAMES = (*(isa.name for isa in ISAS), x86_names.TABLE)


def _make(name: str, llvm: Llvm) -> object:
    if name == x86_names.TABLE:
        from opbench.targets.llvm.maintain import x86  # Only this table needs iced-x86.

        return x86.make(llvm)
    isa = next(isa for isa in ISAS if isa.name == name)
    return TableMaker(isa, llvm.read_records(isa.source), llvm).make()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m opbench.targets.llvm.maintain", description=__doc__)
    parser.add_argument("archive", type=Path, help=f"Debian's {ARCHIVE}")
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(_NAMES)}; all if none")
    parser.add_argument(
        "-o", "--output", type=Path, default=FOLDER, help="a folder; the package's by default"
    )
    args = parser.parse_args()
    try:
        if unknown := sorted(set(args.tables) - set(_NAMES)):
            raise InputError(f"there is no table named {unknown[0]}; there are {', '.join(_NAMES)}")
        args.output.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as work:
            llvm = Llvm.prepare(args.archive, Path(work))
            (args.output / "LICENSE.txt").write_bytes(Path(work, "llvm/LICENSE.TXT").read_bytes())
            for name in args.tables or _NAMES:
                write(_make(name, llvm), path := path_of(name, args.output))
                print(f"{path}: {path.stat().st_size} bytes", flush=True)
    except (OpbenchError, OSError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return getattr(error, "exit_status", 1)
    return 0


if __name__ == "__main__":
    sys.exit(main())
