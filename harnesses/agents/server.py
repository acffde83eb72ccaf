"""A model's server: where it is, and what its failures mean."""

import contextlib
import email.utils
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from capd.core import errors, refusals
from capd.harnesses.agents.base import OutOfQuota

_SPENT = re.compile(
    r"insufficient_quota|billing_(error|hard_limit|not_active)|credit balance is too low|"
    r"reached your specified .{0,20}usage limits|credits are depleted|spending cap"
)
# Gemini says "quota" of a minute's rate limit too, so only the limit's name tells.
_DAILY_LIMIT = re.compile(r'"quotaId": *"[^"]*PerDay')
_LONGEST_RETRY_AFTER = 600.0


class Outage(errors.Unavailable):
    """A failure of the model's server that may pass."""

    retry_after: float | None = None


@dataclass(frozen=True)
class Provider:
    """Where a kind of agent finds its server, unless it is told."""

    url: str
    url_variable: str
    key_variables: tuple[str, ...]
    own_servers_need_key: bool = True


@dataclass(frozen=True)
class Response:
    status: int
    text: str
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Server:
    url: str
    key: str = field(repr=False)
    key_variable: str
    hosted: bool

    @classmethod
    def find(cls, agent: str, provider: Provider, url: str | None, key: str | None) -> Self:
        url = url or os.environ.get(provider.url_variable) or provider.url
        found = (key, *map(os.environ.get, provider.key_variables))
        key = next(filter(None, found), "").strip()
        hosted = _host(url, provider).endswith(_host(provider.url, provider))
        variable = provider.key_variables[0]
        if not key and provider.own_servers_need_key:
            raise errors.Unauthenticated(
                f"{agent} needs a key. Set {variable}: to any text, if your server checks none."
            )
        if not key and hosted:
            raise errors.Unauthenticated(
                f"{agent} needs a key for {_host(url, provider)}. Set {variable}, or name a server "
                f"of your own with {provider.url_variable} or --agent-arg base_url=URL."
            )
        if not (key.isascii() and key.isprintable()):
            raise errors.InvalidArgument(
                "The API key holds a character that no key has. Copy it anew."
            )
        return cls(url, key or "no-key-is-needed", variable, hosted)

    def stop_reason(self, response: Response) -> str:
        """For a refusal that is the model's own doing. Any other is raised."""
        status, text = response.status, response.text
        said = self._tell(f"answered {status}:", text)
        if cause := refusals.cause_of(status, text):
            return cause
        if status == 402 or (status < 500 and (_SPENT.search(text) or _DAILY_LIMIT.search(text))):
            raise OutOfQuota(f"The account's quota is spent. {said} Add to it, or wait for more.")
        if status in (401, 403) or "API_KEY_INVALID" in text:
            raise errors.Unauthenticated(f"{said} Check {self.key_variable}.")
        if status == 404:
            raise errors.Unavailable(f"{said} Check the model's name, and the path in base_url.")
        if status < 500 and status not in (408, 409, 429):
            raise errors.Unavailable(said)
        wait = _asked_wait(response)
        if wait and wait > _LONGEST_RETRY_AFTER:
            kind = OutOfQuota if status == 429 else errors.Unavailable
            raise kind(f"{said} It takes no more requests for {wait:.0f} s.")
        outage = Outage(said)
        outage.retry_after = wait
        raise outage

    def silent(self, error: Exception) -> Outage:
        cause = str(error.__cause__ or "") or str(error) or type(error).__name__
        return Outage(self._tell("did not answer:", cause))

    def garbled(self, text: str) -> Outage:
        return Outage(self._tell("sent no model's reply, but:", text))

    def _tell(self, what: str, text: str) -> str:
        if len(self.key) >= 8:  # some servers repeat the key in their complaint
            text = text.replace(self.key, "<secret>")
        place = urlsplit(self.url).netloc.rpartition("@")[2]
        return f"The model's server at {place} {what} {' '.join(text.split())[:500].rstrip('.')}."


def _host(url: str, provider: Provider) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname
    raise errors.InvalidArgument(
        f"base_url (or {provider.url_variable}) must be a whole URL, such as "
        f"http://localhost:8000{urlsplit(provider.url).path}."
    )


def _asked_wait(response: Response) -> float | None:
    number = r"[0-9]{1,12}(?:\.[0-9]+)?"
    if re.fullmatch(number, milliseconds := response.headers.get("retry-after-ms", "")):
        return float(milliseconds) / 1000
    if re.fullmatch(number, retry_after := response.headers.get("retry-after", "")):
        return float(retry_after)
    with contextlib.suppress(ValueError, OverflowError):
        return max(email.utils.parsedate_to_datetime(retry_after).timestamp() - time.time(), 0)
    in_body = re.search(rf'"retryDelay":\s*"({number})s"', response.text)
    return float(in_body[1]) if in_body else None
