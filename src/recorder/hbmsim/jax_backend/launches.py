"""Watches one launch from the inside, by standing in for the executable that JAX calls."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Sequence
from typing import Any

from hbmsim.jax_backend.recorder import JaxRecorder, Launch


def is_out_of_memory(error: Exception) -> bool:
    return "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error)


class _WatchedExecution:
    """Plays both the executable and its results, and so sees the true inputs and outputs."""

    def __init__(
        self,
        recorder: JaxRecorder,
        launch: Launch,
        skip: Callable[[Sequence[Any]], Any] | None,
        cleanup: contextlib.ExitStack,
    ) -> None:
        self.started = self.finished = False
        self._recorder = recorder
        self._launch = launch
        self._skip = skip
        self._cleanup = cleanup
        self._results: Any = None

    def execute_sharded(self, inputs: Sequence[Any], **options: Any) -> _WatchedExecution:
        tokens = 0 if self._skip else self._launch.tokens
        self._recorder.set_inputs(self._launch, inputs[tokens:])
        self._cleanup.enter_context(self._recorder.in_flight())
        self.started = True
        if self._skip:
            self._results = self._skip(inputs)
        else:
            self._results = self._launch.program.executable.execute_sharded(inputs, **options)
        return self

    def consume_with_handlers(self, handlers: Sequence[Any], **options: Any) -> Any:
        outputs = self._results.consume_with_handlers(handlers, **options)
        if options.get("strict", True):  # otherwise these are only the tokens
            self.finish(outputs)
        return outputs

    def finish(self, outputs: Sequence[Any]) -> None:
        if not self.finished:
            self.finished = True
            self._recorder.end_launch(self._launch, outputs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._results, name)


def run_watched(
    recorder: JaxRecorder,
    launch: Launch,
    call: Callable[..., Any],
    runner: Any,
    arguments: Sequence[Any],
    skip: Callable[[Sequence[Any]], Any] | None,
) -> Any:
    """Makes `call(runner, *arguments)`, where `runner` is JAX's ExecuteReplicated."""
    runner = copy.copy(runner)
    if skip:
        runner.ordered_effects = []
        runner.has_unordered_effects = runner.has_host_callbacks = False
    with contextlib.ExitStack() as cleanup:
        execution = runner.xla_executable = _WatchedExecution(recorder, launch, skip, cleanup)
        try:
            outputs = call(runner, *arguments)
        except Exception as error:
            if execution.started and not execution.finished:
                if is_out_of_memory(error):
                    recorder.fail_launch(launch)
                else:
                    execution.finish([])
            raise
        execution.finish(outputs)
        return outputs
