"""The rows of a snapshot: an element's role, its name and its reference."""

import contextlib
import json
import re
from collections.abc import Iterator

from capd.core.errors import PageError

# A row that YAML would misread is in single quotes, and its own are doubled.
_ROW = re.compile(
    r"""^ *- ('?)([\w-]+)(?: ("(?:[^"\\\n]|\\.)*"|/.*?/))?(?: \[\S*\])*? \[ref=(\w+)\]""", re.M
)
_MOST_LISTED = 20


def reference(snapshot: str, role: str, name: str | None, index: int | None) -> str:
    elements = list(_elements(snapshot))
    of_role = [(called, ref) for has, called, ref in elements if has == role]
    found = [ref for called, ref in of_role if name in (None, called)]
    wanted = role if name is None else f"{role} {name!r:.80}"
    if not of_role:
        roles = _listed([has for has, _, _ in elements])
        raise PageError(f"The page has no element with the role {role!r:.80}. Its roles: {roles}.")
    if not found:
        names = _listed([f"{called!r:.80}" for called, _ in of_role])
        raise PageError(f"The page has no {wanted}. With that role it has: {names}.")
    if index is not None or len(found) == 1:
        with contextlib.suppress(IndexError):
            return found[index or 0]
    raise PageError(
        f"The page has {len(found)} of {wanted}. Choose with index=, from 0 to {len(found) - 1}."
    )


def reference_of(row: str) -> str | None:
    """The row's own. Its name and its text are the page's, and may look like another."""
    found = _ROW.match(row)
    return found[4] if found else None


def with_prefix(snapshot: str, prefix: str) -> str:
    """Puts `prefix` before each row's own reference."""
    return _ROW.sub(lambda row: f"[ref={prefix}".join(row[0].rsplit("[ref=", 1)), snapshot)


def _elements(snapshot: str) -> Iterator[tuple[str, str, str]]:
    for quoted, role, name, ref in _ROW.findall(snapshot):
        name = name.replace("''", "'") if quoted else name
        with contextlib.suppress(ValueError):  # it has no name, or one that is not quoted
            name = json.loads(name)
        yield role, name, ref


def _listed(items: list[str]) -> str:
    distinct = list(dict.fromkeys(items))
    return ", ".join(distinct[:_MOST_LISTED] + ["..."] * (len(distinct) > _MOST_LISTED)) or "none"
