"""At every phase of a script, the trace's live buffers and bytes are those of live_arrays()."""

import collections
import concurrent.futures
import functools
import gc
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest
from flax import nnx
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def live_totals():
    """Several arrays may share a buffer, so each (device, address) counts once."""
    sizes = collections.defaultdict(dict)
    for array in jax.live_arrays():
        for shard in array.addressable_shards if array.size else ():
            sizes[str(shard.device.id)][shard.data.unsafe_buffer_pointer()] = shard.data.nbytes
    return {pool: (len(each), sum(each.values())) for pool, each in sizes.items()}


@pytest.fixture
def audit(recording):
    def compare():
        gc.disable()  # or something may die between the two counts
        try:
            trace, expected = recording(), live_totals()
        finally:
            gc.enable()
        assert trace.totals() == expected != recording.earlier
        return trace

    return compare


def loss_of(params, batch):
    return jnp.mean(jnp.tanh(batch @ params["w"] + params["b"]) ** 2)


OPTIMIZER = optax.adam(0.1)


def train_step(params, opt_state, batch):
    loss, grads = jax.value_and_grad(loss_of)(params, batch)
    updates, opt_state = OPTIMIZER.update(grads, opt_state)
    return optax.apply_updates(params, updates), opt_state, loss


def initial_params():
    return {"w": jax.random.normal(jax.random.key(0), (32, 16)), "b": jnp.zeros(16)}


@pytest.mark.parametrize("donate", [(), (0, 1)], ids=["kept", "donated"])
@pytest.mark.parametrize("sharded", [False, True], ids=["one_device", "named_sharding"])
def test_jit(audit, tmp_path, donate, sharded):
    mesh = Mesh(np.array(jax.devices()), "data")
    split = NamedSharding(mesh, PartitionSpec("data")) if sharded else jax.devices()[0]
    params = jax.device_put(initial_params(), split)
    audit()
    checkpointer = ocp.StandardCheckpointer()
    checkpointer.save(tmp_path / "checkpoint", params)
    checkpointer.wait_until_finished()
    audit()
    params = checkpointer.restore(tmp_path / "checkpoint", params)
    audit()
    opt_state = OPTIMIZER.init(params)
    audit()
    step = jax.jit(train_step, donate_argnums=donate)
    for _ in range(3):
        batch = jax.device_put(np.ones((8, 32), np.float32), split)
        params, opt_state, loss = step(params, opt_state, batch)
        audit()
    del opt_state, batch
    assert float(jax.jit(loss_of)(params, np.ones((8, 32), np.float32))) != float(loss)
    trace = audit()

    runs = [run for run in trace.all("run") if run["program"].startswith("jit_train_step")]
    assert len(runs) == 3 * (8 if sharded else 1)
    # Two parameters, their two moments each, and Adam's count.
    assert len(set(runs[-1]["inputs"]) & set(runs[-1]["outputs"])) == (7 if donate else 0)
    restored = [alloc for alloc in trace.all("alloc") if "group" in alloc]
    assert len(restored) == 2 * (8 if sharded else 1)
    assert len({alloc["group"] for alloc in restored}) == 1
    assert {"save", "restore", "train"} <= set(trace.phases())


@pytest.mark.parametrize("donate", [(), (0, 1)], ids=["kept", "donated"])
def test_pmap(audit, donate):
    params = initial_params()
    state = jax.tree.map(lambda x: np.stack([x] * 8), (params, OPTIMIZER.init(params)))
    params, opt_state = jax.pmap(lambda x: x)(state)
    audit()
    step = jax.pmap(train_step, donate_argnums=donate)
    for _ in range(3):
        params, opt_state, loss = step(params, opt_state, np.ones((8, 4, 32), np.float32))
        audit()
    first = jax.tree.map(lambda x: x[0], params)
    audit()
    del params, opt_state, loss
    trace = audit()
    assert first["w"].shape == (32, 16)
    assert len(trace.all("run", program="pmap_train_step")) == 3 * 8
    assert trace.steps() == [0, 1, 2]


def test_nnx(audit):
    model = nnx.Sequential(nnx.Linear(8, 16, rngs=nnx.Rngs(0)), nnx.Linear(16, 2, rngs=nnx.Rngs(1)))
    audit()
    optimizer = nnx.Optimizer(model, OPTIMIZER, wrt=nnx.Param)
    audit()

    @nnx.jit
    def train_step(model, optimizer, batch):
        loss, grads = nnx.value_and_grad(lambda m: jnp.mean(m(batch) ** 2))(model)
        # Older optimizers hold their model.
        optimizer.update(*(() if hasattr(optimizer, "model") else (model,)), grads)
        return loss

    for _ in range(3):
        train_step(model, optimizer, np.ones((4, 8), np.float32))
        trace = audit()
    assert trace.steps() == [0, 1, 2]
    kernels = trace.named("model.layers[0].kernel") or trace.named("model.layers.0.kernel")
    assert (kernels[0]["shape"], kernels[0]["role"]) == ("f32[8,16]", "parameters")


def test_effects_and_callbacks(audit):
    seen = []

    @jax.jit
    def chatty(x):
        jax.debug.callback(lambda total: seen.append(float(total)), x.sum(), ordered=True)
        return jax.pure_callback(lambda y: np.asarray(y) * 2, x, x)

    x = jnp.ones(64)
    for _ in range(2):
        x = chatty(x)
        jax.effects_barrier()
        audit()
    assert seen == [64, 128]


@pytest.mark.skipif(not hasattr(jax, "new_ref"), reason="this JAX has no mutable arrays")
def test_mutable_arrays(audit):
    total = jax.new_ref(jnp.zeros(100))

    @jax.jit
    def accumulate(x):
        total[...] += x

    for _ in range(3):
        accumulate(jnp.ones(100))
        audit()
    assert float(total[0]) == 3


def test_threads_that_upload_while_steps_run(audit, request):
    request.addfinalizer(functools.partial(sys.setswitchinterval, sys.getswitchinterval()))
    sys.setswitchinterval(1e-5)  # so that any race shows

    def upload(n):
        return [jax.device_put(np.full(256, n, np.float32)) for _ in range(5)][-1]

    add = jax.jit(lambda total, batch: total + batch, donate_argnums=0)
    total = jnp.zeros(256)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for batch in pool.map(upload, range(100)):
            total = add(total, batch)
    trace = audit()
    assert float(total[0]) == sum(range(100))
    assert len(trace.all("alloc", shape="f32[256]")) == 1 + 100 * 5
