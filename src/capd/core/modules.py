"""Loading a user's Python file."""

import sys
import types
from pathlib import Path


def run_as_module(file: Path, source: bytes) -> types.ModuleType:
    """Runs a user's file as an import would, with the modules beside it importable."""
    name = file.stem.replace(".", "_")
    while name in sys.modules or name in sys.stdlib_module_names:
        name = f"_{name}"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(file)
    sys.path.insert(0, str(file.parent))
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    return module
