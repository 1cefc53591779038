"""Turns births, deaths and launches into the events of a trace, whatever the framework."""

from __future__ import annotations

import collections
import itertools
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from hbmsim.names import role_of
from hbmsim.options import Options
from hbmsim.sites import Place
from hbmsim.steps import StepDetector, is_evaluation
from hbmsim.trace_file import Event

HOST = "host"
# A lower rank is a better name. A variable's rank is the depth of its frame.
ARGUMENT_RANK = 1000
GUESS_RANK = 1001
_NAMELESS_RANK = 1002
# The second visit to a line sees what a loop's first round left behind.
_NAME_SEARCHES_PER_SITE = 2


class Shard(NamedTuple):
    pool: str
    shape: str
    measured_bytes: int | None = None


class Buffer:
    """One shard on one device. The shards of an array have the same id, each in its own pool."""

    __slots__ = ("holders", "id", "key", "live", "name", "name_rank", "pool", "role", "source")

    def __init__(self, identifier: int, pool: str, name: str | None, role: str | None) -> None:
        self.id = identifier
        self.pool = pool
        self.name = name
        self.name_rank = GUESS_RANK if name else _NAMELESS_RANK
        self.role = role
        self.live = True
        self.source: Hashable = None  # which output of which call this is
        self.key: Hashable = None  # how the framework knows it
        self.holders: dict[int, Any] = {}  # the framework's objects that keep it alive


class Death(NamedTuple):
    cause: str | None
    place: Place


class StepLimitReached(Exception):  # noqa: N818 (not an error)
    """The step after the last one wanted is about to begin."""


