"""The run that `generate` writes, and the estimate of its temp."""

import csv
import json
import statistics

import pytest
from harness import GIB, MIB, ROOT, read_trace, refusal, run, run_json

# 1M, 4M and 2M, with no padding.
MODEL = {"tensors": {"w2": "[512,512]", "w10": "[1024,1024]", "a": "[512,1024]"}}
MEASURED = ROOT / "tests" / "recorder" / "measured"


def summary(*options, model=MODEL):
    return run_json("generate", "-", *options, stdin=json.dumps(model))


def events_of(*options):
    text = run("generate", "-", "-o", "-", *options, stdin=json.dumps(MODEL)).stdout
    return [json.loads(line) for line in text.splitlines()[1:]]


def replayed(*options):
    text = run("generate", "-", "--temp", "100M", "-o", "-", *options, stdin=json.dumps(MODEL))
    return run_json("replay", "-", stdin=text.stdout)


def births(events, prefix):
    return [e for e in events if e["op"] == "alloc" and e["name"].startswith(prefix)]


def test_a_run_has_every_phase_with_names_sites_and_uses(tmp_path):
    path = tmp_path / "run.jsonl"
    result = run_json("generate", "gpt2", "--batch", 4, "--device", "v5e", "-o", path)
    header, events = read_trace(path)
    assert result["events"] == len(events)
    assert header.items() >= {"origin": "generated", "uses": True, "batch_size": 4}.items()
    phases = [event["phase"] for event in events if "phase" in event]
    assert phases == ["load", "optimizer", *["train", "eval", "save"] * 2]
    assert all(event["site"] and event["role"] for event in births(events, ""))
    assert {e["temp_basis"] for e in events if e["op"] == "program"} == {"estimated"}
    replay = run_json("replay", path)
    assert (replay["fits"], replay["pools"][0]["device"], replay["growth"]) == (True, "v5e", [])


@pytest.mark.parametrize(
    ("options", "parameters", "optimizer"),
    [
        ("--optimizer sgd", 7, 0),
        ("--optimizer momentum", 7, 7),
        ("--optimizer adam", 7, 14),
        ("--optimizer adafactor", 7, 0.02),
        ("--optimizer sgd --accumulate 4", 7, 7),
        ("--dtype bfloat16", 3.5, 7),
        ("--dtype bf16 --optimizer-dtype float32", 3.5, 14),
        ("--devices 4", 7, 14),
        ("--devices 4 --sharding sharded", 1.75, 3.5),
    ],
)
def test_the_size_of_the_state(options, parameters, optimizer):
    result = summary(*options.split())
    assert result["parameter_bytes"] == parameters * MIB
    assert result["optimizer_bytes"] / MIB == pytest.approx(optimizer, abs=0.005)


def test_batch_and_sequence_shape_the_inputs():
    (first, *_) = births(events_of("--batch", 24, "--sequence", 384), "batch/tokens")
    assert first["shape"] == "s32[24,384]"


@pytest.mark.parametrize(
    ("options", "extra"),
    [
        ("", 0),
        ("--init host --free-init never", 0),
        ("--free-init before-load", 0),
        ("--free-init first-step", 7),
        ("--free-init never", 7),
        ("--donate off", 21),
        ("--save-copy kept", 14),
    ],
)
def test_what_each_habit_costs(options, extra):
    required = replayed(*options.split())["pools"][0]["required_capacity"]
    # The first parameters leave a hole, of which the optimizer may fill all but 1M.
    assert 0 <= required / MIB - (100 + 21 + extra) <= 1


@pytest.mark.parametrize(
    ("order", "names"),
    [
        ("sorted", "a w10 w2"),
        ("natural", "a w2 w10"),
        ("file", "w2 w10 a"),
        ("reverse", "w2 w10 a"),
        ("largest-first", "w10 a w2"),
    ],
)
def test_load_order(order, names):
    loaded = births(events_of("--load-order", order), "params/")
    assert [event["name"].removeprefix("params/") for event in loaded] == names.split()
    assert len({event["group"] for event in loaded}) == 1


@pytest.mark.parametrize("depth", [0, 5])
def test_prefetch_uploads_batches_ahead_of_the_first_step(depth):
    events = events_of("--prefetch", depth, "--steps", 20)
    first_run = next(i for i, event in enumerate(events) if event["op"] == "run")
    assert len(births(events[:first_run], "batch/tokens")) == depth + 1


