"""`chat:MODEL`: any server that speaks Chat Completions."""

import contextlib
import os
from collections.abc import AsyncIterator
from typing import Annotated, Any
from urllib.parse import urlsplit

from msgspec import Meta

from capd.core import errors, plugins
from capd.harnesses.agents.base import Agent
from capd.harnesses.agents.loop import ToolLoop

_HOSTED = "https://api.openai.com/v1"


@contextlib.asynccontextmanager
async def chat(
    model: str,
    /,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    system: str | None = None,
    harness: str | None = None,
    temperature: Annotated[float, Meta(ge=0, le=100)] | None = None,
    max_tokens: Annotated[int, Meta(ge=1)] | None = None,
    max_turns: Annotated[int, Meta(ge=1)] = 100,
    images: bool = True,
    retries: Annotated[int, Meta(ge=0)] = 4,
    request_timeout: Annotated[float, Meta(gt=0)] = 600.0,
    extra_body: dict[str, Any] | None = None,
) -> AsyncIterator[Agent]:
    """docs/evals.md describes the arguments."""
    base_url = base_url or os.environ.get("OPENAI_BASE_URL") or _HOSTED
    api_key = (api_key or os.environ.get("OPENAI_API_KEY") or "").strip()
    hosted = _host(base_url).endswith("api.openai.com")
    if hosted and not api_key:
        raise errors.Unauthenticated(
            f"chat:{model} needs a key for api.openai.com. Set OPENAI_API_KEY, or name a server "
            "of your own with OPENAI_BASE_URL or --agent-arg base_url=URL."
        )
    if not (api_key.isascii() and api_key.isprintable()):
        raise errors.InvalidArgument("The API key holds a character that no key has. Copy it anew.")
    harnesses = [name.strip() for name in (harness or "").split(",") if name.strip()]
    for name in harnesses:
        if (kind := name.partition(":")[0]) not in plugins.installed("harnesses"):
            raise errors.unknown("harness", kind, plugins.installed("harnesses"))
    try:
        import openai
    except ImportError:
        raise errors.missing_extra("openai", f"chat:{model}") from None
    from capd.harnesses.agents.chat_model import ChatModel

    # The hosted API has renamed the limit, and other servers ignore the new name.
    limit = "max_completion_tokens" if hosted else "max_tokens"
    sampling = {"temperature": temperature, limit: max_tokens}
    body = {name: value for name, value in sampling.items() if value is not None}
    async with openai.AsyncOpenAI(
        base_url=base_url,
        api_key=api_key or "no-key-is-needed",
        timeout=openai.Timeout(request_timeout, connect=min(request_timeout, 10)),
        max_retries=0,  # the loop retries, since the runner has to know of an outage
    ) as client:
        yield ToolLoop(
            ChatModel(client, model, {**body, **(extra_body or {})}),
            system=system,
            harnesses=harnesses,
            max_turns=max_turns,
            retries=retries,
            images=images,
        )


def _host(base_url: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(base_url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname
    raise errors.InvalidArgument(
        "base_url (or OPENAI_BASE_URL) must be a whole URL, such as http://localhost:8000/v1."
    )
