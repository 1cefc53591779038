"""Writes profiler captures, `*.xplane.pb`, with no protobuf library."""

import struct
from collections.abc import Iterable, Mapping

Stats = Mapping[str, int | float | str]


def varint(value: int) -> bytes:
    value &= 2**64 - 1
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def prefix(number: int, length: int) -> bytes:
    """What stands before `length` bytes of a field."""
    return varint(number << 3 | 2) + varint(length)


def field(number: int, value: int | float | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    content = value.encode() if isinstance(value, str) else value
    return prefix(number, len(content)) + content


class Plane:
    """Numbers the names of events and stats as they are used."""

    def __init__(self, name: str = "/host:CPU") -> None:
        self.start = field(2, name)
        self._event_ids: dict[str, int] = {}
        self._stat_ids: dict[str, int] = {}

    def stats(self, number: int, stats: Stats) -> bytes:
        out = b""
        for name, value in stats.items():
            kind = 4 if isinstance(value, int) else 2 if isinstance(value, float) else 5
            stat_id = self._stat_ids.setdefault(name, len(self._stat_ids) + 1)
            out += field(number, field(1, stat_id) + field(kind, value))
        return out

    def event(self, name: str, time_ps: int, stats: Stats, duration_ps: int = 0) -> bytes:
        event_id = self._event_ids.setdefault(name, len(self._event_ids) + 1)
        times = field(2, time_ps) + field(3, duration_ps)
        return field(4, field(1, event_id) + times + self.stats(4, stats))

    def metadata(self) -> bytes:
        return b"".join(
            field(number, field(1, key) + field(2, field(1, key) + field(2, name)))
            for number, ids in ((4, self._event_ids), (5, self._stat_ids))
            for name, key in ids.items()
        )

    def encode(self, lines: Iterable[bytes], stats: Stats | None = None) -> bytes:
        own_stats = self.stats(6, stats or {})
        return field(1, self.start + b"".join(lines) + self.metadata() + own_stats)


def line(events: Iterable[bytes], start_ns: int = 1_700_000_000_000_000_000) -> bytes:
    return field(3, field(3, start_ns) + b"".join(events))