def test_only_a_whole_epoch_ends_with_a_short_batch():
    events = events_of("--batch", 8, "--last-batch", 3, "--steps", 5, "--eval-every", 3)
    sizes = [event["shape"][4] for event in births(events, "batch/tokens")]
    assert sizes == list("88388")
    programs = [event["id"] for event in events if event["op"] == "program"]
    assert programs == ["train_step", "train_step#2", "eval_step"]


def test_each_device_gets_a_shard():
    options = "--devices", 4, "--sharding", "sharded"
    shards = births(events_of(*options), "params/w10")
    assert [(e.get("pool", "0"), e["shape"]) for e in shards] == [
        (n, "f32[256,1024]") for n in "0123"
    ]
    assert len({event["shard_of"] for event in shards}) == 1
    assert len(replayed(*options)["pools"]) == 4


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--steps 100000000", "past the limit of 20,000,000; lower --steps"),
        ("--steps 1000000000000 --devices 16000", "past the limit of 20,000,000"),
        ("--batch 0", "--batch: expected a whole number from 1"),
        ("--optimizer adamm", "did you mean 'adam'"),
        ("--sharding sharded", "such as --devices 8"),
        ("--temp trian_step=1G", "did you mean 'train_step'"),
        ("--devices 2 --pool 2", "from 0 to 1"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, options, complaint):
    assert complaint in refusal("generate", "gpt2", *options.split(), "-o", tmp_path / "run.jsonl")
    assert list(tmp_path.iterdir()) == []


def test_an_unknown_model_lists_the_known():
    assert "gpt2, llama-3-8b" in refusal("generate", "bert")


def test_a_measured_temp_is_dropped_when_the_options_differ():
    assert run_json("generate", "dalle-mini")["basis"] == "measured"
    assert run_json("generate", "dalle-mini", "--remat", "on")["basis"] == "estimated"


def decoder(layers, width, heads, mlp_width, vocabulary, gated=False):
    """The decoder that tests/recorder/measured/README.md describes."""
    stack = {"layers": layers, "width": width, "heads": heads, "mlp_width": mlp_width}
    return {
        "dimensions": stack | {"vocabulary": vocabulary},
        "tensors": {
            "{embed,head}": "[vocabulary,width]",
            "norm": "[width]",
            "{layers}/{query,key,value,out}": "[width,width]",
            f"{{layers}}/mlp{{{2 + gated}}}": "[width,mlp_width]",
            "{layers}/norm{2}": "[width]",
        },
        "activations": {"stacks": [stack | {"gated": gated}], "vocabulary": vocabulary},
    }


def estimate_for(row):
    options = ["--batch", row["batch"], "--activation-dtype", row["activation_dtype"]]
    if "image_side" in row:
        return run_json("generate", "resnet-50", *options)
    options += ["--sequence", row["sequence"], "--dtype", row["parameter_dtype"]]
    options += ["--remat", "on" if row["remat"] == "1" else "off"]
    sizes = (row[key] for key in ("layers", "width", "heads", "mlp_width", "vocabulary"))
    return summary(*options, model=decoder(*sizes))


def test_the_estimate_against_the_tpu_compiler():
    errors = []
    for table in sorted(MEASURED.glob("*_temp.csv")):
        for row in csv.DictReader(table.read_text().splitlines()):
            result, temp = estimate_for(row), int(row["temp_bytes"])
            assert result["parameters"] == int(row["parameters"])
            assert result["argument_bytes"] == pytest.approx(int(row["argument_bytes"]), rel=0.001)
            assert result["temp_low"] <= temp <= result["temp_high"], row
            errors.append(abs(result["temp"] / temp - 1))
    assert len(errors) > 30 and statistics.median(errors) < 0.05 and max(errors) < 0.35


def test_the_estimate_against_a_scanned_and_sharded_7b_model():
    _, events = read_trace(ROOT / "traces" / "recorded" / "decoder_7b.jsonl")
    (temp,) = (event["temp"] for event in events if event.get("id") == "jit_train_step")
    options = ["--devices", 8, "--sharding", "sharded", "--remat", "on"]
    model = decoder(32, 4096, 32, 11008, 64000, gated=True)
    assert summary(*options, "--scan", "on", model=model)["temp"] == pytest.approx(temp, rel=0.05)
    assert summary(*options, model=model)["temp_high"] >= temp


def test_the_estimate_s_range_holds_the_temp_of_two_public_reports():
    dalle = json.loads((ROOT / "models" / "dalle-mini.json").read_text())
    del dalle["measured_temp"]
    resnet = run_json("generate", "resnet-50", "--activation-dtype", "float32")
    for result, reported in (summary(model=dalle), 11.35), (resnet, 6.48):
        assert result["temp_low"] < reported * GIB < result["temp_high"]
