"""The names that people give to TPUs, in the terms of the TPU compiler and of hbmsim."""

from __future__ import annotations

import re
from typing import NamedTuple

from hbmsim.errors import RecorderError

_FLAT = {1: "1x1", 4: "2x2", 8: "2x4", 16: "4x4", 32: "4x8", 64: "8x8", 128: "8x16", 256: "16x16"}
_CUBIC = {4: "2x2x1", 8: "2x2x2", 16: "2x2x4", 32: "2x4x4", 64: "4x4x4", 128: "4x4x8", 256: "4x8x8"}


class _Generation(NamedTuple):
    compiler_name: str
    device_kinds: tuple[str, ...]
    # The number in a slice's name counts cores, which are not always what JAX calls devices.
    cores_per_chip: int
    devices_per_chip: int
    shapes_by_chips: dict[int, str]


_GENERATIONS = {
    "v2": _Generation("v2", ("TPU v2",), 2, 2, _FLAT),
    "v3": _Generation("v3", ("TPU v3",), 2, 2, _FLAT),
    "v4": _Generation("v4", ("TPU v4",), 2, 1, _CUBIC),
    "v5e": _Generation("v5e", ("TPU v5 lite", "TPU v5e"), 1, 1, _FLAT),
    "v5p": _Generation("v5p", ("TPU v5", "TPU v5p"), 2, 1, _CUBIC),
    "v6e": _Generation("v6e", ("TPU v6 lite", "TPU v6e"), 1, 1, _FLAT),
    "7x": _Generation("tpu7x", ("TPU7x",), 2, 2, _CUBIC),
}
_ALIASES = {"v5litepod": "v5e", "trillium": "v6e", "tpu7x": "7x", "v7x": "7x"}


class Slice(NamedTuple):
    generation: str
    devices: int
    topology: str


def parse_slice(name: str) -> Slice:
    """Reads `v5e-8` or `v4-32`. A bare generation is one device."""
    match = re.fullmatch(r"([a-z0-9]+)(?:-([0-9]+))?", name.strip().lower())
    key = _ALIASES.get(match[1], match[1]) if match else ""
    if not match or key not in _GENERATIONS:
        raise RecorderError(
            f"--compile-for: unknown TPU {name!r}; give one of {', '.join(_GENERATIONS)}, "
            "alone or with a size as in v5e-8"
        )
    generation = _GENERATIONS[key]
    shapes = generation.shapes_by_chips
    if match[2] is None:
        return Slice(key, 1, f"{generation.compiler_name}:{shapes[4]}")
    chips_by_size = {chips * generation.cores_per_chip: chips for chips in shapes}
    chips = chips_by_size.get(int(match[2]))
    if chips is None:
        sizes = ", ".join(map(str, chips_by_size))
        raise RecorderError(f"--compile-for: no slice {name!r}; the sizes of {key} are {sizes}")
    devices = chips * generation.devices_per_chip
    return Slice(key, devices, f"{generation.compiler_name}:{shapes[chips]}")


def generation_of(device_kind: str) -> str | None:
    """hbmsim's name for what JAX calls a `device_kind`."""
    return next((key for key, g in _GENERATIONS.items() if device_kind in g.device_kinds), None)
