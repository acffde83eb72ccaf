"""The glob and grep tools. The walking and matching happen inside the session."""

import posixpath
import re
from typing import Annotated, Literal

from msgspec import Meta

from capd.capabilities.shell.client import ShellClient
from capd.capabilities.shell.wire import as_operand
from capd.core import errors
from capd.harnesses.shell import text

_SECONDS = 30
_MOST_ROWS = 300
_LONGEST_ROW = 500
_SKIPPED = (".git", ".hg", ".svn", "node_modules", ".venv", "__pycache__")

# Each script takes a path, then a regular expression for the names beneath it.
_GLOB = r"""
{find} '%T@ %P\0' | grep -azP -e "^[^ ]+ $2" | sort -z -k1,1rn -k2 |
  cut -z -d ' ' -f 2- | tr '\0' '\n'"""
_GREP = r"""
grep -P -e "$3" </dev/null; [ $? = 1 ] || exit 2
if [ -d "$1" ]; then
  {find} '%P\0' | grep -azP -e "^$2" | sort -z |
    xargs -0r bash -c 'printf "%s\0" "${{@/#/"$0"}}"' "${{1%/}}/"
else
  printf '%s\0' "$1"
fi | xargs -0r grep -PHIs "${{@:4}}" -e "$3" --"""
_BOUND = f" | head -n {_MOST_ROWS + 1} | cut -b 1-{4 * _LONGEST_ROW + 4}"

Glob = Annotated[
    str, Meta(description="Such as `*.py`, `src/**/test_*.py` or `*.{c,h}`.", max_length=1000)
]


class SearchTools:
    def __init__(self, shell: ShellClient) -> None:
        self._shell = shell

    async def glob(self, pattern: Glob, path: text.FilePath = ".") -> str:
        """Finds files by name beneath a folder, the most recently changed first.

        A pattern with no slash matches at any depth. Folders such as .git, node_modules and .venv
        are skipped, unless the pattern or the path names them.
        """
        if pattern.startswith("/"):
            fixed = re.split(r"[*?[{]", pattern)[0].rpartition("/")[0]
            path, pattern = fixed or "/", "." + pattern[len(fixed) :]
        if (await self._shell.files.stat(path)).kind != "folder":
            raise errors.FileError(f"{path!r} is not a folder. Give the folder to search as path.")
        script = _GLOB.format(find=_find(pattern))
        rows, note = await self._search(script, [as_operand(path), _regex(pattern)], "C.UTF-8")
        paths = [posixpath.normpath(posixpath.join(path, row)) for row in rows]
        return "\n".join([*paths, *note]) or f"No file matches {pattern!r} in {path}."

    async def grep(
        self,
        pattern: Annotated[str, Meta(description="A Perl-style regular expression.")],
        path: text.FilePath = ".",
        glob: Glob = "*",
        ignore_case: bool = False,
        context: Annotated[int, Meta(description="Lines around each match.", ge=0, le=50)] = 0,
        output: Annotated[
            Literal["lines", "files"], Meta(description="Matching lines, or only file names.")
        ] = "lines",
    ) -> str:
        """Searches a file, or the files beneath a folder, and gives `path:line:text` rows.

        Binary files are skipped. So are folders such as .git, node_modules and .venv, unless glob
        or the path names them.
        """
        if (await self._shell.files.stat(path)).kind == "other":
            raise errors.FileError(f"{path!r} is not a file or a folder.")
        options = ["-l" if output == "files" else "-n"]
        options += ["-i"] * ignore_case + [f"-C{context}"] * bool(context)
        script = _GREP.format(find=_find(glob))
        # Matching bytes finds text in files of any encoding, which matching characters does not.
        locale = "C" if (pattern + glob).isascii() else "C.UTF-8"
        arguments = [as_operand(path), _regex(glob or "*"), pattern, *options]
        rows, note = await self._search(script, arguments, locale)
        rows = [row.removeprefix("./") for row in rows]
        return "\n".join([*rows, *note]) or f"No match for {pattern!r} in {path}."

    async def _search(
        self, script: str, arguments: list[str], locale: str
    ) -> tuple[list[str], list[str]]:
        """The rows that fit, and a note if they are not all."""
        argv = ["bash", "-c", script + _BOUND, "bash", *arguments]
        result = await self._shell.run(argv, timeout=_SECONDS, env={"LC_ALL": locale})
        found = result.stdout.split("\n")[:-1]
        if result.stderr and not found:
            raise errors.InvalidArgument(f"The search failed: {result.stderr[:500].strip()}")
        rows, room = [], text.MOST_CHARACTERS
        for row in found[:_MOST_ROWS]:
            if (room := room - min(len(row), _LONGEST_ROW)) < 0:
                break
            rows.append(text.shortened(row.removesuffix("\r"), _LONGEST_ROW))
        if result.timed_out:
            return rows, [f"[The search was stopped after {_SECONDS} s. Narrow it.]"]
        if result.truncated or len(rows) < len(found):
            return rows, [f"[Only the first {len(rows)} rows are shown. Narrow the search.]"]
        return rows, []


def _find(pattern: str) -> str:
    skipped = [name for name in _SKIPPED if name not in pattern.split("/")]
    names = " -o ".join(f"-name {name}" for name in skipped) or "-false"
    pruned = rf"\( -type d \( {names} \) -o \! -readable \) -prune"
    return f'find -H "$1" -mindepth 1 {pruned} -o -xtype f -printf'


def _regex(glob: str) -> str:
    """A regular expression for the paths, relative to the search's folder, that a glob matches."""
    parts, depth = ["" if "/" in glob else "(?:.*/)?"], 0
    for token in re.findall(r"\*\*/|\*+|\[[!^]?.[^]]*\]|\\.|.", glob.removeprefix("./"), re.S):
        if token == "**/":
            parts.append("(?:.*/)?")
        elif token[0] == "*":
            parts.append("[^/]*" if token == "*" else ".*")
        elif token == "?":
            parts.append("[^/]")
        elif token[0] == "[" and len(token) > 1:
            parts.append(re.sub(r"^\[!", "[^", token))
        elif token == "{" or (depth and token in ",}"):
            depth += {"{": 1, ",": 0, "}": -1}[token]
            parts.append({"{": "(?:", ",": "|", "}": ")"}[token])
        else:
            parts.append(re.escape(token[-1]))
    if depth:
        raise errors.InvalidArgument(f"The glob {glob!r} has a {{ with no }}.")
    return "".join(parts) + "$"
