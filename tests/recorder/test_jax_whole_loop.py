"""Scripts recorded by the binary, and then put through its other commands."""

import re

import jax.numpy as jnp
import numpy as np
import pytest
from flax import serialization

from traces import SCRIPTS, Trace, ask, binary


@pytest.fixture(autouse=True)
def through_the_binary(launcher):
    launcher.program = [binary(), "record"]
    launcher.environment["XDG_CACHE_HOME"] = str(launcher.folder)
    del launcher.environment["PYTHONPATH"]


def test_the_edit_of_the_plan_fits_with_the_predicted_margin(launcher):
    script = (SCRIPTS / "late_parameters.py").read_text()
    launcher.record(script)
    losses, fresh = launcher.stdout, launcher.site_of("never read")
    device = ask("replay", launcher.output)["pools"][0]
    tight = "--capacity", (device["peak_demand"] + device["required_capacity"]) // 2
    failure = ask("replay", launcher.output, *tight)["failure"]
    assert failure["cause"] == "fragmentation"
    assert failure["hole_origins"][0]["site"] == fresh

    found = ask("search", launcher.output, *tight, "--budget", 200)
    (step,) = found["plan"]
    assert (found["outcome"], step["site"]) == ("fixed", fresh)
    before = int(re.search(r"before line (\d+)", step["text"])[1])
    lines = script.splitlines()
    lines.insert(before - 1, step["snippet"])
    launcher.record("\n".join(lines))

    after = ask("replay", launcher.output, *tight)
    assert after["fits"] and after["pools"][0]["margin"] == found["margin"] > 0
    assert launcher.stdout == losses


def test_kept_outputs_are_diagnosed_with_their_line(launcher):
    assert launcher.record(SCRIPTS / "keeps_outputs.py").steps() == list(range(12))
    leak = ask("replay", launcher.output, "--capacity", "64M")["growth"][0]
    assert (leak["kind"], leak["site"]) == ("never_freed", launcher.site_of("= train_step("))
    assert leak["bytes_per_step"] == 64 * 256 * 4 and 1000 < leak["fails_at_step"] < 1024


def test_recompilation_is_diagnosed_with_its_line(launcher):
    launcher.record(SCRIPTS / "recompiles.py")
    leak = ask("replay", launcher.output)["growth"][0]
    assert (leak["kind"], leak["site"]) == ("recompilation", launcher.site_of("= train_step("))


def test_a_sweep_of_8_and_16_predicts_12_or_says_that_it_cannot(launcher):
    paths = {}
    for batch in 8, 12, 16:
        launcher.output = paths[batch] = launcher.folder / f"{batch}.jsonl.gz"
        assert launcher.record(SCRIPTS / "batch_size.py", str(batch)).header["batch_size"] == batch
    assert launcher.output.read_bytes().startswith(b"\x1f\x8b")
    real = ask("replay", paths[12])["pools"][0]["required_capacity"]
    (row,) = ask("sweep", paths[8], paths[16], "--batch", 12)["rows"]
    low, high = row["required_capacity_low"], row["required_capacity_high"]
    assert 0.95 * real <= high and low <= 1.05 * real
    # JAX 0.10.2's CPU compiler changes its plan at batch 16, where this temp jumps by half.
    small, large = (Trace(paths[batch]).all("program")[-1]["temp"] for batch in (8, 16))
    assert (low < high) == (large > 2.1 * small)


def test_a_checkpoint_that_flax_wrote_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(serialization, "MAX_CHUNK_SIZE", 1000)
    params = {"embed": np.ones((70, 30), jnp.bfloat16), "layers": [np.ones(5), np.float32(2)]}
    path = tmp_path / "checkpoint_7"
    path.write_bytes(serialization.to_bytes({"step": 7, "params": params, "opt_state": params}))
    model = ask("generate", path)
    assert (model["parameters"], model["tensors"]) == (2106, 3)
