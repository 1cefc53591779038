"""The traces that ship in traces/recorded still match their scripts, and the simulator's reader."""

import pytest

from traces import RECORDED, Trace, ask, unpadded_bytes

NAMES = ["transformer.jsonl", "transformer_8_devices.jsonl.gz", "decoder_7b.jsonl"]


@pytest.mark.parametrize("name", NAMES)
def test_steps_point_at_the_line_that_trains(name):
    trace = Trace(RECORDED / name)
    (site,) = {run["site"] for run in trace.all("run", program="jit_train_step")}
    script, line = site.split(":")
    assert "= train(" in (RECORDED / script).read_text().splitlines()[int(line) - 1]
    assert not any(event.get("site", "").startswith("/") for event in trace.events)


@pytest.mark.parametrize("name", NAMES[:2])
def test_the_transformer_goes_through_every_phase(name):
    phases = Trace(RECORDED / name).phases()
    assert phases[:6] == ["setup", "restore", "setup", "train", "evaluate", "save"]


def test_the_decoder_holds_seven_billion_parameters():
    buffers = Trace(RECORDED / "decoder_7b.jsonl").live.values()
    held = sum(unpadded_bytes(b["shape"]) for b in buffers if b.get("role") == "parameters")
    assert held == 4 * (2 * 64000 * 4096 + 32 * (4 * 4096 * 4096 + 3 * 4096 * 11008))


@pytest.mark.parametrize("name", NAMES)
def test_replay_finds_every_device(name):
    pools = ask("replay", RECORDED / name)["pools"]
    devices = {alloc["pool"] for alloc in Trace(RECORDED / name).all("alloc")}
    assert {pool["pool"] for pool in pools} >= devices
