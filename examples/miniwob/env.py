"""The 130 pages of MiniWoB++, each as a task of the same name. See README.md."""

import json
from importlib import metadata
from pathlib import Path
from typing import ClassVar, Literal

from references import REFERENCES, Page

import capd
from capd.capabilities import App, Browser

try:
    HTML = Path(metadata.distribution("miniwob").locate_file("miniwob/html"))
except metadata.PackageNotFoundError:
    raise capd.BadEnvironment("The pages are missing: pip install --no-deps miniwob") from None

HERE = Path(__file__).parent
PORT = 8000
# Two e-mail pages give a dict, which holds the answer as well.
INSTRUCTION = "() => { const said = core.getUtterance(); return said.utterance ?? said; }"

server = App(["python3", "-c", (HERE / "server.py").read_text()], port=PORT, files=HTML)
env = capd.Environment("miniwob", [Browser(size=(160, 210), evaluate=False), server])


class Episode(capd.Task):
    """A MiniWoB++ page. `mode` chooses the split, on the few pages that have two."""

    mode: Literal["train", "test"] = "train"
    _page: Path

    # For `capd check`. These are the benchmark's pages, and `capd ladder` measures their floor.
    check_allows: ClassVar = {"random": "a lucky click wins many of these small pages"}

    async def setup(self, s):
        script = f"{(HERE / 'episode.js').read_text()}playOnce({self.seed}, '{self.mode}');"
        html = self._page.read_text().replace("</body>", f"<script>{script}</script></body>")
        await s.app.files.write("episode.html", html)
        await s.browser.goto(f"http://localhost:{PORT}/")
        self.instruction = await s.browser.evaluate(INSTRUCTION)
        return self.instruction

    async def grade(self, s, answer):
        if not await s.app.files.exists("result.json"):
            return capd.Grade(0.0, reason="The page's task was not finished.")
        result = json.loads(await s.app.files.read("result.json"))
        raw = result["reward"] or 0  # JSON has null for NaN
        reason = f"The page gave {raw:g}. {result.get('reason', '')}"
        return capd.Grade(min(max(raw, 0), 1), reason=reason.strip())


async def solve(self, s):
    await REFERENCES[self._page.stem](Page(s.browser), self.instruction)


for page in sorted(HTML.glob("miniwob/*.html")):
    members = {"_page": page, "__doc__": Episode.__doc__}
    if page.stem in REFERENCES:
        members["solve"] = solve
    env.task(type(page.stem, (Episode,), members), name=page.stem, timeout=600, max_steps=100)
