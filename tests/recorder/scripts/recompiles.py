"""A leak: the learning rate is a static argument, so every step compiles a new program."""

import functools

import jax
import jax.numpy as jnp
import numpy as np


@functools.partial(jax.jit, static_argnums=2, donate_argnums=0)
def train_step(weights, batch, learning_rate):
    return weights - learning_rate * jax.grad(lambda w: jnp.mean((batch @ w) ** 2))(weights)


weights = jnp.ones((256, 256))
for step in range(12):
    weights = train_step(weights, np.ones((64, 256), np.float32), 0.01 * 0.9**step)
