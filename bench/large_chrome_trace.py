"""Measures the replay of a large PyTorch profiler trace. Linux only.

python bench/large_chrome_trace.py [--megabytes 500] [--spans 6]

Real traces have one memory event for about six others. `--spans 0` is the worst case.
"""

import argparse
import json
import tempfile
from pathlib import Path

from measured_replay import measure_replay

SEGMENT = 0x7F00_0000_0000
SIZE = 4096
DEPTH = 100


def events_at(time: int, spans: int) -> str:
    """One step of a stack of equal buffers that fills and empties, with the spans round it."""
    height = time % (2 * DEPTH)
    rising = height < DEPTH
    live = height + 1 if rising else 2 * DEPTH - height - 1
    where = {"pid": 25000, "tid": 25000, "ts": 1_400_000_000_000.125 + 10 * time}
    args = {
        "Total Reserved": 2 * 2**20,
        "Total Allocated": SIZE * live,
        "Bytes": SIZE if rising else -SIZE,
        "Addr": SEGMENT + SIZE * (live - 1 if rising else live),
        "Device Id": 0,
        "Device Type": 1,
    }
    memory = {"ph": "i", "cat": "cpu_instant_event", "name": "[memory]", **where, "args": args}
    span = {"ph": "X", "cat": "cpu_op", "name": f"aten::op{time % 50}", **where, "dur": 5.5}
    span["args"] = {"External id": time, "Input Dims": [[8, 2048, 1024], [1024, 1024]]}
    return (json.dumps(span) + ",\n") * spans + json.dumps(memory) + ",\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--spans", type=int, default=6, help="for each memory event")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "large.json"
        with path.open("w") as file:
            written, time = file.write('{"traceEvents": [\n'), 0
            while written < options.megabytes * 10**6:
                written += file.write(events_at(time, options.spans))
                time += 1
            file.write("{}]}\n")
        measure_replay(path)


if __name__ == "__main__":
    main()
