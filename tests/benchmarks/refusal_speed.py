"""Gives `opbench run` code far past its limits, and prints the time and memory that each refusal takes."""

import os
import subprocess
import sys
import tempfile
import time

MOST_SECONDS, MOST_MEGABYTES = 2, 300
# Each is a first line, and a piece with how often it is repeated.
INPUTS = {
    "four million lines of nop": ("", "nop\n", 4_000_000),
    "900,000 lines of nop": ("", "nop\n", 900_000),
    "nops on one line": ("", "nop;", 3_000_000),
    "labelled nops": ("", "again: nop\n", 900_000),
    "one .byte": (".byte 0", ",0x90", 3_000_000),
    ".rept": (".rept 4000000; nop; .endr", "", 0),
    "a listing": ("", "  10:\t90\tnop\n", 900_000),
    "hex": ("", "90 ", 4_000_000),
}


def refusal(first, piece, count):
    with tempfile.NamedTemporaryFile("w", suffix=".s") as file:
        print(first + piece * count, file=file, flush=True)
        started = time.monotonic()
        command = [sys.executable, "-m", "opbench.bench", "run", file.name]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            said = process.stderr.read()
            usage = os.wait4(process.pid, 0)[2]
    return said, time.monotonic() - started, usage


def main():
    passed = []
    for name, pieces in INPUTS.items():
        said, seconds, usage = refusal(*pieces)
        megabytes = usage.ru_maxrss / 1000
        print(
            f"{name:26} {seconds:5.2f} s ({usage.ru_utime + usage.ru_stime:.2f} s of CPU) {megabytes:4.0f} MB"
        )
        passed.append("past the limit" in said and seconds < MOST_SECONDS and megabytes < MOST_MEGABYTES)
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
