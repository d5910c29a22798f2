"""conda-lock's own models of its lock file, without the rest of conda-lock."""

import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from typing import Any

_ROOT = "conda_lock"
_MODELS = f"{_ROOT}.lockfile.v1.models"


@cache
def load_models() -> Any:
    """Their parent packages import conda-lock's whole command line, which takes a second, so those are not run."""
    if _ROOT in sys.modules:
        return import_module(_MODELS)
    try:
        for parent in (_ROOT, f"{_ROOT}.lockfile"):
            if spec := find_spec(parent):
                sys.modules[parent] = module_from_spec(spec)
        return import_module(_MODELS)
    finally:
        # Whoever imports conda-lock later must get all of it.
        for name in [name for name in sys.modules.copy() if name.partition(".")[0] == _ROOT]:
            del sys.modules[name]
