"""The parts that know no framework."""

import pathlib
import time

import pytest

from hbmsim.names import role_of
from hbmsim.options import Options
from hbmsim.shapes import dtype_name, element_type, parse_module_header
from hbmsim.steps import StepDetector
from hbmsim.tpu_slices import generation_of, parse_slice
from hbmsim.trace_file import TraceFile, with_tag


@pytest.mark.parametrize(
    ("named", "launches", "steps"),
    [
        (None, "init_state train_step eval_step train_step", ".S.S"),
        (None, "create_train_state create_train_state update update", "..SS"),
        (None, "augment train_step augment augment train_step", ".S..S"),
        (None, "forward forward forward", ".SS"),
        (None, "prepare go prepare go prepare go", "..S.S."),
        (None, "warm warm go go go evaluate evaluate go", ".S.SS..S"),
        ("go", "train_step go train_step go", ".S.S"),
    ],
)
def test_which_launches_are_steps(named, launches, steps):
    detector = StepDetector(named)
    found = [detector.begins_step(function, "train.py:1") for function in launches.split()]
    assert "".join(".S"[is_step] for is_step in found) == steps


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("state.params['embed']", "parameters"),
        ("state.opt_state[0].mu['params']", "optimizer"),
        ("model.0.weight.grad", "gradients"),
        ("batch['tokens']", "batch"),
        ("batch_stats['mean']", None),
        ("options.number", None),
    ],
)
def test_roles(name, role):
    assert role_of(name) == role


@pytest.mark.parametrize(
    ("dtype", "element"),
    [("bool", "pred"), ("bfloat16", "bf16"), ("uint8", "u8"), ("float8_e4m3fn", "f8e4m3fn")],
)
def test_element_types_both_ways(dtype, element):
    assert (element_type(dtype), dtype_name(element)) == (element, dtype)


def test_a_module_header_with_tupled_arguments():
    header = parse_module_header(
        "HloModule jit_step, input_output_alias={ {0}: (0, {1}, may-alias), "
        "{1}: (0, {0}, must-alias) }, entry_computation_layout={((f32[]{:T(128)}, s32[8]{0}))"
        "->(s32[8]{0:T(128)}, /*index=1*/f32[]{:T(128)})}, allow_spmd_x={true}\nENTRY f32[9] main"
    )
    assert (header.name, header.donated) == ("jit_step", {0: 1, 1: 0})
    assert [str(shape) for shape in header.outputs] == ["s32[8]{0:T(128)}", "f32[]{:T(128)}"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("v5e", ("v5e", 1, "v5e:2x2")),
        ("v5litepod-16", ("v5e", 16, "v5e:4x4")),
        ("v3-8", ("v3", 8, "v3:2x2")),
        ("V4-8", ("v4", 4, "v4:2x2x1")),
    ],
)
def test_slices(name, expected):
    assert parse_slice(name) == expected


def test_device_kinds():
    assert [generation_of(k) for k in ("TPU v5", "TPU v5 lite", "cpu")] == ["v5p", "v5e", None]


def test_options_survive_the_environment():
    options = Options("run.jsonl", steps=3, step_function="go", dry_run=True, compile_for="v4")
    assert Options.from_environment(options.to_environment()) == options


def test_a_tag_goes_before_the_extensions():
    assert with_tag(pathlib.Path("a/b.c.jsonl.gz"), "2") == pathlib.Path("a/b.c.2.jsonl.gz")


def test_a_trace_of_an_earlier_run_is_replaced_and_one_of_this_run_is_not(tmp_path):
    def claim(run_started):
        header = {"hbmsim_trace": 1, "notes": []}
        trace = TraceFile(tmp_path / "run.jsonl", header, run_started)
        trace.finish(header)
        return trace.path.name

    now = time.time()
    assert [claim(now - 60), claim(now - 60), claim(now + 60)] == [
        "run.jsonl",
        "run.2.jsonl",
        "run.jsonl",
    ]
