"""One episode as a single HTML file, which needs no server and can reach none."""

import base64
import contextlib
import hashlib
import html
import re
from pathlib import Path

from capd.core import errors
from capd.viewer import episodes, pictures
from capd.viewer.content import Content
from capd.viewer.runs import Shelf, ShownRun

STATIC = Path(__file__).with_name("static")
_MOST_TEXT = 1_000_000
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./([\w-]+\.js)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|const) (\w+))", re.MULTILINE)
_SOURCE = re.compile(r'"src": "(api/[^"]*)"')
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · capd</title>
<style>{style}</style>
<main></main>
<script id="episode" type="application/json">{data}</script>
<script type="module">{script}</script>
</html>
"""


def page(run: ShownRun, episode_id: str) -> str:
    content = Content(f"{episodes.address_of(run)}/blobs", _MOST_TEXT, served=False)
    episode = episodes.report(run, episode_id, content)
    for name in ("film_command", "film_source", "daemon"):  # they name paths and a host
        del episode[name]
    media, shown = {}, set(_SOURCE.findall(episodes.encoded(episode)))
    for address in sorted(shown & content.linked.keys()):
        blob, width = content.linked[address]
        with contextlib.suppress(errors.Error):  # the page says which picture is missing
            media[address] = pictures.data_url(*pictures.servable(blob.read(), width))
    if "video" in episode:
        film = episodes.video_of(run, episode_id).read_bytes()
        media[episode["video"]] = pictures.data_url("video/mp4", film)
    style = "".join(path.read_text("utf-8") for path in sorted(STATIC.glob("*.css")))
    script = "const modules = {};\n" + _joined("exported.js", set())
    return _PAGE.format(
        policy=f"default-src 'none'; script-src '{_digest(script)}'; style-src '{_digest(style)}'; "
        "img-src data:; media-src data:; base-uri 'none'; form-action 'none'",
        title=html.escape(episode_id),
        style=style,
        data=episodes.encoded({"episode": episode, "media": media}).replace("<", "\\u003c"),
        script=script,
    )


def write_episode(shelf: Shelf, episode_id: str, out: Path | None) -> Path:
    if len(runs := shelf.runs()) != 1:
        raise errors.InvalidArgument(
            f"--export takes an episode of one run, and there are {len(runs)}. Name its folder."
        )
    if problem := runs[0].summary()["problem"]:
        raise errors.InvalidArgument(problem)
    try:
        text = page(runs[0], episode_id)
        path = out or Path(f"{episode_id}.html")
        path.write_text(text, "utf-8")
    except errors.Error:
        raise
    except OSError as error:
        raise errors.FileError(
            f"The export failed at {error.filename}: {error.strerror}."
        ) from None
    return path


def _joined(name: str, done: set[str]) -> str:
    """A module after those that it imports, each in a scope of its own."""
    if name in done:
        return ""
    done.add(name)
    source = (STATIC / name).read_text("utf-8")
    needed = "".join(_joined(other, done) for _, other in _IMPORT.findall(source))
    exports = ", ".join(exported for _, exported in _EXPORT.findall(source))
    body = _EXPORT.sub(r"\1", _IMPORT.sub(r'const \1 = modules["\2"];', source))
    return f'{needed}modules["{name}"] = (() => {{\n{body}return {{ {exports} }};\n}})();\n'


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
