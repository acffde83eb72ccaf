"""A page's text, and the part of a long text that a caller is given."""

import contextlib
from collections.abc import Iterator

from capd.capabilities.browser.client import MOST_CHARACTERS
from capd.capabilities.browser.devtools import Refused
from capd.capabilities.browser.pipe import Json
from capd.capabilities.browser.records import BrowserState
from capd.capabilities.browser.tab import Tab
from capd.core import json_text
from capd.core.errors import InvalidArgument
from capd.protos import browser_pb2 as pb

_DEFAULT_CHARACTERS = 100_000
_MOST_FRAMES = 100
_CONTEXT_LINES = 2
# innerText leaves out shadow roots, so the elements above them are walked.
_TEXT = f"""(() => {{
  const walked = new Set();
  const mark = root => {{
    for (const element of root.querySelectorAll("*")) {{
      if (element.shadowRoot) mark(element.shadowRoot);
      if (!element.shadowRoot && !element.assignedNodes) continue;
      for (let up = element; up && !walked.has(up); up = up.parentNode ?? up.host) walked.add(up);
    }}
  }};
  const read = node => {{
    if (node.nodeType == Node.TEXT_NODE) return node.data.replace(/\\s+/g, " ");
    if (node.nodeType != Node.ELEMENT_NODE) return "";
    const display = getComputedStyle(node).display;
    if (display == "none") return "";
    const slotted = node.assignedNodes?.() ?? [];
    const children = slotted.length ? slotted : [...(node.shadowRoot ?? node).childNodes];
    const text = walked.has(node) ? children.map(read).join("") : node.innerText ?? "";
    return /^(inline|contents)/.test(display) && node.localName != "br" ? text : `\\n${{text}}\\n`;
  }};
  mark(document);
  return read(document.body ?? document.documentElement).trim().slice(0, {MOST_CHARACTERS} + 1);
}})()"""


async def page_text(tab: Tab) -> str:
    frames = list(_frames((await tab.call("Page.getFrameTree"))["frameTree"]))
    text = ""
    for frame in frames[:_MOST_FRAMES]:
        with contextlib.suppress(Refused):  # the frame has gone meanwhile
            text += f"\n\n{await tab.run_apart(_TEXT, frame) or ''}".rstrip()
        if len(text) > MOST_CHARACTERS:
            return f"{text[2:MOST_CHARACTERS]}\n# Only this much of the page can be read."
    if len(frames) > _MOST_FRAMES:
        text += f"\n# Only the first {_MOST_FRAMES} of {len(frames)} frames were read."
    return text.lstrip()


def excerpt(text: str, request: pb.ReadPageRequest) -> str:
    if request.max_chars > MOST_CHARACTERS:
        raise InvalidArgument(f"max_chars is at most {MOST_CHARACTERS}, not {request.max_chars}.")
    if request.find:
        text = _matching(text, request.find)
    start = request.offset
    if start and start >= len(text):
        raise InvalidArgument(f"The offset {start} is past the end, which is at {len(text)}.")
    end = start + (request.max_chars or _DEFAULT_CHARACTERS)
    if end >= len(text):
        return text[start:]
    end = text.rfind("\n", (start + end) // 2, end) + 1 or end
    return (
        f"{text[start:end].rstrip()}\n# Cut at {end} of {len(text)} characters. "
        f"Read on with offset={end}, or search with find."
    )


def with_notes(shown: str, state: pb.BrowserState) -> str:
    lines = [" ".join(note.splitlines()) for note in state.notes]
    if len(state.tabs) > 1:
        lines += map(str, BrowserState._from_wire(state).tabs)
    return "".join(f"# {line}\n" for line in lines) + json_text.encodable(shown)


def _matching(text: str, wanted: str) -> str:
    lines, folded = text.split("\n"), wanted.casefold()
    shown: list[str] = []
    reached = 0
    for at, line in enumerate(lines):
        if folded in line.casefold():
            first = max(reached, at - _CONTEXT_LINES)
            gap = ["# ..."] if first > reached else []
            reached = at + _CONTEXT_LINES + 1
            shown += gap + lines[first:reached]
    return "\n".join(shown) or f"# Nothing on the page holds {wanted!r:.80}."


def _frames(tree: Json) -> Iterator[str]:
    yield tree["frame"]["id"]
    for child in tree.get("childFrames", ()):
        yield from _frames(child)
