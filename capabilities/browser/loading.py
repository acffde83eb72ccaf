"""Going to pages, and waiting for what an action has set off."""

import contextlib
import time

from capd.capabilities.browser.devtools import Refused
from capd.capabilities.browser.tab import Tab
from capd.core.errors import InvalidArgument, PageError, WrongState

_STRAGGLER_SECONDS = 3  # for the images and frames of a page that can already be used
_SETTLE_SECONDS = 2
_ABORTED = "net::ERR_ABORTED"
_ADVICE = {
    "net::ERR_CONNECTION_REFUSED": " No server or app of this session listens there.",
    "net::ERR_FILE_NOT_FOUND": " A path names a file of the session. A site needs its whole URL.",
}
_NEXT_FRAME = """new Promise(done => {
  requestAnimationFrame(() => setTimeout(done, 0, true));
  setTimeout(done, 250, false);
})"""
# A page that never rests, such as one with a clock, is given a second. One that has not yet
# answered a click or a key may be waiting on a timer.
_QUIET = """new Promise(done => {
  const began = performance.now();
  let stirred = began;
  const stir = () => { stirred = performance.now(); };
  const changes = new MutationObserver(stir);
  const everything = {subtree: true, childList: true, attributes: true, characterData: true};
  changes.observe(document, everything);
  addEventListener("scroll", stir, true);
  const watch = setInterval(() => {
    const ending = a => a.playState == "running" && a.effect.getComputedTiming().endTime < 2000;
    if (document.getAnimations().some(ending)) stir();
    const now = performance.now();
    const expecting = now - globalThis.unansweredSince < 350;
    if ((expecting || now - stirred < 70) && now - began < 1000) return;
    clearInterval(watch);
    changes.disconnect();
    removeEventListener("scroll", stir, true);
    done();
  }, 12);
})"""


async def go_to(tab: Tab, url: str, seconds: float) -> None:
    began = time.monotonic()
    tab.stir()
    if tab.traffic.loading and not tab.traffic.heading_for:
        tab.devtools.tell("Page.stopLoading")
    try:
        outcome = await tab.attend(tab.devtools.call("Page.navigate", url=url), seconds)
    except Refused as refusal:
        raise InvalidArgument(f"{url!r:.300} cannot be opened. {refusal}") from None
    failure = outcome.get("errorText")
    await arrive(tab, seconds, began)
    if failure and not outcome.get("isDownload") and "RESPONSE_CODE" not in failure:
        tab.traffic.failure = ""
        raise PageError(f"{url:.300} did not load: {failure}.{_ADVICE.get(failure, '')}")


async def go_through_history(tab: Tab, steps: int) -> None:
    tab.stir()
    if steps == 0:
        await tab.call("Page.reload")
        return
    history = await tab.call("Page.getNavigationHistory")
    index = history["currentIndex"] + steps
    if not 0 <= index < len(history["entries"]):
        raise WrongState(f"This tab has no page to go {'back' if steps < 0 else 'forward'} to.")
    await tab.call("Page.navigateToHistoryEntry", entryId=history["entries"][index]["id"])


async def arrive(tab: Tab, seconds: float, began: float | None = None) -> None:
    """Waits for a document that is on its way."""
    traffic = tab.traffic
    if not traffic.loading:
        return
    left = seconds - (time.monotonic() - began if began else 0)
    if not await tab.until(lambda: traffic.parsed and not traffic.heading_for, left):
        raise await tab.give_up(seconds, traffic.heading_for or "The page")
    if not await tab.until(lambda: not traffic.loading, _STRAGGLER_SECONDS):
        traffic.loading = bool(traffic.heading_for)
        tab.around.note("Parts of the page are still loading.")


async def catch_up(tab: Tab, seconds: float) -> None:
    """Waits until the page has handled its input, and for the page or tab that this has opened."""
    await arrive(tab, seconds)
    with contextlib.suppress(Refused):  # the document has gone meanwhile
        tab.drawing = bool(await tab.run_apart(_NEXT_FRAME))
    if not await tab.until(lambda: not tab.opening_tabs, 1):
        tab.opening_tabs = 0
    await arrive(tab, seconds)
    if tab.traffic.failure == _ABORTED:  # perhaps for a download, which is announced a little later
        await tab.until(lambda: not tab.traffic.failure, 0.5)
    failure, tab.traffic.failure = tab.traffic.failure, ""
    if failure not in ("", _ABORTED):
        tab.around.note(f"The page did not load: {failure}.")


async def settle(tab: Tab, seconds: float) -> None:
    """Also waits, within bounds, for the requests, changes and animations that follow."""
    since = tab.stirred
    if since is None:
        return
    try:
        await catch_up(tab, seconds)
        deadline = time.monotonic() + _SETTLE_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            await tab.until(lambda: not tab.traffic.busy_since(since), left)
            with contextlib.suppress(Refused):
                await tab.run_apart(_QUIET)
            if not (tab.traffic.loading or tab.traffic.busy_since(since)):
                break
            await arrive(tab, seconds)
    finally:
        tab.stirred = None
