#!/usr/bin/env python3
"""Writes the constructed traces of traces/growth/: three ways in which a run fails late.

Each follows the mechanism of a public report. Those reports were about host memory and give no
buffer sizes, so every size and line number here is invented.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from pathlib import Path

Event = dict[str, object]
MIB, GIB = 2**20, 2**30


def alloc(buffer: str, size: int, site: str, role: str, **fields: object) -> Event:
    return {"op": "alloc", "id": buffer, "bytes": size, "site": site, "role": role, **fields}


def free(buffer: str, **fields: object) -> Event:
    return {"op": "free", "id": buffer, **fields}


def program(name: str, temp: int) -> Event:
    return {"op": "program", "id": name, "temp": temp, "image": 24 * MIB, "site": "train.py:58"}


def run(name: str, outputs: list[str]) -> Event:
    state = ["params", "optimizer"]
    return {"op": "run", "program": name, "inputs": [*state, "batch"], "outputs": state + outputs}


def start(note: str) -> Iterator[Event]:
    notes = [f"{note} The sizes and line numbers are invented."]
    yield {"hbmsim_trace": 1, "device": "v3", "origin": "constructed", "notes": notes}
    yield {"op": "mark", "phase": "setup"}
    yield alloc("params", GIB, "train.py:31", "parameters")
    yield alloc("optimizer", 2 * GIB, "train.py:34", "optimizer")
    yield {"op": "mark", "phase": "train"}


def begin_step(step: int) -> Iterator[Event]:
    yield {"op": "mark", "step": step}
    yield alloc("batch", 84 * MIB, "train.py:55", "batch")


def recompilation(steps: int, cured: bool) -> Iterator[Event]:
    yield from start(
        "After timm with --layer-decay: a new Python scalar, so a new program, a step."
    )
    for step in range(steps):
        yield from begin_step(step)
        name = "train_step" if cured or step == 0 else f"train_step#{step + 1}"
        if step == 0 or not cured:
            yield program(name, 6 * GIB)
        yield run(name, [])
        yield free("batch")


def running_loss(steps: int, cured: bool) -> Iterator[Event]:
    yield from start("After AST's `running_loss += loss`: each step's graph stays referenced.")
    yield program("train_step", 6 * GIB)
    for step in range(steps):
        yield from begin_step(step)
        yield alloc(f"graph{step}", 12 * MIB, "train.py:61", "output", name="loss and its graph")
        yield run("train_step", [f"graph{step}"])
        yield free("batch")
        if cured:
            yield free(f"graph{step}")


def garbage(steps: int, cured: bool) -> Iterator[Event]:
    yield from start("After VL-BERT: outputs in a reference cycle, and ever rarer collections.")
    yield program("train_step", 6 * GIB)
    waiting: list[str] = []
    interval = 20
    for step in range(steps):
        yield from begin_step(step)
        waiting.append(f"outputs{step}")
        yield alloc(waiting[-1], 64 * MIB, "train.py:63", "output", name="outputs")
        yield run("train_step", waiting[-1:])
        yield free("batch")
        if len(waiting) == (50 if cured else interval):
            yield from (free(buffer, cause="gc") for buffer in waiting)
            waiting.clear()
            interval *= 2


INCIDENTS: dict[str, tuple[Callable[[int, bool], Iterator[Event]], int]] = {
    "recompilation": (recompilation, 30),
    "running-loss": (running_loss, 30),
    "garbage": (garbage, 260),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, help="run this many steps, not each trace's own few")
    parser.add_argument("--cured", action="store_true", help="apply each incident's remedy")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name, (incident, steps) in INCIDENTS.items():
        events = incident(arguments.steps or steps, arguments.cured)
        text = "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events)
        (arguments.folder / f"{name}.jsonl").write_text(text)


if __name__ == "__main__":
    main()
