"""Asks the TPU compiler how it lays out arguments, and prints a CSV.

    python bench/recorder_padding.py > tests/recorder/measured/padding.csv

Generations that agree on a shape share a row. Sizes follow from the layouts, and their sum is
checked against the compiler's own total for the arguments.
"""

import csv
import math
import re
import sys
from collections.abc import Iterator
from typing import Any

import recorder_tpu  # isort: skip (it sets the environment that JAX reads on import)

import jax
import jax.numpy as jnp

DTYPES = {"f32": jnp.float32, "bf16": jnp.bfloat16, "s8": jnp.int8, "pred": jnp.bool_}
Shape = tuple[int, ...]
SHAPES: list[Shape] = [
    (),
    *((length,) for length in (1, 100, 129, 257, 513, 1025, 3000, 50257)),
    *((rows, 1000) for rows in (1, 2, 3, 5, 9, 17, 33)),
    *((1, 1), (3, 3), (8, 128), (1000, 1), (1000, 3), (56, 256), (100, 100), (130, 130)),
    *((300, 70), (129, 1024), (768, 3072), (50257, 768), (4096, 11008)),
    *((1, 1, 1000), (2, 3, 5), (8, 1024, 1), (7, 100, 200), (1024, 16, 64), (12, 197, 768)),
    *((3, 3, 64, 64), (7, 7, 3, 64), (1, 1, 256, 1024), (128, 3, 224, 224), (64, 224, 224, 3)),
    *((8, 12, 197, 197), (32, 28, 28, 1), (2, 3, 4, 5, 6), (4, 16, 112, 112, 3)),
    (12, 2, 8, 1024, 64),
]
LAYOUT = re.compile(r"\w+\[[\d,]*\](\{([\d,]*):T\(([\d,]+)\)[^}]*\})")


def padded_elements(shape: Shape, minor_to_major: list[int], tile: list[int]) -> int:
    sides = [shape[axis] for axis in reversed(minor_to_major)]
    sides = [1] * (len(tile) - len(sides)) + sides
    tile = [1] * (len(sides) - len(tile)) + tile
    return math.prod(-(-side // step) * step for side, step in zip(sides, tile, strict=True))


def integers(text: str) -> list[int]:
    return [int(word) for word in text.split(",") if word]


def measure(device: str, dtype: Any) -> Iterator[tuple[Shape, str, int]]:
    """Yields (shape, layout, bytes) for every shape."""
    arguments = [jax.ShapeDtypeStruct(shape, dtype) for shape in SHAPES]
    compiled = recorder_tpu.compile_on_one_device(device, lambda *_: 0, *arguments)
    parameters = compiled.as_text().partition("entry_computation_layout=")[2].partition("->")[0]
    total = 0
    for shape, (layout, order, tile) in zip(SHAPES, LAYOUT.findall(parameters), strict=True):
        size = padded_elements(shape, integers(order), integers(tile)) * jnp.dtype(dtype).itemsize
        total += size
        yield shape, layout, size
    reported = compiled.memory_analysis().argument_size_in_bytes
    if total != reported:
        sys.exit(f"{device} {dtype}: the layouts give {total} bytes, the compiler {reported}")


def main() -> None:
    print(recorder_tpu.COMPILER, file=sys.stderr)
    devices_by_row: dict[tuple[str, str, int], list[str]] = {}
    for name, dtype in DTYPES.items():
        for device in recorder_tpu.TOPOLOGIES:
            for shape, layout, size in measure(device, dtype):
                row = (f"{name}[{','.join(map(str, shape))}]", layout, size)
                devices_by_row.setdefault(row, []).append(device)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["devices", "shape", "layout", "bytes"])
    writer.writerows([" ".join(devices), *row] for row, devices in devices_by_row.items())


if __name__ == "__main__":
    main()
