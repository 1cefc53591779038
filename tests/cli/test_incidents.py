"""The public incidents in traces/. Those of traces/growth are in test_growth.py."""

import re
import shlex

import pytest
from harness import DALLE, GIB, ROOT, read_trace, run, run_json

TRACES = ROOT / "traces"
SAVE = TRACES / "failure-after-save.jsonl"
RESNET = TRACES / "resnet-50-after-evaluation.jsonl"


def regenerate(trace, folder, *changes):
    """Runs the README's command for this trace, with some options changed."""
    text = (TRACES / "README.md").read_text().replace("\\\n", "")
    (command,) = re.findall(rf"^hbmsim (generate .*) -o traces/{trace.name}$", text, re.MULTILINE)
    verb, model, *words = *shlex.split(command), *changes
    options = dict(zip(words[::2], words[1::2], strict=True))
    output = folder / trace.name
    run(verb, model, *(word for pair in options.items() for word in pair), "-o", output, cwd=ROOT)
    return output


@pytest.mark.parametrize("trace", sorted(TRACES.glob("*.jsonl")), ids=lambda path: path.stem)
def test_each_trace_is_what_its_documented_command_writes(tmp_path, trace):
    assert regenerate(trace, tmp_path).read_bytes() == trace.read_bytes()
    assert read_trace(trace)[0]["origin"] == "constructed"


def test_dalle_mini_fails_as_reported():
    failure = run_json("replay", DALLE)["failure"]
    assert (failure["kind"], failure["cause"]) == ("reserve", "fragmentation")
    assert failure["free"] == pytest.approx(12.18 * GIB, abs=0.06 * GIB)
    assert failure["reservable"] == pytest.approx(10.52 * GIB, abs=0.06 * GIB)


def test_the_failure_after_a_save_is_a_shortage_that_no_order_helps():
    failure = run_json("replay", SAVE)["failure"]
    assert (failure["kind"], failure["cause"]) == ("reserve", "capacity")
    assert "2.61G" in failure["message"]
    assert "1.70G free, 0B reserved, and 1.70G reservable" in failure["message"]
    assert "saved_params" in run("replay", SAVE).stdout
    assert run_json("search", SAVE, "--order-only")["outcome"] == "impossible"
    (step,) = run_json("search", SAVE)["plan"]
    assert step["edit"] and "saved_params" in step["text"]


@pytest.mark.parametrize("epoch", [12, 1252])
def test_resnet_fails_at_the_first_step_after_an_evaluation(tmp_path, epoch):
    trace = regenerate(RESNET, tmp_path, "--eval-every", epoch, "--steps", epoch + 12)
    failure = run_json("replay", trace)["failure"]
    assert (failure["cause"], failure["step"]) == ("fragmentation", epoch)
    assert failure["free"] == pytest.approx(6.72 * GIB, abs=0.015 * GIB)
    assert failure["reservable"] == pytest.approx(2.68 * GIB, abs=0.015 * GIB)
    assert {blocker["name"] for blocker in failure["blockers"]} == {"batch/images"}


def test_rare_stalls_fail_resnet_in_an_epoch_that_differs_between_runs(tmp_path):
    steps = set()
    for seed in range(3):
        trace = regenerate(RESNET, tmp_path, "--free-stall", 0.002, "--steps", 240, "--seed", seed)
        steps.add(run_json("replay", trace)["failure"]["step"])
    assert len(steps) > 1 and all(step % 12 == 0 for step in steps)


@pytest.mark.parametrize(
    ("trace", "cure"),
    [
        (DALLE, ["--free-init", "after-load"]),
        (DALLE, ["--init", "host"]),
        (SAVE, ["--save-copy", "freed"]),
        (RESNET, ["--free-stall", "0"]),
    ],
)
def test_the_documented_cure_works(tmp_path, trace, cure):
    assert " ".join(cure) in (TRACES / "README.md").read_text()
    result = run_json("replay", regenerate(trace, tmp_path, *cure))
    assert result["fits"] and result["recoveries"] == 0 and result["growth"] == []


@pytest.mark.parametrize("trace", [SAVE, RESNET], ids=lambda path: path.stem)
def test_the_plan_of_search_cures_it_too(tmp_path, trace):
    fixed = tmp_path / "fixed.jsonl"
    assert run_json("search", trace, "--budget", 200, "-o", fixed)["outcome"] == "fixed"
    assert run_json("replay", fixed)["fits"]
