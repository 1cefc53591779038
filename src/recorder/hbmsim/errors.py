"""How the recorder speaks to its user."""

import contextlib
import os
import sys
from typing import NoReturn

BAD_USAGE = 2


class RecorderError(Exception):
    """The recorder cannot write a complete trace. The message gives the cause and a remedy."""


def say(message: str) -> None:
    print(f"hbmsim: {message}", file=sys.stderr, flush=True)


def end_process(status: int) -> NoReturn:
    """Exits at once. A script could catch SystemExit, or hang on its threads, or save on exit."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
    if multiprocessing := sys.modules.get("multiprocessing"):
        for worker in multiprocessing.active_children():
            worker.terminate()
    os._exit(status)


def refuse(error: RecorderError) -> NoReturn:
    say(f"error: {error}")
    end_process(BAD_USAGE)
