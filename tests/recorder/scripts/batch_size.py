"""A steady training loop over sequences, at the batch size given: python batch_size.py 16"""

import sys

import jax
import jax.numpy as jnp
import numpy as np

WIDTH, LAYERS, SEQUENCE = 128, 3, 256


def loss_of(params, batch):
    for weight in params:
        scores = jax.nn.softmax(jnp.einsum("bqd,bkd->bqk", batch @ weight, batch))
        batch = jnp.tanh(scores @ batch)
    return jnp.mean(batch**2)


def train_step(params, batch):
    loss, grads = jax.value_and_grad(loss_of)(params, batch)
    return [p - 0.01 * g for p, g in zip(params, grads, strict=True)], loss


batch_size = int(sys.argv[1])
params = [jnp.full((WIDTH, WIDTH), 0.01, jnp.float32) for _ in range(LAYERS)]
step = jax.jit(train_step, donate_argnums=0)
for _ in range(4):
    params, loss = step(params, np.ones((batch_size, SEQUENCE, WIDTH), np.float32))
    print(f"loss {float(loss):.4f}")
