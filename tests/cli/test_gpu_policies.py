"""The rules of the bfc and pytorch policies, and the regions that a trace can give them."""

import pytest
from harness import GIB, MIB, alloc, free, refusal, reserve, run_json, timeline, trace_text


def blocks(policy, events, capacity=GIB):
    """The address and the granted size of each allocation."""
    rows = timeline("-", stdin=trace_text(events, policy=policy, capacity=capacity))
    totals = [0] + [int(row["allocated"]) for row in rows]
    return [
        (int(row["addr"]), after - before)
        for row, before, after in zip(rows, totals, totals[1:], strict=False)
        if row["op"] == "alloc"
    ]


def replay(policy, events, *options, **header):
    return run_json("replay", "-", *options, stdin=trace_text(events, policy=policy, **header))


def region(size, depth, **fields):
    return {"op": "region", "bytes": size, "depth": depth, **fields}


def resident(buffer, size, depth):
    return {"op": "resident", "id": buffer, "bytes": size, "depth": depth}


@pytest.mark.parametrize(
    ("request_size", "segment", "granted"),
    [
        (1, 2 * MIB, 512),
        (MIB, 2 * MIB, MIB),
        (MIB + 1, 20 * MIB, MIB + 512),
        (10 * MIB, 10 * MIB, 10 * MIB),
        (11 * MIB, 12 * MIB, 12 * MIB),
        (11 * MIB - 512, 12 * MIB, 11 * MIB - 512),
    ],
)
def test_pytorch_segments_and_splits(request_size, segment, granted):
    assert blocks("pytorch", [alloc(1, request_size)]) == [(GIB - segment, granted)]


def test_pytorch_keeps_streams_and_small_blocks_apart():
    events = [alloc(1, 2 * MIB), alloc(2, 512), alloc(3, 512, stream=1), alloc(4, 512)]
    depths = [GIB - addr for addr, _ in blocks("pytorch", events)]
    assert depths == [20 * MIB, 22 * MIB, 24 * MIB, 22 * MIB - 512]


def test_bfc_regions_double_and_a_hole_under_twice_the_request_is_not_split():
    events = [alloc(1, MIB + 1), alloc(2, 256), alloc(3, 20 * MIB)]
    assert blocks("bfc", events) == [
        (GIB - 2 * MIB, 2 * MIB),
        (GIB - 6 * MIB, 256),
        (GIB - 38 * MIB, 32 * MIB),
    ]


def test_bfc_splits_off_a_rest_of_128_mib():
    assert blocks("bfc", [alloc(1, 384 * MIB)]) == [(512 * MIB, 384 * MIB)]
    assert blocks("bfc", [alloc(1, 384 * MIB + 1)]) == [(512 * MIB, 512 * MIB)]


@pytest.mark.parametrize("policy", ["bfc", "pytorch"])
def test_idle_regions_go_back_for_a_request_or_a_reservation(policy):
    events = [alloc(1, 16 * MIB), alloc(2, 16 * MIB), free(1), free(2)]
    for last in (alloc(3, 32 * MIB), reserve(32 * MIB)):
        assert replay(policy, [*events, last], capacity=32 * MIB)["fits"]


@pytest.mark.parametrize("policy", ["bfc", "pytorch"])
def test_one_block_keeps_its_whole_region_from_the_reservation(policy):
    failure = replay(policy, [alloc(1, 512), reserve(7 * MIB)], capacity=8 * MIB)["failure"]
    assert (failure["cause"], failure["reservable"]) == ("fragmentation", 6 * MIB)


@pytest.mark.parametrize("policy", ["bfc", "pytorch"])
def test_blocks_are_aligned_to_any_granule(policy):
    events = [alloc(i, size) for i, size in enumerate([1, 700, 3 * MIB, 5, 11 * MIB])]
    rows = timeline("-", stdin=trace_text(events, policy=policy, capacity=GIB, granule=384))
    assert [int(row["addr"]) % 384 for row in rows] == [0] * 5


def test_a_region_as_large_as_the_limit_follows_the_capacity_and_fills_from_below():
    events = [region(GIB, 0), resident(0, MIB, GIB - MIB), alloc(1, 3 * MIB), alloc(2, 256)]
    assert [addr for addr, _ in blocks("bfc", events)] == [MIB, 4 * MIB]
    for capacity in ("8M", "2G"):
        rows = timeline(
            "-", "--capacity", capacity, stdin=trace_text(events, policy="bfc", capacity=GIB)
        )
        assert int(rows[-1]["addr"]) == 4 * MIB


def test_cached_regions_beyond_the_capacity_are_no_failure():
    events = [region(20 * MIB, 0), region(20 * MIB, 20 * MIB), resident(0, 2 * MIB, 38 * MIB)]
    assert replay("pytorch", events)["pools"][0]["required_capacity"] == 20 * MIB


def test_an_empty_region_empties_the_cache():
    events = [region(64 * MIB, 100 * MIB), region(0, 0), alloc(1, 12 * MIB)]
    assert blocks("pytorch", events) == [(GIB - 12 * MIB, 12 * MIB)]


def test_overlaps_at_the_start_are_refused():
    for events in ([region(MIB, 0)] * 2, [resident(0, 1024, 0), resident(1, 512, 512)]):
        message = refusal("replay", "-", stdin=trace_text(events, policy="pytorch"))
        assert "<stdin>:3" in message
        assert "overlaps" in message
