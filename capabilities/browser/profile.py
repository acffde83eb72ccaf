"""Cookies and local storage, in the form of Playwright's storage state."""

import json
from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec

from capd.capabilities.browser.devtools import Refused
from capd.capabilities.browser.pipe import Json
from capd.capabilities.browser.tabs import Tabs
from capd.core.errors import InvalidArgument


class _Cookie(msgspec.Struct, rename="camel", omit_defaults=True):
    name: str
    value: str
    url: str | None = None
    domain: str | None = None
    path: str | None = None
    expires: float | None = None
    http_only: bool | None = None
    secure: bool | None = None
    same_site: Literal["Strict", "Lax", "None"] | None = None

    def __post_init__(self) -> None:
        if not (self.url or self.domain):
            raise ValueError("A cookie needs a `url` or a `domain`")


class _Item(msgspec.Struct):
    name: str
    value: str


class _Origin(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    origin: Annotated[str, msgspec.Meta(pattern=r"^https?://[^/?#\s]+/?$")]
    local_storage: list[_Item] = []


class Profile(msgspec.Struct, forbid_unknown_fields=True):
    cookies: list[_Cookie] = []
    origins: list[_Origin] = []


def parse_profile(text: str) -> Profile:
    try:
        return msgspec.json.decode(text, type=Profile)
    except msgspec.DecodeError as error:
        raise InvalidArgument(
            f"{error}. A profile is Playwright's storage state: "
            '{"cookies": [{"name", "value", "url"}], "origins": [{"origin", "localStorage"}]}.'
        ) from None


async def load_profile(tabs: Tabs, profile: Profile) -> None:
    if profile.cookies:
        try:
            await tabs.devtools.call(
                "Storage.setCookies", cookies=msgspec.to_builtins(profile.cookies)
            )
        except Refused as refusal:
            raise InvalidArgument(f"The profile's cookies cannot be set. {refusal}") from None
    for stored in profile.origins:
        items = json.dumps([[item.name, item.value] for item in stored.local_storage])
        await _run_at(
            tabs, stored.origin, f"for (const [k, v] of {items}) localStorage.setItem(k, v)"
        )


async def read_profile(tabs: Tabs, origins: Iterable[str]) -> str:
    cookies = (await tabs.devtools.call("Storage.getCookies"))["cookies"]
    profile = Profile([msgspec.convert(cookie, _Cookie) for cookie in cookies])
    for origin in origins:
        items = await _run_at(tabs, origin, "Object.entries(localStorage).sort()")
        if pairs := items.get("value"):
            profile.origins.append(_Origin(origin, [_Item(*pair) for pair in pairs]))
    return json.dumps(msgspec.to_builtins(profile))


async def _run_at(tabs: Tabs, origin: str, script: str) -> Json:
    """Runs a script in an empty page of an origin, whose server is not asked and need not be up."""
    async with tabs.aside() as page:

        def fulfil(event: str, details: Json) -> None:
            if event == "Fetch.requestPaused":
                page.tell(
                    "Fetch.fulfillRequest",
                    requestId=details["requestId"],
                    responseCode=200,
                    responseHeaders=[{"name": "Content-Type", "value": "text/html"}],
                    body="",
                )

        page.listen(fulfil)
        page.tell("Network.enable")
        page.tell("Network.setBypassServiceWorker", bypass=True)
        await page.call("Fetch.enable")
        await page.call("Page.navigate", url=origin)
        outcome = await page.call("Runtime.evaluate", expression=script, returnByValue=True)
    if "exceptionDetails" in outcome:
        cause = outcome["result"].get("description", "").partition("\n")[0]
        raise InvalidArgument(f"The local storage of {origin} cannot be used: {cause:.300}")
    result: Json = outcome["result"]
    return result
