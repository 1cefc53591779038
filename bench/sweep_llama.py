"""Times a sweep of Llama-3-8B over 256 batch sizes on all 7 devices. The target is 5 s.

python3 bench/sweep_llama.py
"""

import json
import os
import pathlib
import resource
import subprocess
import time

ROOT = pathlib.Path(__file__).resolve().parents[1]
BINARY = os.environ.get("HBMSIM", str(ROOT / "build" / "hbmsim"))
BATCHES, DEVICES = 256, 7


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(label: str, options: str) -> None:
    command = f"sweep llama-3-8b --batch 1..{BATCHES} --device all --json {options}".split()
    start, used = time.perf_counter(), processor_seconds()
    output = subprocess.run([BINARY, *command], stdout=subprocess.PIPE, check=True).stdout
    seconds, used = time.perf_counter() - start, processor_seconds() - used
    rows = json.loads(output)["rows"]
    if len(rows) != BATCHES * DEVICES:
        raise SystemExit(f"{label}: {len(rows)} rows")
    fitting = sum(row["fits"] for row in rows)
    print(f"{label:26} {seconds:5.2f} s  {used:5.2f} s of CPU  {fitting} of {len(rows)} rows fit")


def main() -> None:
    measure("one device", "")
    # A replay stops at its failure, so this is the slower case.
    measure(
        "sharded, most rows fitting", "--devices 64 --sharding sharded --remat on --sequence 64"
    )


if __name__ == "__main__":
    main()
