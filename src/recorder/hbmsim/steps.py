"""Decides which launches are training steps, in a script that does not say."""

from __future__ import annotations

import re

_STEP = re.compile(r"step|train|update")
_SETUP = re.compile(r"init|create|setup|build|make|restore|load")
_EVALUATION = re.compile(r"eval|valid|test|predict")


def is_evaluation(function: str) -> bool:
    return bool(_EVALUATION.search(function.lower()))


class StepDetector:
    """A step is a launch of one of the user's functions: the one that the user named, or else the
    first with a name like `train_step`, or, until there is such a one, a function launched again
    and again from one line.
    """

    def __init__(self, named_by_user: str | None) -> None:
        self.function = named_by_user
        self.count = 0  # launches of `function` so far
        self._certain = named_by_user is not None
        self._launched_since_step: set[tuple[str, str | None]] = set()

    def begins_step(self, function: str, site: str | None) -> bool:
        if function != self.function and not self._adopts(function, site):
            return False
        self._launched_since_step.clear()
        self.count += 1
        return True

    def _adopts(self, function: str, site: str | None) -> bool:
        lowered = function.lower()
        if self._certain or _SETUP.search(lowered):
            return False
        if _STEP.search(lowered) and not is_evaluation(function):
            self._certain, self.count = True, 0
        elif (function, site) not in self._launched_since_step:
            self._launched_since_step.add((function, site))
            return False
        elif self.function is not None and is_evaluation(function):
            return False
        else:
            # Twice with no step between: any earlier loop is over, and this one has run once.
            self.count = 1
        self.function = function
        return True
