"""A Flax transformer that initialises, restores a checkpoint, trains, evaluates and saves.

README.md gives the commands that recorded the traces beside this file.
"""

import argparse
import pathlib
import tempfile

import flax.linen as nn
import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
from flax.training.train_state import TrainState
from jax.sharding import Mesh, NamedSharding, PartitionSpec

VOCABULARY, WIDTH, HEADS, LAYERS, SEQUENCE = 4096, 256, 4, 4, 128


class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        mask = nn.make_causal_mask(x[..., 0])
        x += nn.MultiHeadDotProductAttention(HEADS, name="attention")(nn.LayerNorm()(x), mask=mask)
        hidden = nn.gelu(nn.Dense(4 * WIDTH, name="up")(nn.LayerNorm()(x)))
        return x + nn.Dense(WIDTH, name="down")(hidden)


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(VOCABULARY, WIDTH, name="embed")(tokens)
        for _ in range(LAYERS):
            x = Block()(x)
        return nn.Dense(VOCABULARY, name="head")(nn.LayerNorm()(x))


def loss_of(params, batch):
    logits = Transformer().apply({"params": params}, batch[:, :-1])
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch[:, 1:]).mean()


def init_params(key):
    return Transformer().init(key, np.zeros((1, SEQUENCE), np.int32))["params"]


def train_step(state, batch):
    loss, grads = jax.value_and_grad(loss_of)(state.params, batch)
    return state.apply_gradients(grads=grads), loss


def eval_step(params, batch):
    return loss_of(params, batch)


def main(batch_size, folder):
    # Whatever divides evenly is split over the devices along its first axis.
    mesh = Mesh(np.array(jax.devices()), "data")
    split = NamedSharding(mesh, PartitionSpec("data"))
    whole = NamedSharding(mesh, PartitionSpec())

    def placement(leaf):
        return split if np.ndim(leaf) > 1 and leaf.shape[0] % mesh.size == 0 else whole

    random = np.random.default_rng(0)

    def next_batch():
        tokens = random.integers(VOCABULARY, size=(batch_size, SEQUENCE + 1), dtype=np.int32)
        return jax.device_put(tokens, split)

    # The checkpoint of an earlier run, made up on the host.
    key = jax.random.key(0)
    shapes = jax.eval_shape(init_params, key)
    checkpointer = ocp.StandardCheckpointer()
    earlier = jax.tree.map(lambda s: random.normal(0, 0.02, s.shape).astype(s.dtype), shapes)
    checkpointer.save(folder / "earlier", earlier)
    checkpointer.wait_until_finished()

    params = jax.jit(init_params, out_shardings=jax.tree.map(placement, shapes))(key)
    params = checkpointer.restore(folder / "earlier", params)
    state = TrainState.create(apply_fn=None, params=params, tx=optax.adamw(1e-3))
    del params
    placements = jax.tree.map(placement, state)
    state = jax.device_put(state, placements)

    train = jax.jit(train_step, donate_argnums=0, out_shardings=(placements, whole))
    for step in range(5):
        state, loss = train(state, next_batch())
        print(f"step {step}: loss {float(loss):.3f}")

    evaluate = jax.jit(eval_step)
    losses = [float(evaluate(state.params, next_batch())) for _ in range(2)]
    print(f"evaluation: loss {np.mean(losses):.3f}")

    checkpointer.save(folder / "final", state.params)
    checkpointer.wait_until_finished()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=16)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().batch, pathlib.Path(scratch))
