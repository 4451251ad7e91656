"""Loads the referee's own definitions of what an agent went on to need, from wherever the referee is kept."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType


def load(folder: str) -> tuple[ModuleType, ModuleType]:
    """Its `wire` and `recall` modules."""
    sys.dont_write_bytecode = True
    modules = []
    for name in ("wire", "recall"):
        spec = importlib.util.spec_from_file_location(name, Path(folder, f"{name}.py"))
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        modules.append(module)
    return modules[0], modules[1]
