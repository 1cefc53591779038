import json
import random
import signal
import subprocess
import time

import pytest
from harness import (
    BINARY,
    DALLE,
    MIB,
    alloc,
    free,
    launch,
    mark,
    program,
    read_trace,
    refusal,
    reserve,
    run,
    run_json,
    use,
    write_trace,
)


def search(tmp_path, events, *options, **header):
    """The result, after a check that the written trace does what it says."""
    trace = write_trace(tmp_path / "run.jsonl", events, **header)
    fixed = tmp_path / "fixed.jsonl"
    fixed.unlink(missing_ok=True)
    result = run_json("search", trace, "--budget", 20000, "-o", fixed, *options)
    assert fixed.exists() == (
        result["outcome"] in ("fixed", "already_fits") or "--minimize" in options
    )
    if result["outcome"] == "fixed":
        replay = run_json("replay", fixed, "--recovery", "off")
        assert replay["fits"]
        assert (
            max(pool["required_capacity"] for pool in replay["pools"])
            == result["required_capacity"]
        )
    return result


def kinds(result):
    plans = [result["plan"], *(other["plan"] for other in result["alternatives"])]
    return [[step["kind"] for step in plan] for plan in plans]


def hole_above_a_blocker(**fields):
    return [
        alloc("a", 4 * MIB, **fields),
        alloc("b", MIB, site="s.py:2", **fields),
        free("a"),
        reserve(8 * MIB),
    ]


def test_dalle_gets_both_known_fixes_in_one_step_each():
    result = run_json("search", DALLE)
    assert result["outcome"] == "fixed"
    assert kinds(result)[0] == ["free_earlier"]
    assert ["never_build"] in kinds(result)
    (step,) = result["plan"]
    assert step["site"].endswith(":486")
    assert "514 buffers" in step["text"]
    assert "before line 746" in step["text"]
    assert step["gain"] == result["original_required_capacity"] - result["required_capacity"]
    assert result["trials"]["failures"] == 0
    assert "gc.collect()" in run("search", DALLE).stdout


def test_a_shortage_in_every_order_is_impossible_with_its_shortfall(tmp_path):
    events = [alloc(1, 6 * MIB), program("f", 5 * MIB), launch("f", [1])]
    for options in (["--order-only"], []):
        result = search(tmp_path, events, *options, capacity=10 * MIB, uses=True)
        assert (result["outcome"], result["shortfall"], result["lower_bound"]) == (
            "impossible",
            MIB,
            11 * MIB,
        )
    assert "hbmsim sweep" in run("search", tmp_path / "run.jsonl", "--check", status=1).stdout


def test_donation_cures_a_step_that_copies_its_state(tmp_path):
    events = [program("step", MIB), alloc(0, 6 * MIB, site="t.py:1")]
    for i in range(3):
        events += [alloc(i + 1, 6 * MIB, site="t.py:9"), launch("step", [i], [i + 1]), free(i)]
    result = search(tmp_path, [*events, use(3)], capacity=10 * MIB, uses=True)
    assert kinds(result)[0] == ["donate"]
    assert "temp may change" in result["plan"][0]["text"]
    assert result["plan"][0]["edit"]
    assert (
        search(tmp_path, [*events, use(3)], "--order-only", capacity=10 * MIB, uses=True)["outcome"]
        == "impossible"
    )


def test_an_idle_tree_waits_on_the_host(tmp_path):
    events = [alloc("ema", 6 * MIB), use("ema"), reserve(8 * MIB), reserve(0), use("ema")]
    assert kinds(search(tmp_path, events, capacity=10 * MIB, uses=True))[0] == ["keep_on_host"]


def test_without_uses_only_advice_that_needs_none_is_given(tmp_path):
    result = search(tmp_path, hole_above_a_blocker(), capacity=10 * MIB)
    assert {kind for plan in kinds(result) for kind in plan} == {"through_host"}
    assert any("hbmsim record" in note for note in result["notes"])
    assert (
        search(tmp_path, hole_above_a_blocker(), "--order-only", capacity=10 * MIB)["outcome"]
        == "impossible"
    )
    assert (
        search(tmp_path, hole_above_a_blocker(pinned=True), capacity=10 * MIB)["outcome"] != "fixed"
    )


