"""Measures the replay of a large xplane that is mostly other events. Linux only.

python bench/large_xplane.py [--megabytes 1000] [--allocations 100000]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from measure import ROOT
from measured_replay import measure_replay

sys.path.append(str(ROOT / "tests" / "support"))
from xplane_writer import Plane, field, prefix

CAPACITY = 33_550_237_696
SIZE = 4096
DEPTH = 100


def memory_events(plane: Plane, allocations: int) -> bytes:
    """A stack of equal buffers that fills and empties, as a TPU would place it."""
    events = bytearray()
    for time in range(2 * allocations):
        height = time % (2 * DEPTH)
        rising = height < DEPTH
        live = height + 1 if rising else 2 * DEPTH - height - 1
        stats = {
            "index_on_host": 0,
            "addr": CAPACITY - SIZE * (live if rising else live + 1),
            "bytes_allocated": SIZE * live,
            "bytes_available": CAPACITY - SIZE * live,
        }
        if rising:
            stats |= {"requested_bytes": SIZE, "allocation_bytes": SIZE}
        events += plane.event("MemoryAllocation" if rising else "MemoryDeallocation", time, stats)
    return bytes(events)


def write_capture(path: Path, size: int, allocations: int) -> None:
    """One line holds everything, which is the worst case: no pass can skip it."""
    plane = Plane()
    start = field(3, 1_700_000_000_000_000_000) + memory_events(plane, allocations)
    others = b"".join(
        plane.event(f"span {i % 500}", i * 7, {"run_id": i, "detail": "x" * 20}, duration_ps=2)
        for i in range(20_000)
    )
    repeats = max(size - len(start), 0) // len(others) + 1
    line_size = len(start) + repeats * len(others)
    head = plane.start + prefix(3, line_size)
    with path.open("wb") as file:
        file.write(prefix(1, len(head) + line_size + len(plane.metadata())) + head + start)
        for _ in range(repeats):
            file.write(others)
        file.write(plane.metadata())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--allocations", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "large.xplane.pb"
        write_capture(path, options.megabytes * 10**6, options.allocations)
        measure_replay(path)


if __name__ == "__main__":
    main()
