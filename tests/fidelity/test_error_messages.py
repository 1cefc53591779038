"""Public error messages, compiler reports and dumps."""

import csv
import json

import pytest
from harness import outside, refusal, run_json, timeline
from untidy_logs import UNTIDY

# The data's names for figures, where ours differ.
OUR_NAMES = {
    "largest_free": "largest_hole",
    "program": "program_size",
    "program_name": "program",
    "error_code": "code",
    "unpadded": "temp_unpadded",
    "padded": "temp_padded",
    "hlo_temp_fragmentation": "temp_fragmentation",
}
NOT_KEPT = ("_bytes", "_pct", "_utilization", "top_reserved", "available_after")


def size(text):
    text = text.removesuffix("iB")
    power = "BKMGT".find(text[-1])
    return int(text) if power < 0 else pytest.approx(float(text[:-1]) * 1024**power, abs=1)


def messages():
    return list(map(json.loads, outside("errors/oom_messages.jsonl").read_text().splitlines()))


def check(record, text):
    (error,) = run_json("explain", stdin=text)["errors"]
    for key in "kind", "cause", "memory_space":
        assert error[key] == record[key], record["id"]
    assert error["count"] == 1, record["id"]
    for key, value in record["fields"].items():
        ours = error.get(OUR_NAMES.get(key, key))
        if key == "location":
            assert error["locations"] == [value], record["id"]
        elif key == "shape":
            assert error["arrays"][0]["shape"] == value, record["id"]
        elif key in ("program_name", "error_code"):
            assert ours == value, record["id"]
        elif value == "unknown size":
            assert ours is None, record["id"]
        elif not key.endswith(NOT_KEPT):
            assert ours == size(value), (record["id"], key)


def test_every_message():
    for record in messages():
        check(record, record["message"])


@pytest.mark.parametrize("way", UNTIDY)
def test_untidy_messages(way):
    # Each way takes its own quarter of the messages, to stay quick.
    for record in messages()[list(UNTIDY).index(way) % 4 :: 4]:
        check(record, UNTIDY[way](record["message"]))


def test_padding_is_traced_to_a_dimension():
    with outside("errors/padded_shapes.csv").open() as file:
        rows = [r for r in csv.DictReader(file) if r["unpadded_size"] not in ("", r["size"])]
    entry = "{n}. Size: {size}\n Shape: {shape}\n Unpadded size: {unpadded_size}\n"
    report = "".join(entry.format(n=n, **row) for n, row in enumerate(rows, 1))
    (error,) = run_json("explain", stdin=report)["errors"]
    assert len(error["arrays"]) == len(rows)
    assert all(array["dimensions"] for array in error["arrays"])


@pytest.mark.parametrize(("batch", "temp"), [(2, "10.8G"), (3, "13.1G")])
def test_maxtext_sizes(batch, temp):
    path = outside(f"memory_analysis/v6e8_qwen3_8b_bs{batch}.txt")
    (program,) = run_json("explain", path)["programs"]
    assert (program["temp"], program["arguments"]) == (size(temp), size("11.4G"))


@pytest.mark.parametrize("model", ["llama3_8b", "deepseek3"])
def test_hlo_headers(model):
    path = outside(f"xla_dump/v6e_maxtext_{model}.hlo_header.txt")
    (program,) = run_json("explain", path)["programs"]
    assert (program["name"], program["temp"], program["basis"]) == ("jit_train_step", None, "tpu")
    # A training step donates its state, which is nearly all that goes in and comes out.
    assert 0.999 * program["arguments"] < program["alias"] <= program["outputs"]


@pytest.mark.parametrize(("name", "allocs"), [("v6e_inference", 453), ("v5p_training", 450)])
def test_event_tables_agree_with_their_counters(name, allocs):
    path = outside(f"events_csv/tpu_{name}.csv")
    fidelity = run_json("replay", path)["fidelity"]
    assert (fidelity["recorded"], fidelity["matched"]) == (allocs, allocs)
    with path.open() as file:
        recorded = sorted(csv.DictReader(file), key=lambda row: int(row["time_ps"]))
    replayed = [row for row in timeline(path) if row["op"] in ("alloc", "free")]
    assert [(row["pool"], row["allocated"], row["free"]) for row in replayed] == [
        (row["device"], row["bytes_allocated"], row["bytes_available"]) for row in recorded
    ]


@pytest.mark.parametrize(
    ("path", "reason", "advice"),
    [
        ("checkpoint", "checkpoint", "hbmsim generate"),
        ("checkpoint/devstral_24b.config.json", "config.json", "hbmsim generate"),
        ("checkpoint/granite_1b_moe.config.json", "config.json", "hbmsim generate"),
        ("checkpoint/devstral_24b.model.safetensors.index.json", "index", "hbmsim generate"),
        ("checkpoint/dtypes_sample.safetensors", "safetensors checkpoint", "hbmsim generate"),
        ("checkpoint/granite_lfs_pointer.model.safetensors", "LFS pointer", "git lfs pull"),
        ("cases/dalle_mini_tensors.csv", "name, shape", "hbmsim generate"),
        ("errors/oom_messages.jsonl", "memory error", "hbmsim explain"),
        ("errors/padded_shapes.csv", "shape, size", "op, id and bytes"),
        ("events_csv/tpu_v5p_training.initial_holes.csv", "hole_start", "op, id and bytes"),
        ("memory_analysis/v6e8_qwen3_8b_bs2.txt", "memory analysis", "--programs"),
        ("xla_dump/v6e_maxtext_llama3_8b.hlo_header.txt", "HLO module", "buffer-assignment"),
    ],
)
def test_files_that_are_no_traces(path, reason, advice):
    message = refusal("replay", outside(path))
    assert reason in message
    assert advice in message
