"""docs/api.md lists the public names, and the docs and examples use no others."""

import importlib
import re

from tests.support import ROOT
from tests.surface.python_names import MODULES

IMPORT = re.compile(r"^ *from (capd[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
DOTTED = re.compile(r"(?<![\w./-])capd(?:\.\w+)+")
# Spelled like Python names, but the wire's package, entry point groups, and a label.
OTHER = re.compile(r"capd\.(v1|protos|agents|arms|gateways|targets|owner|__file__)\b")
FOR_CONTRIBUTORS = {ROOT / "CONTRIBUTING.md", ROOT / "docs" / "architecture.md"}


def exports(module):
    names = importlib.import_module(module).__all__
    return {name for name in names if f"{module}.{name}" not in MODULES}


def is_public(dotted):
    module = max((one for one in MODULES if f"{dotted}.".startswith(f"{one}.")), key=len)
    return dotted == module or dotted.removeprefix(f"{module}.").split(".")[0] in exports(module)


def test_the_page_lists_each_public_name_under_its_module():
    _, *parts = re.split(r"^## `(.*)`$", (ROOT / "docs/api.md").read_text(), flags=re.MULTILINE)
    listed = {
        f"{module}.{name}"
        for module, section in zip(parts[::2], parts[1::2], strict=True)
        for cell in re.findall(r"^\|([^|]*)\|", section, re.MULTILINE)
        for name in re.findall(r"`(\w+)`", cell)
    }
    public = {f"{module}.{name}" for module in MODULES for name in exports(module)}
    assert public - listed == set(), "Give each a row in docs/api.md, or take it out of __all__."
    assert listed - public == set(), "docs/api.md lists these, but they are not exported."


def test_the_docs_and_examples_use_public_names_only():
    private = set()
    for pattern in ("*.md", "docs/*.md", "examples/**/*.py", "src/capd/cli/starter/*.py.txt"):
        for file in set(ROOT.glob(pattern)) - FOR_CONTRIBUTORS:
            text = file.read_text()
            used = DOTTED.findall(IMPORT.sub("", text))
            for module, names in IMPORT.findall(text):
                used += [f"{module}.{name}" for name in re.findall(r"(\w+)(?: as \w+)?", names)]
            wrong = (name for name in used if not OTHER.match(name) and not is_public(name))
            private |= {f"{file.relative_to(ROOT)}: {name}" for name in wrong}
    assert private == set(), "Use the names of docs/api.md."
