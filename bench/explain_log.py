"""Measures the time and the peak resident memory of `explain` on large logs. Linux only.

python3 bench/explain_log.py [--megabytes 1000]
"""

import argparse
import json
import os
import pathlib
import subprocess
import tempfile
import time

ROOT = pathlib.Path(__file__).resolve().parents[1]
BINARY = os.environ.get("HBMSIM", str(ROOT / "build" / "hbmsim"))
STEP = "I0304 10:11:12.345678 4242 train.py:311] step {0}, loss 2.{0}, memory in use 11.2G, lr 3e-4"
ERROR = "Attempting to allocate 64.00M. That was not possible. There are 12.50M free.; (0x0x0_HBM0)"
LAST_ERROR = (
    "Attempting to reserve 11.35G at the bottom of memory. That was not possible. "
    "There are 12.18G free, 0B reserved, and 10.52G reservable."
)


def measure(label: str, lines: list[str], separator: str, megabytes: int) -> None:
    block = "".join(line + separator for line in lines).encode()
    repeats = -(-megabytes * 10**6 // len(block))
    with tempfile.NamedTemporaryFile() as log:
        for _ in range(repeats):
            log.write(block)
        log.write(LAST_ERROR.encode())
        log.flush()
        start = time.perf_counter()
        process = subprocess.Popen([BINARY, "explain", "--json", log.name], stdout=subprocess.PIPE)
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    found = sum(error["count"] for error in json.loads(output)["errors"])
    if status != 0 or found != repeats * lines.count(ERROR) + 1:
        raise SystemExit(f"{label}: found {found} errors, with status {status}")
    size = repeats * len(block) / 1e6
    print(
        f"{label:20} {size:6.0f} MB  {seconds:6.2f} s  {size / seconds:6.0f} MB/s  "
        f"peak resident memory {usage.ru_maxrss / 1024:.0f} MiB  errors {found:,}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    megabytes = parser.parse_args().megabytes
    steps = [STEP.format(step) for step in range(10_000)]
    measure("training log", steps, "\n", megabytes)
    measure("with no newlines", steps, " ", megabytes)
    measure("nothing but errors", [ERROR] * 1000, "\n", megabytes)


if __name__ == "__main__":
    main()
