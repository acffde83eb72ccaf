"""Giving the session's files to a page's file chooser."""

import contextlib
import os
import posixpath
import secrets

from capd.capabilities.browser.downloads import copy_file
from capd.capabilities.browser.elements import Elements
from capd.capabilities.browser.process import Chromium
from capd.capabilities.browser.running import RunningBrowser
from capd.capabilities.browser.tab import DialogOpen, Tab
from capd.core import errors
from capd.core.sandbox import WORKSPACE, Sandbox
from capd.protos import browser_pb2 as pb

_MOST_FILES = 100
_OPENING_SECONDS = 3


async def upload(
    browser: RunningBrowser, elements: Elements, session: Sandbox, request: pb.ChooseFilesRequest
) -> None:
    if not 0 < len(request.paths) <= _MOST_FILES:
        raise errors.InvalidArgument(f"Give the paths of 1 to {_MOST_FILES} files.")
    files = [await _staged(path, session, browser.chromium) for path in request.paths]
    tab = await browser.tabs.active()
    if request.ref:
        await _open_chooser(tab, elements, request.ref)
    if tab.chooser is None or "backendNodeId" not in tab.chooser:
        raise errors.WrongState(
            "No file chooser is open. Name a file input, or the button that opens one."
        )
    if len(files) > 1 and tab.chooser["mode"] == "selectSingle":
        raise errors.InvalidArgument(f"This file chooser takes one file, not {len(files)}.")
    node, tab.chooser = tab.chooser["backendNodeId"], None
    tab.stir()
    with contextlib.suppress(DialogOpen):
        await tab.call("DOM.setFileInputFiles", files=files, backendNodeId=node)


async def _staged(path: str, session: Sandbox, chromium: Chromium) -> str:
    """Where Chromium finds the file. In a sandbox of its own it is given a copy, since a link
    would lead to its own files there."""
    os.close(await session.open_read(path))
    if chromium.sandbox is session:
        return posixpath.join(WORKSPACE, path)
    place = f"{chromium.folder}/uploads/{secrets.token_hex(8)}/{posixpath.basename(path)}"
    await copy_file(session, path, chromium.sandbox, place)
    return place


async def _open_chooser(tab: Tab, elements: Elements, ref: str) -> None:
    tab.chooser = None
    tab.devtools.tell("Page.setInterceptFileChooserDialog", enabled=True)
    try:
        await elements.act(tab, pb.ElementRequest(ref=ref, click=pb.ElementRequest.Click()))
        await tab.until(lambda: tab.chooser, _OPENING_SECONDS)
    finally:
        headless = not tab.around.settings.desktop
        tab.devtools.tell("Page.setInterceptFileChooserDialog", enabled=headless)
