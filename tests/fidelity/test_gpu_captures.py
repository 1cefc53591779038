"""Real GPU captures, against their own addresses and counters."""

import gzip
import json

import pytest
from harness import outside, refusal, run, run_json, timeline

# The allocations with addresses. Only the snapshots list their segments, so only they test the
# policy by itself; for the others the starting holes are inferred from these same addresses.
ADDRESSES = {
    "torch_snapshot/cs336_small.pickle": 1721,
    "torch_snapshot/cs336_medium_128_training.pickle": 6526,
    "chrome_trace/torch_h100_qwen1.5_0.5b.json.gz": 1125,
    "xplane/gpu_tf_bert_bfc.xplane.pb": 1859,
    "xplane/mi300_jax_attention_bfc.xplane.pb": 144,
}


@pytest.mark.parametrize("name", ADDRESSES)
def test_addresses_and_live_bytes_are_the_files_own_also_after_convert(name, tmp_path):
    run("convert", outside(name), "-o", tmp_path / "native.jsonl")
    direct, converted = (run_json("replay", f) for f in (outside(name), tmp_path / "native.jsonl"))
    fidelity = direct["fidelity"]
    assert fidelity["matched"] == fidelity["recorded"] == ADDRESSES[name]
    (worst,) = fidelity["memory_stats"]
    assert worst["counter"] == "bytes_in_use"
    assert worst["modelled"] == worst["recorded"] > 0
    assert converted["fidelity"]["matched"] == fidelity["matched"]
    assert converted["pools"] == direct["pools"]


def test_a_trace_without_addresses_has_the_peak_of_its_own_sizes():
    path = outside("chrome_trace/torch_v100_resnet50_2021.pt.trace.json.gz")
    trace = json.loads(gzip.decompress(path.read_bytes()))
    events = [e for e in trace["traceEvents"] if e["name"] == "[memory]"]
    live = lowest = highest = 0
    for event in sorted(events, key=lambda event: event["ts"]):
        live += event["args"]["Bytes"] if event["args"]["Device Type"] == 1 else 0
        lowest, highest = min(lowest, live), max(highest, live)
    done = run("replay", path, "--json")
    assert "no addresses" in done.stderr
    assert json.loads(done.stdout)["pools"][0]["peak_demand"] == highest - lowest


def test_a_snapshot_ends_with_its_final_segments_live_bytes():
    rows = timeline(outside("torch_snapshot/cs336_small.pickle"))
    assert int(rows[-1]["allocated"]) == 1_377_753_600


def test_a_tpu_chrome_trace_is_refused_with_how_to_capture():
    message = refusal("replay", outside("chrome_trace/tpu_vllm_no_memory_events.trace.json.gz"))
    assert "no memory events" in message
    assert "jax.profiler.trace" in message
