"""Whole scripts, recorded as a user records them."""

import importlib.util
import re
import signal
import socket
import sys

import pytest

from hbmsim.trace_file import UNFINISHED
from traces import SCRIPTS, Trace

LOOP = """
    import itertools, signal, jax, jax.numpy as jnp
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    train_step = jax.jit(lambda x: x + 1)
    x = jnp.zeros(4)
    for n in itertools.count():
        x = train_step(x)
        print(n, flush=True)
"""


def test_late_parameters_are_named_and_die_by_the_collector(launcher):
    trace = launcher.record(SCRIPTS / "late_parameters.py")
    fresh = trace.all("alloc", site=launcher.site_of("never read"))
    assert [trace.buffers["0", alloc["id"]]["name"] for alloc in fresh] == [
        f"model.params[{n}]" for n in range(4)
    ]
    collected = trace.all("free", cause="gc", site=launcher.site_of("gc.collect()"))
    assert {free["id"] for free in collected} == {alloc["id"] for alloc in fresh}
    assert (trace.header["batch_size"], trace.header["uses"]) == (2048, True)
    assert trace.all("program")[0]["temp_basis"] == "cpu" and "not a TPU's" in trace.notes
    assert UNFINISHED not in trace.notes


def test_recompilations_are_numbered_and_steps_end_the_script(launcher):
    trace = launcher.record(SCRIPTS / "recompiles.py", options=["--steps", "3"])
    programs = trace.all("program", site=launcher.site_of("= train_step("))
    assert [p["id"] for p in programs] == ["jit_train_step", "jit_train_step#2", "jit_train_step#3"]
    assert trace.steps() == [0, 1, 2] and not trace.all("unload")
    assert "Stopped after 3 steps" in trace.events[-1]["text"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_signal_reaches_the_script_and_the_trace_survives(launcher, number):
    launcher.write(LOOP)
    with launcher.start(sys.executable, "train.py") as process:
        try:
            while process.stdout.readline() not in ("5\n", ""):
                pass
            process.send_signal(number)
            process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == -number
    trace = Trace(launcher.output)
    assert trace.steps()[:5] == [1, 2, 3, 4, 5]
    assert (UNFINISHED in trace.notes) == (number == signal.SIGKILL)


@pytest.mark.parametrize(
    ("handler", "status"),
    [("signal.default_int_handler", -signal.SIGINT), ("lambda *_: sys.exit(5)", 5)],
)
def test_a_signal_that_arrives_as_an_array_dies_is_not_lost(launcher, handler, status):
    script = f"""
        import signal, sys, jax.numpy as jnp
        from hbmsim.jax_backend import arrays
        signal.signal(signal.SIGINT, {handler})
        x = jnp.zeros(4)
        find_place = arrays.current_place
        arrays.current_place = lambda: signal.raise_signal(signal.SIGINT)
        del x
        arrays.current_place = find_place
        print(jnp.ones(4))
    """
    launcher.record(script, status=status)
    assert launcher.stdout == "" and "ignored" not in launcher.stderr


def test_running_out_of_memory_leaves_the_request_in_the_trace(launcher):
    script = """
        import jax.numpy as jnp
        kept = jnp.ones(10)
        jnp.ones((2**24, 2**24)).block_until_ready()
    """
    trace = launcher.record(script, status=1)
    assert "Traceback" in launcher.stderr
    assert trace.all("alloc", shape="f32[16777216,16777216]", site="train.py:3")
    assert re.match("The script ended with .*Out of memory", trace.events[-1]["text"])


def test_wrappers_modules_and_children_each_write_a_trace(launcher):
    launcher.write("""
        import os, sys, jax.numpy as jnp
        x = jnp.ones(int(sys.argv[1]))
        if os.fork() == 0:
            sys.exit()
        os.wait()
        y = x + x
    """)
    launcher.write(f"set -e; {sys.executable} train.py 3; {sys.executable} -m train 5", "run.sh")
    launcher.run("bash", "run.sh")
    assert Trace(launcher.output).totals() == {"0": (2, 24)}
    assert Trace(launcher.folder / "run.2.jsonl").totals() == {"0": (2, 40)}


def test_each_host_writes_its_own_file(launcher):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher.write(f"""
        import sys, jax, numpy as np
        if not jax.__version__.startswith("0.4."):
            jax.config.update("jax_cpu_collectives_implementation", None)
        jax.distributed.initialize(
            "127.0.0.1:{port}", 2, int(sys.argv[1]),
            coordinator_bind_address="127.0.0.1:{port}", cluster_detection_method="deactivate",
        )
        mesh = jax.sharding.Mesh(np.array(jax.devices()), "data")
        split = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("data"))
        x = jax.make_array_from_callback((8,), split, lambda index: np.ones(8, np.float32)[index])
    """)
    python = sys.executable
    launcher.run("bash", "-c", f"{python} train.py 1 & {python} train.py 0 && wait $!")
    for host in range(2):
        trace = Trace(launcher.folder / f"run.process{host}.jsonl")
        assert trace.totals() == {"0": (1, 16)}


def test_hooks_that_never_fire_are_refused_at_exit(launcher):
    launcher.write("""
        import jax, hbmsim.session
        hbmsim.session.Session._current._backends[0].remove_hooks()
        jax.numpy.ones(3)
    """)
    launcher.run(sys.executable, "train.py", status=2)
    assert "cannot be recorded" in launcher.stderr and not launcher.output.exists()


HAS_LIBTPU = importlib.util.find_spec("libtpu") is not None


@pytest.mark.skipif(HAS_LIBTPU, reason="libtpu is installed")
def test_compile_for_says_what_to_install(launcher):
    launcher.run(sys.executable, "-c", "import jax", options=["--compile-for", "v5e"], status=2)
    assert "pip install libtpu" in launcher.stderr


@pytest.mark.skipif(not HAS_LIBTPU, reason="libtpu is not installed")
def test_compile_for_agrees_with_compiling_for_the_tpu_directly(launcher, no_network):
    script = """
        import jax, jax.numpy as jnp, numpy as np
        from jax.experimental import topologies
        from jax.sharding import Mesh, NamedSharding, PartitionSpec

        def train_step(x):
            return jax.nn.softmax(jnp.einsum("bqd,bkd->bqk", x, x)).cumsum(1) @ x

        def split_over(devices):
            return NamedSharding(Mesh(np.array(devices), "data"), PartitionSpec("data"))

        x = jax.device_put(np.ones((8, 8192, 70), np.float32), split_over(jax.devices()))
        y = jax.jit(train_step)(x)
        jax.jit(lambda v: jnp.sort(jnp.outer(v, v))[:, 7])(np.ones(2**17))
        tpus = topologies.get_topology_desc("v5e:2x4", "tpu").devices
        on_tpu = jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=split_over(tpus))
        print(jax.jit(train_step).lower(on_tpu).compile().memory_analysis().temp_size_in_bytes)
    """
    trace = launcher.record(script, options=["--compile-for", "v5e-8", "--dry-run"])
    step, too_large = trace.all("program")
    assert (step["temp"], step["temp_basis"]) == (int(launcher.stdout), "tpu")
    assert step["temp"] > 0 and step["image"] > 0
    assert trace.header["device"] == "v5e"
    shapes = [buffer["shape"] for buffer in trace.named("x") + trace.named("y")]
    assert len(shapes) == 16 and all(re.fullmatch(r"f32\[1,8192,70\]\{.*:T.*\}", s) for s in shapes)
    assert f"The TPU compiler refused {too_large['id']}" in trace.notes
    assert too_large["temp"] >= 4 * 2**34 and too_large["temp_basis"] == "tpu"
