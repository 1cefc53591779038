"""Stand-ins for large arrays: zeros that take address space but no memory."""

from __future__ import annotations

import math
import mmap
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax._src.sharding_impls import SingleDeviceSharding

from hbmsim.jax_backend.programs import Program
from hbmsim.shapes import dtype_name

# Smaller programs run, so that counters, random keys and schedules keep their true values.
LARGE_BYTES = 1 << 20
NOTE = (
    "This is a dry run: programs and transfers over 1 MiB were skipped and gave zeros, "
    "so a branch on their values may have gone another way."
)
_SMALLEST_MAPPING = 1 << 14
# Linux otherwise refuses a mapping that is larger than the machine's memory.
_MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)


def untouched_zeros(shape: Sequence[int], dtype: Any) -> Any:
    """Page-aligned, so that the CPU client adopts it without a copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _SMALLEST_MAPPING:
        return np.zeros(shape, dtype)
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
    return np.frombuffer(pages, dtype).reshape(shape)


def is_large(array: Any) -> bool:
    return bool(getattr(array, "nbytes", 0) > LARGE_BYTES)


def zeros_to_send(shards: Sequence[Any], devices: Sequence[Any], force_copy: bool) -> list[Any]:
    """What to send instead of `shards`. One that is on its device already is shared, not sent."""
    return [
        shard
        if isinstance(shard, jax.Array) and shard.devices() == {device} and not force_copy
        else untouched_zeros(shard.shape, jax.dtypes.canonicalize_dtype(shard.dtype))
        for shard, device in zip(shards, devices, strict=True)
    ]


def zeros_placed_as(array: Any, sharding: Any, put: Callable[..., Any]) -> Any:
    devices = list(sharding._addressable_device_assignment)
    shape = sharding.shard_shape(array.shape)
    return put(
        array.aval, sharding, [untouched_zeros(shape, array.dtype) for _ in devices], devices
    )


def is_large_program(program: Program) -> bool:
    sizes = program.sizes
    total = sizes.argument_size_in_bytes + sizes.output_size_in_bytes + sizes.temp_size_in_bytes
    return bool(total > LARGE_BYTES)


class SkippedResults:
    """Has the methods of what `execute_sharded` returns, for a program that did not run."""

    def __init__(
        self, program: Program, tokens: int, shardings: Sequence[Any], put: Callable[..., Any]
    ) -> None:
        self._shards = []
        for shape, sharding in zip(program.outputs[tokens:], shardings, strict=True):
            dtype = jax.numpy.dtype(dtype_name(shape.element))
            aval = jax.core.ShapedArray(shape.dimensions, dtype)
            shards = []
            for device in program.executable.local_devices():
                where = SingleDeviceSharding(device, memory_kind=sharding.memory_kind)
                shards.append(put(aval, where, [untouched_zeros(aval.shape, dtype)], [device]))
            self._shards.append(shards)

    def disassemble_into_single_device_arrays(self) -> list[list[Any]]:
        shards, self._shards = self._shards, []
        return shards

    def consume_with_handlers(self, handlers: Sequence[Callable[[Any], Any]]) -> list[Any]:
        outputs = self.disassemble_into_single_device_arrays()
        return [handler(shards) for handler, shards in zip(handlers, outputs, strict=True)]
