"""Runs `hbmsim replay` on a file with a terminal for its standard error, and prints the cost."""

import json
import os
import pty
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from measure import BINARY


def read_until_closed(terminal: int) -> bytes:
    shown = b""
    try:
        while chunk := os.read(terminal, 65536):
            shown += chunk
    except OSError:  # Linux reports a closed terminal as an error.
        pass
    return shown


def measure_replay(path: Path) -> None:
    terminal, its_end = pty.openpty()
    start = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            [BINARY, "replay", str(path), "--json"],
            stdout=output,
            stderr=its_end,
            env=os.environ | {"TERM": "xterm"},
        )
        os.close(its_end)
        shown = read_until_closed(terminal)
        if process.wait() != 0:
            raise SystemExit(shown.decode(errors="replace"))
        seconds = time.perf_counter() - start
        output.seek(0)
        fidelity = json.load(output)["fidelity"]
    peak_kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(f"file                  {path.stat().st_size / 1e6:,.0f} MB")
    print(f"addresses matched     {fidelity['matched']:,} of {fidelity['recorded']:,}")
    print(f"time                  {seconds:.1f} s")
    print(f"peak resident memory  {peak_kib * 1024 / 1e6:.0f} MB")
    print(f"progress bar drawn    {shown.count(b'%')} times")
