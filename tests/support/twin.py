"""A naive twin of the TPU allocator and of the rules of reordering, for one pool."""

import json
from collections import Counter


class Heap:
    """Depths from the top of an endless memory. Immutable, so that a search can branch."""

    def __init__(self, granule=1, blocks=(), reserved=0, programs=()):
        self.granule, self.reserved = granule, reserved
        self.blocks, self.programs = dict(blocks), dict(programs)

    def rounded(self, size):
        return -(-size // self.granule) * self.granule

    def footprint(self):
        return self.reserved + max((end for _, end in self.blocks.values()), default=0)

    def place(self, name, size):
        size = self.rounded(size)
        if size == 0:
            return
        holes, at = [], 0
        for start, end in sorted(self.blocks.values()):
            holes.append((start - at, at))
            at = end
        _, start = min((hole for hole in holes if hole[0] >= size), default=(0, at))
        self.blocks[name] = (start, start + size)

    def after(self, event):
        heap = Heap(self.granule, self.blocks, self.reserved, self.programs)
        if event["op"] == "alloc":
            heap.place(str(event["id"]), event["bytes"])
        elif event["op"] == "free":
            heap.blocks.pop(str(event["id"]), None)
        elif event["op"] == "reserve":
            heap.reserved = heap.rounded(event["bytes"])
        elif event["op"] == "program":
            heap.programs[event["id"]] = event
        elif event["op"] == "run":
            declared = heap.programs[event["program"]]
            heap.reserved = max(heap.reserved, heap.rounded(declared["temp"]))
            if "program:" + event["program"] not in heap.blocks:
                heap.place("program:" + event["program"], declared.get("image", 0))
        return heap


def required_capacity(events, granule=1):
    heap, most = Heap(granule), 0
    for event in events:
        heap = heap.after(event)
        most = max(most, heap.footprint())
    return most


def named_by(event):
    return [*event.get("ids", ()), *event.get("inputs", ()), *event.get("outputs", ())]


class Rules:
    """Which events must come before which. Ids must be used once."""

    def __init__(self, events, uses):
        self.events = events
        births = {e["id"]: i for i, e in enumerate(events) if e["op"] == "alloc"}
        self.glued = set()
        for event in events:
            new = set(event.get("outputs", ())) - set(event.get("inputs", ()))
            self.glued |= {births[buffer] for buffer in new}

        def loose(i):
            event = events[i]
            if event["op"] not in ("alloc", "free") or event.get("fixed") or i in self.glued:
                return False
            return not events[births[event["id"]]].get("pinned")

        def one_group(i, j):
            group = events[i].get("group")
            return all(
                group and loose(k) and events[k].get("group") == group for k in range(i, j + 1)
            )

        def must_precede(i, j):
            first, second = events[i], events[j]
            if first["op"] == "alloc" and first["id"] in [
                *named_by(second),
                second["op"] == "free" and second["id"],
            ]:
                return True
            if second["op"] == "free" and second["id"] in named_by(first):
                return True
            return not (loose(i) or loose(j)) if uses else not one_group(i, j)

        self.before = [{i for i in range(j) if must_precede(i, j)} for j in range(len(events))]

    def choices(self, done, last):
        candidates = [last + 1] if last in self.glued else range(len(self.events))
        return [i for i in candidates if i not in done and self.before[i] <= done]

    def optimum(self):
        """The least required capacity over every legal order."""
        known = {}

        def least(done, last, heap):
            if len(done) == len(self.events):
                return 0
            key = (done, last in self.glued and last, frozenset(heap.blocks.items()))
            if key not in known:
                results = []
                for i in self.choices(done, last):
                    after = heap.after(self.events[i])
                    results.append(max(after.footprint(), least(done | {i}, i, after)))
                known[key] = min(results, default=float("inf"))
            return known[key]

        return least(frozenset(), -1, Heap())

    def allows(self, reordered):
        def text(event):
            return json.dumps({k: v for k, v in event.items() if v != []}, sort_keys=True)

        texts = [text(event) for event in self.events]
        if Counter(texts) != Counter(map(text, reordered)):
            return False
        done, last = set(), -1
        for event in reordered:
            wanted = text(event)
            last = next((i for i in self.choices(done, last) if texts[i] == wanted), None)
            if last is None:
                return False
            done.add(last)
        return True
