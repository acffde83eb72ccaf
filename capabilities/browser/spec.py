"""The line that an author writes: `Browser()`."""

import contextlib
import logging
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from capd.capabilities.browser.client import BrowserClient
from capd.capabilities.browser.settings import Settings, checked_timeout, find_chromium
from capd.capabilities.screen.views import checked_size
from capd.core import errors, json_text
from capd.core.capability import Capability, Host, Link, OpenService, Service, World
from capd.core.sandbox import SandboxNeeds
from capd.protos import browser_pb2


class Browser(Capability):
    """A Chromium for each session, which shares its files and its localhost.

    `size` is the page's, in pixels. With `evaluate=False` the agent can run no script in a page,
    by any road. `desktop`, True or a `Desktop`'s name, shows the browser there in a window.
    `profile` is cookies and local storage to start with: Playwright's storage state, or the path
    of a file of it. `timeout` is how many seconds a page may take. `executable` and `args` choose
    Chromium and add to its flags.
    """

    kind = "browser"
    descriptor = browser_pb2.DESCRIPTOR.services_by_name["Browser"]
    harnesses = ("browser",)
    endpoints: Mapping[str, str] = {"cdp": "http://{host}:{port}"}

    def __init__(
        self,
        size: tuple[int, int] = (1280, 800),
        *,
        evaluate: bool = True,
        desktop: bool | str = False,
        profile: Mapping[str, Any] | str | os.PathLike[str] | None = None,
        timeout: float = 20,
        executable: str | os.PathLike[str] | None = None,
        args: Sequence[str] = (),
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        for argument, value, fits, wanted in (
            ("evaluate", evaluate, isinstance(evaluate, bool), "True or False"),
            ("desktop", desktop, isinstance(desktop, bool | str), "True or a desktop's name"),
            (
                "profile",
                profile,
                isinstance(profile, Mapping | str | os.PathLike | None),
                "a dict or a path",
            ),
            ("executable", executable, isinstance(executable, str | os.PathLike | None), "a path"),
            ("args", args, _are_flags(args), 'a list of flags, such as ["--lang=de"]'),
        ):
            if not fits:
                raise errors.InvalidArgument(
                    f"Browser({argument}=) takes {wanted}, not {value!r:.80}."
                )
        self._size = checked_size("Browser(size=)", size)
        self._evaluate = evaluate
        self._desktop = "desktop" if desktop is True else desktop or None
        self._profile = profile
        self._timeout = checked_timeout("Browser(timeout=)", timeout)
        self._executable = None if executable is None else os.fspath(executable)
        self._args = tuple(args)

    def sandbox_needs(self, folder: Path) -> SandboxNeeds:
        return SandboxNeeds()

    @classmethod
    def diagnose(cls) -> list[str]:
        _require_extra()
        lines = [f"Chromium: {find_chromium(None, headed=False)}"]
        try:
            return [*lines, f"On a desktop: {find_chromium(None, headed=True)}"]
        except errors.Unsupported:
            return [*lines, "To show it on a desktop: apt-get install chromium"]

    @contextlib.asynccontextmanager
    async def serve(self, host: Host) -> AsyncIterator[OpenService]:
        _require_extra()
        from capd.capabilities.browser.driver import shared_driver
        from capd.capabilities.browser.profile import parse_profile
        from capd.capabilities.browser.service import BrowserService

        if not (self._evaluate or host.isolated):
            self._admit_exposure()
        program = find_chromium(self._executable, headed=self._desktop is not None)
        settings = Settings(
            program, self._size, self._evaluate, self._desktop, self._timeout, self._args
        )
        try:
            profile = parse_profile(self._profile_json(host.folder))
        except (OSError, ValueError) as error:
            raise errors.BadEnvironment(f"Browser(profile=) cannot be used: {error}") from None
        async with shared_driver(host.scratch) as driver:

            async def open_service(world: World) -> Service:
                return BrowserService(self.name, world, settings, profile, driver)

            yield open_service

    @classmethod
    def client(cls, link: Link) -> BrowserClient:
        return BrowserClient(link)

    def _admit_exposure(self) -> None:
        if self._desktop:  # the policies that guard a window would go into the host's own /etc
            raise errors.Unsupported(
                "Browser(evaluate=False) cannot keep scripts out of a window without isolation "
                "by namespaces. Drop --unisolated, allow namespaces (`capd doctor` says how), or "
                "drop the browser's desktop= or evaluate=False."
            )
        logging.getLogger("capd").warning(
            "Browser(evaluate=False) is weaker without isolation by namespaces: the agent is "
            "refused evaluate and CDP, but its shell can reach Chromium's processes and files."
        )

    def _profile_json(self, folder: Path) -> str:
        if isinstance(self._profile, Mapping | None):
            return json_text.dumps(dict(self._profile or {}), "A profile")
        return (folder / os.path.expanduser(self._profile)).read_text()


def _are_flags(args: object) -> bool:
    return isinstance(args, list | tuple) and all(
        isinstance(arg, str) and arg.startswith("--") for arg in args
    )


def _require_extra() -> None:
    modules = ("playwright", "websockets", "numpy", "PIL", "isal", "simplejpeg")
    errors.require_extra("browser", "Browser()", *modules)
