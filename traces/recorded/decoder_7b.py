"""Adam training of a decoder with 7.0 billion f32 parameters: 84 GB of state, for a dry run.

The layers are stacked and scanned with remat, and every matrix is split over the devices.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

VOCABULARY, WIDTH, MLP_WIDTH, HEADS, LAYERS = 64000, 4096, 11008, 32, 32
BATCH, SEQUENCE = 8, 1024
SHAPES = {
    "embed": (VOCABULARY, WIDTH),
    "head": (WIDTH, VOCABULARY),
    "layers": {
        **dict.fromkeys(("query", "key", "value", "out"), (LAYERS, WIDTH, WIDTH)),
        **dict.fromkeys(("gate", "up"), (LAYERS, WIDTH, MLP_WIDTH)),
        "down": (LAYERS, MLP_WIDTH, WIDTH),
    },
}
mesh = Mesh(np.array(jax.devices()), "data")
by_example = NamedSharding(mesh, PartitionSpec("data"))
optimizer = optax.adam(1e-4)


def placement(leaf):
    axes = [None] * (leaf.ndim - 2) + ["data"] if leaf.ndim > 1 else []
    return NamedSharding(mesh, PartitionSpec(*axes))


def norm(x):
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)


def block(x, weights):
    x = jax.lax.with_sharding_constraint(x, by_example)
    w = jax.tree.map(lambda weight: weight.astype(jnp.bfloat16), weights)
    heads = [
        (norm(x) @ w[n]).reshape(BATCH, SEQUENCE, HEADS, -1) for n in ("query", "key", "value")
    ]
    x += jax.nn.dot_product_attention(*heads, is_causal=True).reshape(x.shape) @ w["out"]
    return x + (jax.nn.silu(norm(x) @ w["gate"]) * (norm(x) @ w["up"])) @ w["down"], None


def loss_of(params, batch):
    x = params["embed"][batch[:, :-1]].astype(jnp.bfloat16)
    x, _ = jax.lax.scan(jax.checkpoint(block), x, params["layers"])
    logits = jax.lax.with_sharding_constraint(norm(x) @ params["head"], by_example)
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch[:, 1:]).mean()


def init_state(key):
    shapes, tree = jax.tree.flatten(SHAPES, is_leaf=lambda node: isinstance(node, tuple))
    keys = jax.random.split(key, len(shapes))
    params = tree.unflatten(
        0.02 * jax.random.normal(k, s) for k, s in zip(keys, shapes, strict=True)
    )
    return params, optimizer.init(params)


def train_step(params, opt_state, batch):
    loss, grads = jax.value_and_grad(loss_of)(params, batch)
    updates, opt_state = optimizer.update(grads, opt_state)
    return (optax.apply_updates(params, updates), opt_state), loss


key = jax.random.key(0)
placements = jax.tree.map(placement, jax.eval_shape(init_state, key))
params, opt_state = jax.jit(init_state, out_shardings=placements)(key)
print(f"{sum(leaf.size for leaf in jax.tree.leaves(params)):,} parameters")
train = jax.jit(train_step, donate_argnums=(0, 1), out_shardings=(placements, None))
for step in range(3):
    batch = jax.device_put(np.zeros((BATCH, SEQUENCE + 1), np.int32), by_example)
    (params, opt_state), loss = train(params, opt_state, batch)
    print(f"step {step}: loss {float(loss):.3f}")