def _resident_bytes() -> int | None:
    try:
        with open("/proc/self/statm", "rb") as statistics:
            return int(statistics.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        return None


def _ids_by_pool(buffers: Iterable[Buffer]) -> dict[str, list[int]]:
    pools: dict[str, dict[int, None]] = collections.defaultdict(dict)
    for buffer in buffers:
        if buffer.live:
            pools[buffer.pool][buffer.id] = None
    return {pool: list(ids) for pool, ids in pools.items()}


class Ledger:
    """Not thread-safe: its owner holds a lock, and calls `flush` before letting go of it."""

    def __init__(self, options: Options, write: Callable[[list[Event]], None]) -> None:
        self.steps = StepDetector(options.step_function)
        self.steps_marked = 0
        self.batch_size = options.batch_size
        self.notes: list[str] = []  # for the header
        self.last_id = 0
        self._step_limit = options.steps
        self._write = write
        self._pending: list[Event] = []
        self._compilations: collections.Counter[str] = collections.Counter()
        self._names_by_source: dict[Hashable, str] = {}
        self._name_searches: collections.Counter[Place] = collections.Counter()
        self._last_id_at_name_search = 0
        self._phase: str | None = None
        self._stage = "setup"  # the phase, unless a checkpoint is being read or written

    def emit(self, op: str, **fields: object) -> None:
        self._pending.append({"op": op} | {k: v for k, v in fields.items() if v is not None})

    def flush(self) -> None:
        events, self._pending = self._pending, []
        if events:
            self._write(events)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def allocate(
        self,
        shards: Sequence[Shard],
        place: Place,
        role: str | None = None,
        source: Hashable = None,
    ) -> list[Buffer]:
        """The birth of one array. What came from the same `source` before suggests its name."""
        name = self._names_by_source.get(source)
        role = (name and role_of(name)) or role or ("checkpoint" if place.group else None)
        details = {"name": name, "site": place.site, "role": role, "group": place.group}
        details = {key: value for key, value in details.items() if value}
        apart = len({shard.pool for shard in shards}) < len(shards)
        buffers: list[Buffer] = []
        for pool, shape, measured_bytes in shards:
            if apart or not buffers:
                self.last_id += 1
            event = {"op": "alloc", "id": self.last_id, "pool": pool, "shape": shape}
            if measured_bytes is not None:
                event["bytes"] = measured_bytes
            if len(shards) > 1 and not apart:
                event["shard_of"] = self.last_id
            self._pending.append(event | details)
            buffers.append(Buffer(self.last_id, pool, name, role))
            buffers[-1].source = source
        return buffers

    def free(self, deaths: Iterable[tuple[Buffer, Death]]) -> None:
        by_array: dict[int, list[tuple[Buffer, Death]]] = collections.defaultdict(list)
        for buffer, death in deaths:
            by_array[buffer.id].append((buffer, death))
        for buffer, (cause, place) in itertools.chain.from_iterable(by_array.values()):
            if buffer.live:
                buffer.live = False
                self.emit(
                    "free",
                    id=buffer.id,
                    pool=buffer.pool,
                    cause=cause,
                    site=place.site,
                    group=place.group,
                )

    def use(self, buffers: Iterable[Buffer], place: Place) -> None:
        for pool, ids in _ids_by_pool(buffers).items():
            self.emit("use", ids=ids, pool=pool, site=place.site)

    def name(self, buffers: Iterable[Buffer], name: str, rank: int) -> None:
        for buffer in buffers:
            if not buffer.live or rank >= buffer.name_rank:
                continue
            buffer.name_rank = rank
            if buffer.source is not None:
                self._names_by_source[buffer.source] = name
            if name != buffer.name:
                buffer.name = name
                role = role_of(name)
                buffer.role = role or buffer.role
                self.emit("label", id=buffer.id, pool=buffer.pool, name=name, role=role)

    def mark_as_batch(self, buffers: Iterable[Buffer]) -> None:
        for buffer in buffers:
            if buffer.live and buffer.role is None:
                buffer.role = "batch"
                self.emit("label", id=buffer.id, pool=buffer.pool, role="batch")

    def guess_batch_size(self, size: int, name: str | None) -> None:
        self.batch_size = size
        self.note(
            f"The batch size, {size}, is read off the shape of {name or 'an input of the step'}; "
            "if that is wrong, record with --batch-size."
        )

    def is_time_to_search_names(self, place: Place) -> bool:
        """Searching the user's variables is slow, so each line pays for it only a few times."""
        if self.last_id == self._last_id_at_name_search:
            return False
        self._name_searches[place] += 1
        if self._name_searches[place] > _NAME_SEARCHES_PER_SITE:
            return False
        self._last_id_at_name_search = self.last_id
        return True

    def declare(
        self, name: str, temp: int, basis: str | None, image: int | None, place: Place
    ) -> str:
        """Declares a program and returns its id."""
        self._compilations[name] += 1
        count = self._compilations[name]
        program = name if count == 1 else f"{name}#{count}"
        self.emit("program", id=program, temp=temp, image=image, temp_basis=basis, site=place.site)
        return program

    def run(
        self,
        program: str,
        pools: Iterable[str],
        inputs: Iterable[Buffer],
        outputs: Iterable[Buffer],
        place: Place,
    ) -> None:
        read, written = _ids_by_pool(inputs), _ids_by_pool(outputs)
        for pool in pools:
            self.emit(
                "run",
                program=program,
                pool=pool,
                inputs=read.pop(pool, []),
                outputs=written.pop(pool, []),
                site=place.site,
            )
        for pool, ids in itertools.chain(read.items(), written.items()):  # in host memory
            self.emit("use", ids=ids, pool=pool, site=place.site)

    def enter_function(self, function: str, place: Place) -> bool:
        """Follows the launches of the user's functions. True if this one begins a step."""
        is_step = self.steps.begins_step(function, place.site)
        if is_step and self._step_limit is not None and self.steps.count > self._step_limit:
            raise StepLimitReached
        if is_evaluation(function):
            self._stage = "evaluate"
        elif is_step:
            self._stage = "train"
        self.follow_phase(place)
        if is_step:
            number = max(self.steps_marked, self.steps.count - 1)
            self.steps_marked = number + 1
            self.emit("mark", step=number, site=place.site)
            if resident := _resident_bytes():
                self.emit("counters", pool=HOST, bytes_in_use=resident)
        return is_step

    def follow_phase(self, place: Place) -> None:
        phase = place.activity or self._stage
        if phase != self._phase and place.on_main_thread:
            self._phase = phase
            self.emit("mark", phase=phase, site=place.site)
