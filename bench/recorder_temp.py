"""Asks the TPU compiler for the temp size of training steps, and writes a CSV.

    python bench/recorder_temp.py transformer tests/recorder/measured/transformer_temp.csv
    python bench/recorder_temp.py resnet50 tests/recorder/measured/resnet50_temp.csv

A row takes about a minute, so rows that the file already has are kept: delete it to start afresh.
tests/recorder/measured/README.md describes the two models.
"""

import argparse
import csv
import dataclasses
import functools
import pathlib
import sys
from collections.abc import Callable
from typing import Any

import recorder_tpu  # isort: skip (it sets the environment that JAX reads on import)

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

DTYPES = {"f32": jnp.float32, "bf16": jnp.bfloat16}
Tree = Any
Step = Callable[..., tuple[Tree, ...]]


@dataclasses.dataclass(frozen=True)
class Transformer:
    device: str = "v5e"
    layers: int = 2
    width: int = 1024
    heads: int = 16
    mlp_width: int = 4096
    vocabulary: int = 32000
    sequence: int = 1024
    batch: int = 8
    parameter_dtype: str = "f32"
    activation_dtype: str = "bf16"
    remat: int = 0

    def parameter_shapes(self) -> Tree:
        def array(*shape: int) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(shape, DTYPES[self.parameter_dtype])

        width = self.width
        layer = {name: array(width, width) for name in ("query", "key", "value", "out")}
        layer |= {"up": array(width, self.mlp_width), "down": array(self.mlp_width, width)}
        layer |= {"norm1": array(width), "norm2": array(width)}
        return {
            "embed": array(self.vocabulary, width),
            "layers": [layer] * self.layers,
            "norm": array(width),
            "head": array(width, self.vocabulary),
        }

    def block(self, weights: Tree, x: jax.Array) -> jax.Array:
        normed = rms_norm(x, weights["norm1"])
        query, key, value = (
            (normed @ weights[name]).reshape(self.batch, self.sequence, self.heads, -1)
            for name in ("query", "key", "value")
        )
        scores = jnp.einsum("bqhd,bkhd->bhqk", query, key) * query.shape[-1] ** -0.5
        causal = jnp.tril(jnp.ones((self.sequence, self.sequence), bool))
        attention = jax.nn.softmax(jnp.where(causal, scores, -1e9))
        x += jnp.einsum("bhqk,bkhd->bqhd", attention, value).reshape(x.shape) @ weights["out"]
        return x + jax.nn.gelu(rms_norm(x, weights["norm2"]) @ weights["up"]) @ weights["down"]

    def loss(self, parameters: Tree, tokens: jax.Array, labels: jax.Array) -> jax.Array:
        weights = jax.tree.map(lambda p: p.astype(DTYPES[self.activation_dtype]), parameters)
        block = jax.checkpoint(self.block) if self.remat else self.block
        x = weights["embed"][tokens]
        for layer in weights["layers"]:
            x = block(layer, x)
        return cross_entropy(rms_norm(x, weights["norm"]) @ weights["head"], labels)

    def step_and_arguments(self) -> tuple[Step, tuple[Tree, ...]]:
        optimizer = optax.adam(1e-3)

        def step(parameters: Tree, state: Tree, tokens: jax.Array, labels: jax.Array) -> Tree:
            loss, gradients = jax.value_and_grad(self.loss)(parameters, tokens, labels)
            updates, state = optimizer.update(gradients, state)
            return optax.apply_updates(parameters, updates), state, loss

        parameters = self.parameter_shapes()
        tokens = jax.ShapeDtypeStruct((self.batch, self.sequence), jnp.int32)
        return step, (parameters, jax.eval_shape(optimizer.init, parameters), tokens, tokens)


def rms_norm(x: jax.Array, scale: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6) * scale


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    logits = logits.astype(jnp.float32)
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


class ResNet50Network(nn.Module):  # type: ignore[misc]
    dtype: jnp.dtype

    @nn.compact  # type: ignore[untyped-decorator]
    def __call__(self, x: jax.Array) -> jax.Array:
        conv = functools.partial(nn.Conv, use_bias=False, dtype=self.dtype)
        norm = functools.partial(nn.BatchNorm, use_running_average=False, dtype=self.dtype)
        x = nn.relu(norm()(conv(64, (7, 7), 2)(x)))
        x = nn.max_pool(x, (3, 3), (2, 2), "SAME")
        for stage, blocks in enumerate((3, 4, 6, 3)):
            width = 64 << stage
            for block in range(blocks):
                stride = 2 if stage > 0 and block == 0 else 1
                y = nn.relu(norm()(conv(width, (1, 1))(x)))
                y = nn.relu(norm()(conv(width, (3, 3), stride)(y)))
                y = norm()(conv(4 * width, (1, 1))(y))
                if block == 0:
                    x = norm()(conv(4 * width, (1, 1), stride)(x))
                x = nn.relu(x + y)
        return nn.Dense(1000, dtype=self.dtype)(x.mean((1, 2)))


