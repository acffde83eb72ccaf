"""Parts of a page's snapshot, which has one element a line and shows depth by indentation."""

import itertools
import re

from capd.capabilities.browser.roles import reference_of
from capd.core import errors

_CONTROL = re.compile(
    r"""\s*- ['"]?(link|button|textbox|searchbox|combobox|listbox|option|checkbox|radio|switch|"""
    r"slider|spinbutton|tab|menuitem\w*|treeitem)\b|.*\[cursor=pointer\]"
)
_SAID_AS = {
    "textbox": "input field box",
    "searchbox": "search input field box bar",
    "spinbutton": "number input field",
    "combobox": "select dropdown menu",
    "img": "image picture icon",
    "heading": "title",
}
_FILLERS = {"the", "a", "an", "of", "to", "for", "in", "on", "with", "that"}
_MOST_MATCHES = 20


def narrowed(tree: str, ref: str | None, depth: int | None, only_controls: bool) -> str:
    notes = [line for line in tree.split("\n") if line.startswith("# ")]
    rows = [row for row in _rows(tree, ref) if not row.startswith("# ")]
    if depth is not None and rows:
        rows = [row for row in rows if _depth(row) - _depth(rows[0]) < depth]
    if only_controls:
        rows = [row.strip() for row in rows if _CONTROL.match(row)]
    return "\n".join(notes + rows)


def matching(tree: str, query: str) -> str:
    """The elements that share most words with a description."""
    wanted = _words(query) - _FILLERS
    scored: list[tuple[int, bool, int, str]] = []
    for row in tree.split("\n"):
        if reference_of(row):
            has = _words(re.sub(r"\[\w+=[^\]]*\]", "", row))
            has.update(word for role in has & _SAID_AS.keys() for word in _SAID_AS[role].split())
            if shared := len(wanted & has):
                scored.append((-shared, not _CONTROL.match(row), len(scored), row.strip()[:300]))
    best = [row for *_, row in sorted(scored)[:_MOST_MATCHES]]
    return "\n".join(best) or "No element has any of those words. Use read_page."


def has_options(tree: str, ref: str) -> bool:
    element, *inside = _rows(tree, ref)
    is_list = re.match(r"""\s*- ['"]?(combobox|listbox)""", element)
    return bool(is_list) and any(re.match(r"""\s*- ['"]?option""", row) for row in inside)


def _rows(tree: str, ref: str | None) -> list[str]:
    rows = tree.split("\n")
    if ref is None:
        return rows
    at = next((at for at, row in enumerate(rows) if reference_of(row) == ref), None)
    if at is None:
        raise errors.NotFound(f"The page has no element {ref!r:.80} now. Read it again.")
    level = _depth(rows[at])
    return [rows[at], *itertools.takewhile(lambda row: _depth(row) > level, rows[at + 1 :])]


def _depth(row: str) -> int:
    return (len(row) - len(row.lstrip(" "))) // 2


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
