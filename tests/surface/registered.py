"""Names that are given as text: entry points, agents' arguments, Gymnasium ids and variables."""

import importlib
import inspect
import pkgutil
import re
import tomllib

import gymnasium

from tests.support import ROOT
from tests.surface.python_names import parameters


def lines():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    yield from (f"extra {name}" for name in sorted(project["optional-dependencies"]))
    for group, entries in sorted(project["entry-points"].items()):
        for name, target in sorted(entries.items()):
            if group == "capd.agents":
                name += parameters(inspect.unwrap(pkgutil.resolve_name(target)))
            yield f"{group} {name}"
    importlib.import_module("capd.gym")
    yield from (f"gymnasium {id}" for id in sorted(gymnasium.registry) if id.startswith("capd/"))
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for name in sorted(set(re.findall(r"\bCAPD_[A-Z_]*[A-Z]\b", manual))):
        yield f"variable {name}"
