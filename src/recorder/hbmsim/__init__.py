"""Records the device memory of a script as a trace for the hbmsim simulator."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from hbmsim.errors import RecorderError

__all__ = ["RecorderError", "record"]


@contextlib.contextmanager
def record(
    path: str | os.PathLike[str],
    *,
    steps: int | None = None,
    step_function: str | None = None,
    batch_size: int | None = None,
    dry_run: bool = False,
    compile_for: str | None = None,
) -> Iterator[None]:
    """Writes a trace of what the `with` block does to device memory.

    Import JAX or torch_xla first. The options are those of `hbmsim record`, except that `steps`
    ends only the recording: the block runs on.
    """
    # Imported late, since every Python process under `hbmsim record` loads this file.
    from hbmsim.options import Options
    from hbmsim.session import Session, imported_framework

    options = Options(
        output=os.fspath(path),
        steps=steps,
        step_function=step_function,
        batch_size=batch_size,
        dry_run=dry_run,
        compile_for=compile_for,
    )
    session = Session(options, owns_process=False)
    try:
        session.attach(imported_framework())
        session.start()
        yield
    except BaseException as error:
        session.close(error)
        raise
    session.close(None)
