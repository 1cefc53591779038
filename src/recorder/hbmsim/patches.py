"""Replaces attributes of other people's modules, in a way that can be undone."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from hbmsim.errors import RecorderError

_BF_GETBUFFER = 1  # the slot's number in CPython's stable ABI
_WORDS_BEFORE_TP_AS_BUFFER = 18  # in a PyTypeObject, after the head that every object has


class Patches:
    def __init__(self, library: str) -> None:
        self._library = library
        self._undo: list[Callable[[], object]] = []

    def wrap(self, owner: Any, name: str, hook: Callable[..., Any]) -> None:
        """Makes `owner.name(...)` call `hook(original, ...)`. It works for properties too."""
        if not hasattr(owner, name):
            raise RecorderError(
                f"{self._library} cannot be recorded: it has no {owner.__name__}.{name}; "
                "docs/recording.md lists the versions that work"
            )
        stored = getattr(owner, name)
        original = stored.fget if isinstance(stored, property) else stored

        def hooked(*args: Any, **kwargs: Any) -> Any:
            return hook(original, *args, **kwargs)

        hooked.__dict__.update(getattr(original, "__dict__", {}), __wrapped__=original)
        setattr(owner, name, property(hooked) if isinstance(stored, property) else hooked)
        self._undo.append(lambda: setattr(owner, name, stored))

    def hide_buffer_protocol(self, kind: type) -> None:
        """Makes NumPy read instances through `__array__`, which can be hooked.

        A CPU array exports its memory from C, unseen; a TPU array refuses to. Python cannot take
        a slot away from a type, hence ctypes. If the slot is not where it is expected, nothing
        changes, and the self-test finds that host reads go unseen.
        """
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)
        exporter = signature(("PyType_GetSlot", ctypes.pythonapi))(kind, _BF_GETBUFFER)
        offset = object.__basicsize__ + _WORDS_BEFORE_TP_AS_BUFFER * ctypes.sizeof(ctypes.c_void_p)
        slot = ctypes.c_void_p.from_address(id(kind) + offset)
        table = slot.value
        if exporter and table and ctypes.c_void_p.from_address(table).value == exporter:
            slot.value = None
            self._undo.append(lambda: setattr(slot, "value", table))

    def on_undo(self, action: Callable[[], object]) -> None:
        self._undo.append(action)

    def undo(self) -> None:
        while self._undo:
            self._undo.pop()()
