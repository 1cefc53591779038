"""`with hbmsim.record(path):`, the self-test, and the dry run."""

import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src import pjit
from jax._src.interpreters import pxla
from jax._src.lib import xla_client
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import hbmsim
from hbmsim.jax_backend.hooks import JaxHooks
from hbmsim.patches import Patches
from traces import Trace


@pytest.fixture
def path(tmp_path):
    gc.collect()
    return tmp_path / "trace.jsonl"


def train_step(x):
    return x + 1


def test_what_ran_before_the_block_is_seen_inside_it(path):
    earlier = jnp.ones((1, 77))
    jitted = jax.jit(train_step)
    functions = [jitted, jitted.lower(earlier).compile(), jax.pmap(train_step)]
    for function in functions * 2:
        function(earlier)
    with hbmsim.record(path):
        for function in functions * 3:
            function(earlier)
    trace = Trace(path)
    assert len([run for run in trace.all("run") if "train_step" in run["program"]]) == 9
    assert trace.named("earlier")[0]["shape"] == "f32[1,77]"
    assert "older than the recording" in trace.notes


def test_jax_is_as_it_was_after_the_block(path):
    before = pxla.ExecuteReplicated.__call__, xla_client.batched_device_put, list(gc.callbacks)
    with hbmsim.record(path), pytest.raises(hbmsim.RecorderError, match="already being recorded"):
        hbmsim.record(path).__enter__()
    written = path.read_bytes()
    assert memoryview(jnp.ones(3)).nbytes == 12
    assert before == (pxla.ExecuteReplicated.__call__, xla_client.batched_device_put, gc.callbacks)
    assert path.read_bytes() == written


def test_an_exception_is_noted_and_passes_through(path):
    with pytest.raises(KeyError), hbmsim.record(path):
        raise KeyError("dense")
    assert Trace(path).events[-1]["text"] == "The script ended with KeyError: 'dense'"


def test_steps_end_the_recording_but_not_the_block(path):
    x = jnp.zeros(())
    with hbmsim.record(path, steps=2, batch_size=12):
        for _ in range(5):
            x = jax.jit(train_step)(x)
    trace = Trace(path)
    assert (int(x), trace.steps(), trace.header["batch_size"]) == (5, [0, 1], 12)


def test_an_array_made_unseen_is_reported(path):
    with hbmsim.record(path):
        jnp.from_dlpack(np.ones(55, np.float32)).block_until_ready()
    trace = Trace(path)
    assert trace.all("alloc", shape="f32[55]")
    assert "DLPack" in trace.notes


def test_a_devices_counters_are_written_at_each_step(path, monkeypatch):
    """The CPU has none, so these figures are constructed."""
    counters = {"bytes_in_use": 512, "bytes_limit": 4096, "largest_free_block_bytes": 3584}
    monkeypatch.setattr(jax.Device, "memory_stats", lambda _: counters | {"num_allocs": 1})
    with hbmsim.record(path):
        for _ in range(3):
            jax.jit(train_step)(1.0)
    trace = Trace(path)
    expected = {"op": "counters", "pool": "0", **counters}
    assert trace.all("counters", pool="0") == [expected] * 4  # and once after the first launch
    assert [event["bytes_in_use"] > 2**20 for event in trace.all("counters", pool="host")] == [
        1
    ] * 3


@pytest.mark.parametrize(
    ("dead", "unseen"),
    [
        ("_get_fastpath_data", "every launch of a jitted function"),
        ("create_cpp_call", "compiled ahead of time"),
        ("batched_device_put", "a transfer"),
        ("batched_copy_array_to_devices_with_sharding", "a copy"),
        ("delete", "a deletion"),
    ],
)
def test_the_self_test_refuses_a_dead_hook(path, monkeypatch, dead, unseen):
    wrap = Patches.wrap
    monkeypatch.setattr(JaxHooks, "has_devices", lambda _: False)
    monkeypatch.setattr(Patches, "wrap", lambda p, o, name, h: name == dead or wrap(p, o, name, h))
    with pytest.raises(hbmsim.RecorderError, match=unseen), hbmsim.record(path):
        pass
    assert not path.exists()


@pytest.mark.parametrize("setting", ["jax_debug_nans", "jax_disable_jit"])
def test_debugging_settings_do_not_fail_the_self_test(path, setting):
    jax.config.update(setting, True)
    try:
        with hbmsim.record(path):
            kept = jnp.ones(55) * 2
    finally:
        jax.config.update(setting, False)
    assert Trace(path).named("kept")[0]["shape"] == f"f32[{kept.size}]"


def test_a_jax_without_a_hooks_place_is_refused(path, monkeypatch):
    monkeypatch.delattr(pjit, "_get_fastpath_data")
    with pytest.raises(hbmsim.RecorderError, match=r"has no jax\._src\.pjit\._get_fastpath_data"):
        hbmsim.record(path).__enter__()


def test_uses_are_not_claimed_if_host_reads_go_unseen(path, monkeypatch):
    monkeypatch.setattr(Patches, "hide_buffer_protocol", lambda *_: None)
    with hbmsim.record(path):
        pass
    assert Trace(path).header["uses"] is False


def sharded_training():
    mesh = Mesh(np.array(jax.devices()), "data")
    split, whole = NamedSharding(mesh, PartitionSpec("data")), NamedSharding(mesh, PartitionSpec())

    def init(key):
        return jax.random.normal(key, (2048, 2048), jnp.bfloat16), jax.random.split(key)

    def step(weights, small, batch):
        jax.debug.callback(lambda: None)
        return weights + batch.mean().astype(weights.dtype), small + 1, weights.sum()

    weights, _keys = jax.jit(init, out_shardings=(split, whole))(jax.random.key(0))
    small = jax.device_put(np.zeros(8192, np.float32), whole)
    for _ in range(2):
        batch = jax.device_put(jax.device_put(np.ones((8, 2**16), np.float32)), whole)
        weights, small, total = jax.jit(step, donate_argnums=(0, 1))(weights, small, batch)
    small = jax.jit(lambda x: x + 1, donate_argnums=0)(small)
    elsewhere = jax.device_put(jnp.ones(2**19), jax.devices()[5])
    return float(total), float(small[0]), float(np.asarray(elsewhere)[0]), int(jnp.arange(4).sum())


def test_a_dry_run_has_the_events_of_a_real_one_but_skips_large_programs(tmp_path):
    results, events = {}, {}
    for dry_run in (False, True):
        jax.clear_caches()
        gc.collect()
        with hbmsim.record(tmp_path / "trace.jsonl", dry_run=dry_run):
            results[dry_run] = sharded_training()
        trace = Trace(tmp_path / "trace.jsonl")
        events[dry_run] = [e for e in trace.events if e["op"] in ("alloc", "free", "run", "use")]
    assert events[True] == events[False]
    assert results[False][0] != 0 and results[False][1:] == (3, 1, 6)
    assert results[True] == (0, 1, 0, 6)
    assert "dry run" in trace.notes


def test_a_dry_run_holds_a_terabyte(path):
    with hbmsim.record(path, dry_run=True):
        huge = jnp.ones((2**19, 2**19))
        huge = jax.pmap(lambda x: x * 2)(huge[None])
        assert np.asarray(huge)[0, -1, -1] == 0
    assert Trace(path).totals()["0"][1] >= 2**40