@dataclasses.dataclass(frozen=True)
class ResNet50:
    device: str
    batch: int
    activation_dtype: str
    image_side: int = 224

    def step_and_arguments(self) -> tuple[Step, tuple[Tree, ...]]:
        network = ResNet50Network(DTYPES[self.activation_dtype])
        optimizer = optax.sgd(0.1, momentum=0.9)

        def step(
            parameters: Tree, state: Tree, statistics: Tree, images: jax.Array, labels: jax.Array
        ) -> Tree:
            def loss_of(parameters: Tree) -> tuple[jax.Array, Tree]:
                variables = {"params": parameters, "batch_stats": statistics}
                logits, changed = network.apply(variables, images, mutable="batch_stats")
                return cross_entropy(logits, labels), changed["batch_stats"]

            (loss, changed), gradients = jax.value_and_grad(loss_of, has_aux=True)(parameters)
            updates, state = optimizer.update(gradients, state)
            return optax.apply_updates(parameters, updates), state, loss, changed

        side = self.image_side
        images = jax.ShapeDtypeStruct((self.batch, side, side, 3), jnp.float32)
        labels = jax.ShapeDtypeStruct((self.batch,), jnp.int32)
        variables = jax.eval_shape(network.init, jax.random.key(0), images)
        state = jax.eval_shape(optimizer.init, variables["params"])
        return step, (variables["params"], state, variables["batch_stats"], images, labels)


def transformers() -> list[Transformer]:
    """One figure at a time is moved from a base model; then come some well-known sizes."""
    small = {"width": 512, "heads": 8, "mlp_width": 2048}
    wide = {"width": 2048, "heads": 16, "mlp_width": 8192}
    gpt2 = {"layers": 12, "width": 768, "heads": 12, "mlp_width": 3072, "vocabulary": 50257}
    huge = {"device": "v5p", "width": 4096, "heads": 32, "mlp_width": 16384, "sequence": 2048}
    few_words = {"vocabulary": 1024}
    f32 = {"activation_dtype": "f32"}
    changes: list[dict[str, Any]] = [
        {},
        *({"batch": batch} for batch in (1, 4, 16)),
        few_words,
        few_words | {"layers": 4},
        few_words | {"layers": 4, "remat": 1},
        few_words | f32,
        few_words | {"sequence": 256, "batch": 32},
        few_words | {"sequence": 2048},
        few_words | {"heads": 8},
        {"remat": 1},
        {"parameter_dtype": "bf16"},
        {"sequence": 128},
        {"vocabulary": 128256},
        f32,
        small,
        wide,
        *({"device": device} for device in ("v3", "v4", "v5p", "v6e")),
        gpt2,
        huge | {"layers": 4, "batch": 4, "remat": 1, "parameter_dtype": "bf16"},
        small | f32 | {"layers": 6, "sequence": 256, "batch": 64, "device": "v3"},
        few_words | f32 | {"layers": 4, "remat": 1},
        wide | {"layers": 4, "sequence": 128, "batch": 2},
        gpt2 | {"remat": 1, "batch": 16},
        # The estimate's formula was not fitted to these.
        gpt2 | {"device": "v6e", "layers": 3, "sequence": 512, "batch": 24},
        {"device": "v4", "layers": 3, "width": 1536, "heads": 12, "mlp_width": 6144, "batch": 12},
        small | {"device": "v3", "layers": 4, "vocabulary": 8192, "sequence": 2048, "batch": 6},
        wide | {"device": "v6e", "layers": 3, "sequence": 4096, "batch": 2, "remat": 1},
        f32 | {"device": "v5p", "layers": 3, "vocabulary": 16384, "sequence": 384, "batch": 40},
    ]
    return [Transformer(**change) for change in changes]


def resnets() -> list[ResNet50]:
    return [
        ResNet50("v3", 128, "f32"),
        ResNet50("v5e", 128, "bf16"),
        ResNet50("v5e", 32, "bf16"),
    ]


def measure(model: Transformer | ResNet50) -> dict[str, Any]:
    step, arguments = model.step_and_arguments()
    compiled = recorder_tpu.compile_on_one_device(model.device, step, *arguments, donate=(0, 1))
    sizes = compiled.memory_analysis()
    return dataclasses.asdict(model) | {
        "parameters": sum(leaf.size for leaf in jax.tree.leaves(arguments[0])),
        "argument_bytes": sizes.argument_size_in_bytes,
        "code_bytes": sizes.generated_code_size_in_bytes,
        "temp_bytes": sizes.temp_size_in_bytes,
    }


def main() -> None:
    families: dict[str, Callable[[], list[Any]]] = {
        "transformer": transformers,
        "resnet50": resnets,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("family", choices=families)
    parser.add_argument("table", type=pathlib.Path)
    options = parser.parse_args()
    print(recorder_tpu.COMPILER, file=sys.stderr)
    known = options.table.read_text().splitlines() if options.table.exists() else []
    for model in families[options.family]():
        figures = "".join(f"{figure}," for figure in dataclasses.astuple(model))
        if any(line.startswith(figures) for line in known):
            continue
        row = measure(model)
        with options.table.open("a") as table:
            writer = csv.writer(table, lineterminator="\n")
            if table.tell() == 0:
                writer.writerow(row)
            writer.writerow(row.values())
        jax.clear_caches()


if __name__ == "__main__":
    main()
