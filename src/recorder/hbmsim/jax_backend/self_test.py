"""Checks that the hooks fire. They sit on JAX's private parts, and a dead one is silent."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax._src.interpreters import pxla
from jax._src.lib import xla_client
from jax._src.sharding_impls import SingleDeviceSharding

from hbmsim.errors import RecorderError
from hbmsim.trace_file import Event

# A fast path takes over from the second call.
_CALLS = 3


def run_self_test(events: list[Event], settle: Callable[[], object]) -> bool:
    """Works JAX while a recorder appends to `events`. Returns whether host reads are seen."""

    def caused(op: str, action: Callable[[], object]) -> list[Event]:
        settle()
        events.clear()
        action()
        settle()
        return [event for event in events if event["op"] == op]

    def require(passed: object, what: str) -> None:
        if not passed:
            raise RecorderError(
                f"JAX {jax.__version__} cannot be recorded: the self-test did not see {what}; "
                "docs/recording.md lists the versions that work"
            )

    def hbmsim_self_test(x: Any) -> Any:
        return x + x

    def runs_of(function: Callable[[Any], Any]) -> list[Event]:
        def launch_repeatedly() -> None:
            for _ in range(_CALLS):
                held[0] = function(held[0])

        return caused("run", launch_repeatedly)

    devices = jax.local_devices()
    held: list[Any] = []
    ones = np.ones((1, 8), np.float32)
    births = caused("alloc", lambda: held.append(jax.device_put(ones, devices[0])))
    require(len(births) == 1 and births[0]["shape"] == "f32[1,8]", "a transfer to a device")
    if len(devices) > 1:
        elsewhere = SingleDeviceSharding(devices[1])
        move = [elsewhere], [None], [xla_client.ArrayCopySemantics.REUSE_INPUT], held
        require(caused("alloc", lambda: pxla.shard_args(*move)), "a copy between devices")

    donating = jax.jit(hbmsim_self_test, donate_argnums=0)
    runs = runs_of(donating)
    require(len(runs) == _CALLS, "every launch of a jitted function")
    require(all(run["inputs"] == run["outputs"] != [] for run in runs), "a donation")
    runs = runs_of(donating.lower(held[0]).compile())
    require(len(runs) == _CALLS, "every launch of a function compiled ahead of time")
    if jax.process_count() == 1:  # otherwise pmap would involve the other processes
        runs = runs_of(jax.pmap(hbmsim_self_test, devices=devices[:1]))
        require(len(runs) >= _CALLS, "every launch of a pmap")

    held[:] = [jax.device_put(ones, devices[0]) for _ in range(2)]
    reads_are_seen = bool(caused("use", lambda: np.asarray(held[0]).sum()))
    require(caused("free", held[1].delete), "a deletion")
    require(caused("free", held.clear), "the death of an array")
    return reads_are_seen
