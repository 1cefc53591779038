"""Starts the recorder in any Python that has this folder on its PYTHONPATH.

A wrapper script may start other, older Pythons too, so this file keeps to plain old syntax.
"""

import importlib.machinery
import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_OLDEST_PYTHON = (3, 10)


def _load(spec: "importlib.machinery.ModuleSpec | None") -> None:
    if spec is not None and spec.loader is not None:
        module = importlib.util.module_from_spec(spec)
        sys.modules[spec.name] = module
        spec.loader.exec_module(module)


def _start_recorder() -> None:
    if sys.version_info < _OLDEST_PYTHON:
        sys.stderr.write("hbmsim: warning: " + sys.executable + " is older than Python 3.10, ")
        sys.stderr.write("and is not recorded\n")
        return
    # By path, so that this copy wins over any that pip installed.
    package = os.path.join(os.path.dirname(_HERE), "__init__.py")
    _load(importlib.util.spec_from_file_location("hbmsim", package))
    importlib.import_module("hbmsim.startup").watch_imports()


sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
if os.environ.get("HBMSIM_RECORD_OUTPUT") and "hbmsim.startup" not in sys.modules:
    _start_recorder()
# This file hides the sitecustomize that would have run otherwise.
_load(importlib.machinery.PathFinder.find_spec("sitecustomize"))