def test_idle_programs_are_unloaded(tmp_path):
    events = [
        program("old", 0, image=3 * MIB),
        launch("old"),
        program("new", 8 * MIB),
        launch("new"),
    ]
    assert kinds(search(tmp_path, events, capacity=10 * MIB))[0] == ["unload_programs"]


def test_a_deep_queue_is_told_to_prefetch_less(tmp_path):
    events = [
        program("step", 4 * MIB),
        *(alloc(i, 2 * MIB, role="batch", site="d.py:5") for i in range(4)),
    ]
    for i in range(4):
        events += [mark(step=i), launch("step", [i]), free(i)]
    assert kinds(search(tmp_path, events, capacity=8 * MIB, uses=True))[0] == ["prefetch_less"]


def test_two_statements_swap(tmp_path):
    events = [
        alloc("a", 4 * MIB, site="s.py:1"),
        alloc("b", MIB, site="s.py:2"),
        use("a", "b"),
        free("a"),
        reserve(8 * MIB),
        use("b"),
    ]
    assert kinds(search(tmp_path, events, capacity=10 * MIB, uses=True))[0] == ["swap"]


def test_a_group_order_is_written_as_names(tmp_path):
    order = tmp_path / "order.txt"
    result = search(
        tmp_path, hole_above_a_blocker(group="restore"), "--order", order, capacity=10 * MIB
    )
    assert result["plan"][0]["order"] == ["b", "a"]
    assert order.read_text() == "# restore\nb\na\n"


def test_two_needed_steps_are_both_found_and_no_third(tmp_path):
    events = [
        alloc(name, size * MIB, site=f"s.py:{i}")
        for i, (name, size) in enumerate({"a": 3, "b": 3, "c": 1}.items())
    ]
    events += [use("a", "b", "c"), reserve(9 * MIB), free("a"), free("b"), free("c")]
    result = search(
        tmp_path,
        [events[2], *events[:2], *events[3:]],
        "--order-only",
        capacity=10 * MIB,
        uses=True,
    )
    assert kinds(result)[0] == ["free_earlier", "free_earlier"]


def test_shards_move_together_and_unknown_keys_stay(tmp_path):
    events = [
        alloc(name, size, pool=pool, shard_of=name, site=f"s.py:{size}", mine=[1])
        for name, size in (("old", 4 * MIB), ("new", MIB))
        for pool in (0, 1)
    ]
    events += [
        use("new", pool=0),
        use("new", pool=1),
        reserve(8 * MIB, pool=1),
        use("new", pool=1),
        free("old", pool=0),
        free("old", pool=1),
    ]
    search(tmp_path, events, "--order-only", capacity=10 * MIB, uses=True, team="x")
    header, fixed = read_trace(tmp_path / "fixed.jsonl")
    frees = [i for i, event in enumerate(fixed) if event["op"] == "free"]
    assert frees[1] == frees[0] + 1 < [event["op"] for event in fixed].index("reserve")
    assert header["team"] == "x"
    assert fixed[0]["mine"] == [1]


def test_an_id_that_is_used_twice_is_renamed(tmp_path):
    events = [
        alloc(1, 4 * MIB),
        use(1),
        free(1),
        alloc(1, MIB),
        alloc(2, 4 * MIB),
        reserve(8 * MIB),
        use(1),
        free(2),
    ]
    assert (
        search(tmp_path, events, "--order-only", capacity=10 * MIB, uses=True)["outcome"] == "fixed"
    )
    assert (
        len(
            {
                event["id"]
                for event in read_trace(tmp_path / "fixed.jsonl")[1]
                if event["op"] == "alloc"
            }
        )
        == 3
    )


def test_a_run_that_fits_through_recoveries_gets_a_plan_without_them(tmp_path):
    result = search(tmp_path, hole_above_a_blocker(group="g"), capacity=10 * MIB, recovery=True)
    assert (result["outcome"], result["needed_recovery"]) == ("fixed", True)


