"""Keeps a Ctrl-C that arrives inside one of the recorder's callbacks.

Python drops whatever a weak reference's or the collector's callback raises, and a signal handler
may run at any point of one, even before a `try`.
"""

from __future__ import annotations

import sys
import threading
from typing import Any

from hbmsim.patches import Patches


class Interrupts:
    def __init__(self) -> None:
        self._pending: BaseException | None = None

    def rescue_from(self, owner: object, patches: Patches) -> None:
        """Catches what is dropped from the methods of `owner`."""

        def on_dropped(report: Any, dropped: Any) -> None:
            is_ours = getattr(dropped.object, "__self__", None) is owner
            if is_ours and isinstance(dropped.exc_value, (KeyboardInterrupt, SystemExit)):
                self._pending = dropped.exc_value
            else:
                report(dropped)

        patches.wrap(sys, "unraisablehook", on_dropped)

    def raise_pending(self) -> None:
        if self._pending is not None and threading.current_thread() is threading.main_thread():
            pending, self._pending = self._pending, None
            raise pending
