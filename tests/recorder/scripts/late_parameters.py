"""The first parameters die late, through a reference cycle, and later state lands beneath them."""

import gc

import jax
import jax.numpy as jnp
import numpy as np

WIDTH, LAYERS, BATCH = 512, 4, 2048


class Model:
    def __init__(self, params):
        self.params = params
        self.apply = lambda x: forward(self.params, x)  # a cycle: self -> apply -> self


def forward(params, x):
    for weight in params:
        x = jnp.tanh(x @ weight)
    return x


def on_host(value):
    return [np.full((WIDTH, WIDTH), value, np.float32) for _ in range(LAYERS)]


def train_step(params, momentum, batch):
    loss, grads = jax.value_and_grad(lambda p: jnp.mean(forward(p, batch) ** 2))(params)
    momentum = [0.9 * m + g for m, g in zip(momentum, grads, strict=True)]
    return [p - 0.01 * m for p, m in zip(params, momentum, strict=True)], momentum, loss


# Left alone, the collector runs whenever enough objects have been made, most often while the
# first step is traced. The script fixes that moment, so that every recording is the same.
gc.disable()
model = Model(jax.device_put(on_host(0.001)))  # fresh parameters, never read
model = Model(jax.device_put(on_host(0.002)))  # the checkpoint replaces them
momentum = jax.device_put(on_host(0.0))
batch = jax.device_put(np.ones((BATCH, WIDTH), np.float32))
gc.collect()

step = jax.jit(train_step, donate_argnums=(0, 1))
for _ in range(3):
    model.params, momentum, loss = step(model.params, momentum, batch)
    print(f"loss {float(loss):.4f}")
