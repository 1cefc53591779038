"""A leak: every step's predictions stay on the device."""

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def train_step(weights, batch):
    gradients = jax.grad(lambda w: jnp.mean((batch @ w) ** 2))(weights)
    return weights - 0.01 * gradients, batch @ weights


weights = jnp.ones((256, 256))
history = []
for _ in range(12):
    weights, predictions = train_step(weights, np.ones((64, 256), np.float32))
    history.append(predictions)
