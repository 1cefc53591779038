"""Times a training step with and without the recorder.

    PYTHONPATH=src/recorder python bench/recorder_overhead.py

The steps compute almost nothing, so the difference is what recording costs.
"""

import os
import statistics
import tempfile
import time

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8"

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import hbmsim

WARM_UP, TIMED = 3, 30


def train_step(params: list[jax.Array], batch: jax.Array) -> tuple[list[jax.Array], jax.Array]:
    return [leaf + 1 for leaf in params], batch.sum()


def milliseconds_a_step(arrays: int, devices: int) -> float:
    split = NamedSharding(Mesh(np.array(jax.devices()[:devices]), "data"), PartitionSpec("data"))
    params = [jax.device_put(np.zeros(64, np.float32), split) for _ in range(arrays)]
    step = jax.jit(train_step, donate_argnums=0)
    seconds = []
    for _ in range(WARM_UP + TIMED):
        start = time.perf_counter()
        params, loss = step(params, jax.device_put(np.ones(8, np.float32), split))
        float(loss)
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds[WARM_UP:])


def main() -> None:
    print(f"JAX {jax.__version__}; median of {TIMED} steps, in milliseconds")
    print("donated arrays  devices     plain  recorded  overhead")
    for arrays, devices in ((10, 1), (100, 1), (1000, 1), (100, 8), (1000, 8)):
        plain = milliseconds_a_step(arrays, devices)
        with tempfile.TemporaryDirectory() as folder, hbmsim.record(f"{folder}/trace.jsonl"):
            recorded = milliseconds_a_step(arrays, devices)
        print(f"{arrays:14} {devices:8} {plain:9.2f} {recorded:9.2f} {recorded - plain:9.2f}")


if __name__ == "__main__":
    main()
