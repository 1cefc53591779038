"""Measures the time and the peak resident memory of a dry run of a 7B model. Linux only.

python bench/recorder_dry_run.py [--compile-for v5e-8]
"""

import os
import resource
import subprocess
import sys
import tempfile
import time

from measure import ROOT


def main() -> None:
    script = ROOT / "traces" / "recorded" / "decoder_7b.py"
    environment = os.environ | {"PYTHONPATH": str(ROOT / "src" / "recorder")}
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        record = [sys.executable, "-m", "hbmsim", "-o", f"{folder}/trace.jsonl", "--dry-run"]
        command = [*record, *sys.argv[1:], "--", sys.executable, str(script)]
        subprocess.run(command, env=environment, check=True)
    peak_kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(f"{time.perf_counter() - start:.1f} s, peak resident memory {peak_kib / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
