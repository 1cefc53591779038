"""PyTorch/XLA on its CPU device."""

import sys

import pytest

from traces import SCRIPTS


@pytest.fixture(autouse=True)
def on_the_cpu(launcher, no_network):
    launcher.environment["PJRT_DEVICE"] = "CPU"


def test_totals_worked_out_by_hand(launcher):
    trace = launcher.record(SCRIPTS / "torch_mlp.py")
    parameters = 4 * (256 * 512 + 512 + 512 * 16 + 16)
    predictions = 4 * 64 * 16
    # Four parameters, their momentum, and five steps' predictions.
    assert trace.totals() == {"0": (4 + 4 + 5, 2 * parameters + 5 * predictions)}
    assert (trace.steps(), trace.header["uses"]) == ([0, 1, 2, 3, 4], False)
    last = trace.all("run")[-1]
    assert len(set(last["inputs"]) & set(last["outputs"])) == 8
    # The first step makes the momentum, so it is a program of its own.
    programs = trace.all("program")
    assert [p["id"] for p in programs] == ["sync_in_train_step", "sync_in_train_step#2"]
    assert all(p["temp"] > 0 and p["temp_basis"] == "cpu" for p in programs)
    assert trace.named("model.0.weight")[0]["shape"] == "f32[512,256]"


def test_recompilation_reads_and_the_step_limit(launcher):
    script = """
        import torch, torch_xla

        def train():
            for length in range(1, 100):
                total = torch.ones(length).to(torch_xla.device()).exp().sum()
                print(round(total.item()))
                doubled = total * torch.ones(length).to(torch_xla.device())
                torch_xla.sync()

        train()
    """
    trace = launcher.record(script, options=["--steps", "3"])
    programs = [program["id"] for program in trace.all("program")]
    assert trace.steps() == [0, 1, 2] and launcher.stdout.split() == ["3", "5", "8", "11"]
    assert {"sync_in_train#3", "read_in_train#3"} <= set(programs)


def test_a_dry_run_is_refused(launcher):
    launcher.run(sys.executable, "-c", "import torch_xla", options=["--dry-run"], status=2)
    assert "JAX only" in launcher.stderr
