"""From what a user names as a target to a daemon.

A package adds a scheme with a function in the `capd.targets` entry points. For the target
`NAME:VALUE` it is called as `function("VALUE", token=token)`, and returns an async context manager
that gives a `Daemon`.
"""

import contextlib
import os
import re
from pathlib import Path
from typing import Literal, TypeAlias

from capd.client.daemon import Daemon, connect
from capd.client.launching import launch
from capd.core import errors, plugins
from capd.evals.plan import Source
from capd.evals.web_urls import means_openenv

Target: TypeAlias = str | os.PathLike[str] | Daemon

_URL = re.compile(r"\w+://.*|unix:.*|[^/]+:\d+")


def kind_of(target: Target) -> Literal["file", "image", "scheme", "url", "daemon"]:
    if isinstance(target, Daemon):
        return "daemon"
    if not isinstance(target, str | os.PathLike):
        raise errors.InvalidArgument(
            f"The target is an environment file, a URL or an open Daemon, not {target!r:.80}."
        )
    if isinstance(target, str) and not os.path.exists(target):
        scheme, colon, _ = target.partition(":")
        if colon and scheme == "image":
            return "image"
        if colon and scheme in plugins.installed("targets"):
            return "scheme"
        if _URL.fullmatch(target):
            return "url"
    return "file"


async def reach(
    target: Target, token: str | None, unisolated: bool, stack: contextlib.AsyncExitStack
) -> tuple[Daemon, Source | None]:
    """The daemon, and its file if it was launched from one. `stack` closes what was opened."""
    kind = kind_of(target)
    if kind == "url" and await means_openenv(str(target), token):
        kind, target = "scheme", f"openenv:{target}"
    if kind == "url":
        target = await stack.enter_async_context(connect(str(target), token=token))
    if isinstance(target, Daemon):
        if unisolated and (await target.manifest()).isolation not in ("none", "unneeded"):
            raise errors.InvalidArgument(
                "--unisolated is for an environment file. This daemon isolates its sessions."
            )
        return target, None
    if kind == "image":
        return await stack.enter_async_context(launch(target, unisolated=unisolated)), None
    if kind == "scheme":
        scheme, _, value = str(target).partition(":")
        opening = plugins.load("targets", scheme)(value, token=token)
        return await stack.enter_async_context(opening), None
    file = environment_file(target)
    daemon = await stack.enter_async_context(launch(file, unisolated=unisolated))
    return daemon, Source.of(file)


def environment_file(target: str | os.PathLike[str]) -> Path:
    file = Path(target).expanduser()
    if file.is_dir():
        raise errors.InvalidArgument(f"{file} is a folder. Name its file: {file / 'env.py'}.")
    return file
