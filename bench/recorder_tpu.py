"""What the scripts that measure the TPU compiler share. They need libtpu but no TPU."""

import os

# Without this libtpu asks the cloud metadata server about its host.
os.environ["TPU_SKIP_MDS_QUERY"] = "1"
os.environ["JAX_PLATFORMS"] = "cpu"

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import jax
from jax.experimental import topologies

TOPOLOGIES = {
    "v2": "v2:2x2",
    "v3": "v3:2x2",
    "v4": "v4:2x2x1",
    "v5e": "v5e:2x2",
    "v5p": "v5p:2x2x1",
    "v6e": "v6e:2x2",
    "7x": "tpu7x:2x2x1",
}
COMPILER = f"jax {version('jax')} libtpu {version('libtpu')}"


def compile_on_one_device(
    device: str, function: Callable[..., Any], *arguments: Any, donate: tuple[int, ...] = ()
) -> Any:
    """Compiles `function` for one device of a TPU generation; only shapes are needed."""
    # A v4 chip is one device on Cloud TPU, but two unless the compiler is told so.
    chip = {"chip_config_name": "megacore"} if device == "v4" else {}
    first = topologies.get_topology_desc(TOPOLOGIES[device], "tpu", **chip).devices[0]
    sharding = jax.sharding.SingleDeviceSharding(first)
    placed = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding), arguments
    )
    return jax.jit(function, donate_argnums=donate, keep_unused=True).lower(*placed).compile()
