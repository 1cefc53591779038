"""Measures the size of the --html page of a long run, and how soon Chromium has drawn it.

python3 bench/large_page.py [--events 1000000] [--devices 1] [--keep FILE]

Each buffer has a long name of its own, which is the worst case for the page's size.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from measure import BINARY, ROOT

sys.path.append(str(ROOT / "tests" / "support"))
from browser import Browser

LIVE_BUFFERS = 2000
EVENTS_A_STEP = 200
ROLES = ["parameters", "optimizer", "gradients", "batch", "output"]
LOADS = 5


def events_of(count: int, devices: int) -> Iterator[dict[str, object]]:
    """Buffers of random sizes and lifetimes, and at the end a reservation that fails."""
    chance = random.Random(0)
    live: list[int] = []
    yield {"hbmsim_trace": 1, "device": "v6e", "recovery": False, "origin": "constructed"}
    for event in range(count - 1):
        if event % EVENTS_A_STEP == 0:
            yield {"op": "mark", "step": event // EVENTS_A_STEP}
        elif len(live) > chance.randrange(2 * LIVE_BUFFERS):
            buffer = live.pop(chance.randrange(len(live)))
            yield {"op": "free", "id": buffer, "pool": buffer % devices}
        else:
            live.append(event)
            yield {
                "op": "alloc",
                "id": event,
                "pool": event % devices,
                "shape": f"bf16[{chance.randint(1, 8192)},{128 << chance.randrange(5)}]",
                "name": f"state['decoder']['layers_{event}']['self_attention']['query']['kernel']",
                "site": f"models/decoder.py:{chance.randrange(900)}",
                "role": chance.choice(ROLES),
            }
    yield {"op": "reserve", "bytes": 31 * 2**30}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="copy the page here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trace, page = Path(folder) / "large.jsonl", Path(folder) / "large.html"
        with trace.open("w") as file:
            file.writelines(
                json.dumps(e) + "\n" for e in events_of(options.events, options.devices)
            )
        start = time.perf_counter()
        subprocess.run([BINARY, "replay", trace, "--html", page], capture_output=True, check=True)
        print(f"written in  {time.perf_counter() - start:.2f} s")
        print(f"page        {page.stat().st_size / 1e6:.2f} MB")
        browser = Browser()
        loads = []
        for _ in range(LOADS):
            start = time.perf_counter()
            browser.open(page)
            loads.append(time.perf_counter() - start)
        problems = browser.problems
        browser.close()
        if problems:
            raise SystemExit(f"the page has errors: {problems}")
        print(f"drawn in    {loads[0]:.2f} s at first, and at most {max(loads[1:]):.2f} s again")
        if options.keep:
            shutil.copy(page, options.keep)


if __name__ == "__main__":
    main()
