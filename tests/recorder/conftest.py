import importlib.util
import os
import pathlib
import subprocess
import sys
import textwrap

import pytest

# Read when JAX first makes its devices, so they are set before any test imports it.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["TPU_SKIP_MDS_QUERY"] = "1"
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8"

PACKAGE_FOLDER = pathlib.Path(__file__).resolve().parents[2] / "src" / "recorder"
sys.path.insert(0, str(PACKAGE_FOLDER))
pytest.register_assert_rewrite("traces")

import hbmsim  # noqa: E402
from traces import Trace  # noqa: E402

if importlib.util.find_spec("jax") is None:
    collect_ignore_glob = ["test_jax_*.py"]
if importlib.util.find_spec("torch_xla") is None:
    collect_ignore = ["test_torch.py"]


@pytest.fixture
def recording(tmp_path):
    """Records the test itself. Calling the result reads the trace so far."""
    import gc

    import jax
    import numpy as np

    def trace_so_far():
        # A death is written at the next event, and this transfer holds no memory.
        jax.device_put(np.zeros(0))
        return Trace(path)

    path = tmp_path / "trace.jsonl"
    jax.clear_caches()
    gc.collect()
    with hbmsim.record(path):
        trace_so_far.earlier = trace_so_far().totals()
        yield trace_so_far


class Launcher:
    """Runs commands under the recorder, in a folder of their own."""

    def __init__(self, folder):
        self.folder = folder
        self.program = [sys.executable, "-m", "hbmsim"]
        self.output = folder / "run.jsonl"
        self.environment = os.environ | {"PYTHONPATH": str(PACKAGE_FOLDER), "XLA_FLAGS": ""}

    def write(self, text, name="train.py"):
        (self.folder / name).write_text(textwrap.dedent(text).lstrip("\n"))

    def start(self, *command, options=()):
        return subprocess.Popen(
            [*self.program, "-o", self.output, *options, "--", *command],
            cwd=self.folder,
            env=self.environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def run(self, *command, options=(), status=0):
        with self.start(*command, options=options) as process:
            try:
                self.stdout, self.stderr = process.communicate(timeout=240)
            finally:
                process.kill()
        assert process.returncode == status, self.stderr

    def record(self, script, *arguments, options=(), status=0):
        """`script` is a file, or the text of one."""
        self.write(script.read_text() if isinstance(script, pathlib.Path) else script)
        self.run(sys.executable, "train.py", *arguments, options=options, status=status)
        return Trace(self.output)

    def site_of(self, text):
        lines = (self.folder / "train.py").read_text().splitlines()
        (number,) = (n for n, line in enumerate(lines, 1) if text in line)
        return f"train.py:{number}"


@pytest.fixture
def launcher(tmp_path):
    return Launcher(tmp_path)


@pytest.fixture
def no_network():
    """libtpu looks for cloud services as it starts, so it is only loaded where there are none."""
    routes = pathlib.Path("/proc/net/route")
    if not routes.exists() or routes.read_text().splitlines()[1:]:
        pytest.skip("needs a private network namespace, which scripts/recorder-tests makes")
