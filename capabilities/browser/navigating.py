"""Where a caller may go, and taking the tabs there."""

import contextlib
import re

from capd.capabilities.browser import loading
from capd.capabilities.browser.tab import DialogOpen
from capd.capabilities.browser.tabs import Tabs
from capd.core.errors import InvalidArgument
from capd.protos.browser_pb2 import NavigateRequest

_MOST_URL = 2 << 20


def checked_url(request: NavigateRequest, *, scripts: bool) -> str:
    """Its URL if it has one, with a scheme. `scripts`: the caller may run them in pages."""
    to = request.WhichOneof("to")
    if to is None:
        raise InvalidArgument("Say where to go.")
    if to not in ("url", "open_tab"):
        return ""
    url = (request.url or request.open_tab).strip()
    if not 0 < len(url) <= _MOST_URL:
        raise InvalidArgument("Give a URL of up to 2 MiB, such as http://localhost:8000/.")
    if url.startswith("/"):
        url = f"file://{url}"
    elif not re.match(r"[A-Za-z][A-Za-z0-9+.-]*:(?!\d+([/?#]|$))", url):
        url = f"http://{url}"
    scheme = url.partition(":")[0].lower()
    allowed = ("http", "https", "data", "file") if scripts else ("http", "https", "data")
    if scheme not in allowed and url != "about:blank":
        raise InvalidArgument(
            f"The browser does not open {scheme:.40}: URLs. It opens about:blank, and URLs that "
            f"begin with {':, '.join(allowed)}:."
        )
    return url


async def navigate(tabs: Tabs, request: NavigateRequest, url: str, seconds: float) -> None:
    tab = await tabs.active()
    named = request.switch_tab or request.close_tab
    chosen = tabs.find(named) if named else tab
    await tab.shake_off_dialogs()
    with contextlib.suppress(DialogOpen):
        match request.WhichOneof("to"):
            case "url" if not tab.gone:
                await loading.go_to(tab, url, seconds)
            case "url" | "open_tab":
                await loading.go_to(await tabs.open(), url, seconds)
            case "history":
                await loading.go_through_history(tab, request.history)
            case "switch_tab":
                tabs.switch(chosen)
            case "close_tab":
                chosen.end(f"Tab {chosen.id} was closed.")
                tabs.switch(await tabs.active())
