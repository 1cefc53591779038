"""A dump that this JAX really writes, read by the binary, against memory_analysis()."""

import json
import os
import subprocess
import sys

import pytest

pytest.importorskip("jax")

SCRIPT = """
import jax, jax.numpy as jnp

def train_step(params, batch):
    def loss(p):
        return jnp.mean((jnp.tanh(batch @ p["w1"]) @ p["w2"]) ** 2)
    value, grads = jax.value_and_grad(loss)(params)
    return jax.tree.map(lambda p, g: p - 0.1 * g, params, grads), value

def scan(x):
    return jax.lax.scan(lambda c, r: (jnp.sort(c) + r @ x, c.sum()), x[0], x)

def copy(x):
    return x + 1

f32 = lambda *shape: jax.ShapeDtypeStruct(shape, jnp.float32)
params = {"w1": f32(64, 256), "w2": f32(256, 10)}
for lowered in [
    jax.jit(train_step, donate_argnums=0).lower(params, f32(32, 64)),
    jax.jit(train_step).lower(params, f32(77, 64)),
    jax.jit(scan).lower(f32(48, 48)),
    jax.jit(copy).lower(jax.ShapeDtypeStruct((1000, 3), jnp.bfloat16)),
]:
    stats = lowered.compile().memory_analysis()
    keys = "temp", "argument", "output", "alias"
    print(*(getattr(stats, f"{key}_size_in_bytes") for key in keys))
    print(stats)
"""
SIZES = "temp", "arguments", "outputs", "alias"


def output_of(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.mark.skipif(not os.path.isfile(os.environ.get("HBMSIM", "")), reason="needs $HBMSIM")
def test_dump_equals_memory_analysis(tmp_path):
    def programs(source):
        return json.loads(output_of(os.environ["HBMSIM"], "explain", "--json", source))["programs"]

    flags = {"XLA_FLAGS": f"--xla_dump_to={tmp_path}"}
    lines = output_of(sys.executable, "-c", SCRIPT, env=os.environ | flags).splitlines()
    expected = [[int(word) for word in line.split()] for line in lines[::2]]
    dumped = programs(tmp_path)
    names = ["jit_train_step", "jit_train_step#2", "jit_scan", "jit_copy"]
    assert [program["name"] for program in dumped] == names
    for found in dumped, programs("\n".join(lines[1::2])):
        assert [[program[key] for key in SIZES] for program in found] == expected
        assert {program["basis"] for program in found} == {"cpu"}
