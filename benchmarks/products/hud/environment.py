"""The one-command task."""

import tempfile
from collections.abc import AsyncGenerator
from pathlib import Path

import hud

NAME = "bench"
TASK = "make_file"


def build() -> hud.Environment:
    root = Path(tempfile.mkdtemp())
    built = hud.Environment(NAME)
    built.workspace(root, require_isolation=True, track_files=False)

    @built.template(id=TASK)
    async def make_file() -> AsyncGenerator[str | float, str]:
        yield "Create a file called done."
        yield float((root / "done").exists())

    return built


env = build()
