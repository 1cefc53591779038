"""The model against two real TPU captures, and against shapes that real compilers sized."""

import csv
import gzip
import json
import re

import pytest
from harness import ROOT, outside, refusal, run, run_json, timeline, trace_text

V6E = "xplane/tpu_v6e_inference.xplane.pb"
V5P = "xprof_json/tpu_v5p_training.memory_profile.json.gz"
CAPTURES = [(V6E, "tpu_v6e_inference", 453, 906), (V5P, "tpu_v5p_training", 450, 865)]
SHAPE = re.compile(r"\w+\[[\d,]*\]\{[^}]*\}")


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def sizes_of(shapes, **header):
    events = [{"op": "alloc", "id": i, "shape": shape} for i, shape in enumerate(shapes)]
    rows = timeline("-", "--granule", 1, "--capacity", "64T", stdin=trace_text(events, **header))
    return [int(row["bytes"]) for row in rows]


@pytest.mark.parametrize(("capture", "decoded", "allocs", "events"), CAPTURES)
def test_every_address_and_counter_matches_also_after_convert(
    tmp_path, capture, decoded, allocs, events
):
    converted = tmp_path / "converted.jsonl"
    run("convert", outside(capture), "-o", converted)
    result = run_json("replay", outside(capture))
    assert run_json("replay", converted) == result
    fidelity = result["fidelity"]
    assert fidelity["recorded"] == fidelity["matched"] == fidelity["matched_stepwise"] == allocs
    assert fidelity["counters_recorded"] == fidelity["counters_matched"] == events

    # Another decoder's rows show that the score above is not the reader agreeing with itself.
    theirs = rows_of(outside(f"events_csv/{decoded}.csv"))
    ours = [row for row in timeline(converted) if row["op"] in ("alloc", "free")]
    assert len(ours) == len(theirs) == events
    for device in "0123":
        assert [
            (r["op"], r["addr"], r["bytes"], r["free"], float(r["fragmentation"]))
            for r in ours
            if r["pool"] == device
        ] == [
            (r["op"], r["addr"], r["size"], r["bytes_available"], float(r["fragmentation"]))
            for r in theirs
            if r["device"] == device
        ]


def test_the_v6e_recovery_is_told_with_its_blocker():
    result = run_json("replay", outside(V6E))
    (recovery,) = result["captured_recoveries"]
    (blocker,) = recovery["blockers"]
    assert (recovery["pool"], recovery["requested"], recovery["cause"]) == (
        "0",
        21491712000,
        "fragmentation",
    )
    assert (blocker["addr"], blocker["bytes"], blocker["role"]) == (17443895296, 105984, "program")
    assert result["recoveries"] == 0
    assert "stalled for 2.2 s" in " ".join(run("replay", outside(V6E)).stdout.split())


def test_the_v5p_starting_heap_has_the_holes_that_another_decoder_found():
    rows = timeline(outside(V5P))
    before = next(int(row["event"]) for row in rows if row["op"] in ("alloc", "free")) - 1
    result = run_json("replay", outside(V5P), "--at", before)
    ours = {
        (heap["pool"], hole["addr"], hole["bytes"])
        for heap in result["heaps"]
        for hole in heap["holes"]
    }
    ours |= {
        (heap["pool"], heap["reserved"], heap["ledger"]["bottom_hole"]) for heap in result["heaps"]
    }
    theirs = rows_of(outside("events_csv/tpu_v5p_training.initial_holes.csv"))
    assert ours == {
        (row["device"], int(row["hole_start"]), int(row["hole_size"])) for row in theirs
    }
    assert "inferred" in result["notes"][0]


def test_a_sampled_profile_is_refused_with_the_remedy():
    profile = json.loads(gzip.decompress(outside(V5P).read_bytes()))
    del profile["memoryProfilePerAllocator"]["0"]["sampledTimelineSnapshots"][::3]
    message = refusal("replay", "-", stdin=json.dumps(profile))
    assert "sampled" in message
    assert "xplane.pb" in message


def test_tiled_arrays_get_the_sizes_that_error_reports_print():
    rows = [
        row
        for row in rows_of(outside("errors/padded_shapes.csv"))
        if ":T(" in row["shape"] and row["shape"][0] != "("
    ]
    assert len(rows) == 21
    for row, size in zip(rows, sizes_of(row["shape"] for row in rows), strict=True):
        unit = row["size"][-1]
        assert row["size"] == (
            str(size) if unit.isdigit() else f"{size / 1024 ** (' KMG'.index(unit)):.2f}{unit}"
        )


def test_real_shapes_get_their_size_with_the_layout_taken_off():
    headers = [
        shape
        for path in sorted(outside("xla_dump").iterdir())
        for shape in SHAPE.findall(path.read_text())
    ]
    captured = [
        row
        for _, name, _, _ in CAPTURES
        for row in rows_of(outside(f"events_csv/{name}.csv"))
        if row["shape"]
    ]
    assert (len(headers), len(captured)) == (464, 545)
    assert sizes_of(shape.split("{")[0] for shape in headers) == sizes_of(headers)
    assert sizes_of(row["shape"].split("{")[0] for row in captured) == [
        int(row["size"]) for row in captured
    ]


@pytest.mark.parametrize("device", ["v2", "v3", "v4", "v5e", "v5p", "v6e", "7x"])
def test_bare_shapes_get_the_sizes_that_the_tpu_compiler_gave(device):
    rows = [
        row
        for row in rows_of(ROOT / "tests/recorder/measured/padding.csv")
        if device in row["devices"].split()
    ]
    assert len(rows) == 180
    assert sizes_of((row["shape"] for row in rows), device=device) == [
        int(row["bytes"]) for row in rows
    ]