@pytest.mark.parametrize("policy", ["best-fit", "tlsf", "cushion", "pytorch"])
def test_other_policies_can_be_searched(tmp_path, policy):
    events = [
        alloc("a", 400 * MIB, group="g"),
        alloc("b", 100 * MIB, group="g"),
        free("a"),
        reserve(800 * MIB),
    ]
    assert (
        search(tmp_path, events, "--order-only", "--policy", policy, capacity=1000 * MIB)["outcome"]
        == "fixed"
    )


def packing_problem(tmp_path):
    rng = random.Random(1)
    rows = [
        (i, start, start + rng.randint(1, 9), rng.randint(1, 999))
        for i in range(200)
        for start in [rng.randrange(20)]
    ]
    path = tmp_path / "problem.csv"
    path.write_text(
        "id,lower,upper,size\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
    )
    return path


def test_a_seed_and_a_budget_fix_the_result_on_any_number_of_cores(tmp_path):
    options = [
        "search",
        packing_problem(tmp_path),
        "--minimize",
        "--budget",
        "3000",
        "--seed",
        "5",
        "--json",
    ]
    result = run_json(*options[:-1], "-o", tmp_path / "best.csv")
    on_one_core = subprocess.run(
        ["taskset", "-c", "0", BINARY, *options], capture_output=True, check=True
    )
    assert json.loads(on_one_core.stdout) == result
    assert (
        result["lower_bound"] <= result["required_capacity"] < result["original_required_capacity"]
    )
    assert (
        run_json("replay", tmp_path / "best.csv")["pools"][0]["required_capacity"]
        == result["required_capacity"]
    )


def test_an_interrupt_gives_the_best_so_far(tmp_path):
    command = [BINARY, "search", packing_problem(tmp_path), "--minimize", "--time", "200", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        time.sleep(1.5)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate()[0])
    assert (process.returncode, result["interrupted"]) == (0, True)
    assert result["required_capacity"] < result["original_required_capacity"]


def test_trials_find_a_failure_that_depends_on_the_restore_order(tmp_path):
    a, b, *rest = hole_above_a_blocker(group="restore")
    trace = write_trace(tmp_path / "t.jsonl", [b, a, *rest], capacity=10 * MIB)
    result = run_json("replay", trace, "--trials", 400)
    trials = result["trials"]
    assert result["fits"]
    assert trials["interval"][0] < 0.5 < trials["interval"][1]
    assert (trials["least_required_capacity"], trials["worst"]["required_capacity"]) == (
        9 * MIB,
        13 * MIB,
    )
    assert trials == run_json("replay", trace, "--trials", 400)["trials"]


def test_trials_delay_frees_by_up_to_the_lag(tmp_path):
    events = [program("f", 0)]
    for i in range(30):
        events += [alloc(i, MIB), launch("f", [i]), free(i)]
    trace = write_trace(tmp_path / "t.jsonl", events, capacity=2 * MIB)
    worst = [
        run_json("replay", trace, "--trials", 50, "--lag", lag)["trials"]["worst"][
            "required_capacity"
        ]
        for lag in (0, 1, 2)
    ]
    assert worst == [MIB, 2 * MIB, 3 * MIB]
    assert "--trials" in refusal("replay", trace, "--lag", 1)


def test_a_plan_that_survives_the_trials_is_preferred(tmp_path):
    restore = [
        alloc("keep", MIB, group="r", site="s.py:1"),
        alloc("drop", 2 * MIB, group="r", site="s.py:1"),
    ]
    events = [
        *restore,
        use("keep", "drop"),
        free("drop"),
        alloc("x", 4 * MIB, site="s.py:3"),
        use("x"),
        reserve(8 * MIB),
        use("keep"),
        free("x"),
    ]
    result = search(tmp_path, events, capacity=9 * MIB, uses=True)
    assert not result["trials"] or result["trials"]["failures"] == 0
