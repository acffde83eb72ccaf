"""`anthropic:MODEL`, `openai:MODEL`, `gemini:MODEL` and `chat:MODEL`."""

import contextlib
import importlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta

from capd.core import errors, plugins
from capd.harnesses.agents.base import Agent
from capd.harnesses.agents.loop import ToolLoop
from capd.harnesses.agents.model import Model, Settings
from capd.harnesses.agents.server import Provider, Server

Count: TypeAlias = Annotated[int, Meta(ge=1)]
Temperature: TypeAlias = Annotated[float, Meta(ge=0, le=100)]
Retries: TypeAlias = Annotated[int, Meta(ge=0)]
Seconds: TypeAlias = Annotated[float, Meta(gt=0, le=86_400)]
RETRIES = 6
REQUEST_SECONDS = 600.0


@dataclass(frozen=True)
class _Kind:
    extra: str
    model_class: str
    provider: Provider


_OPENAI = ("https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",))
KINDS = {
    "anthropic": _Kind(
        "anthropic",
        "MessagesModel",
        Provider("https://api.anthropic.com", "ANTHROPIC_BASE_URL", ("ANTHROPIC_API_KEY",)),
    ),
    "chat": _Kind("openai", "ChatModel", Provider(*_OPENAI, own_servers_need_key=False)),
    "gemini": _Kind(
        "gemini",
        "GeminiModel",
        Provider(
            "https://generativelanguage.googleapis.com",
            "GOOGLE_GEMINI_BASE_URL",
            ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        ),
    ),
    "openai": _Kind("openai", "ResponsesModel", Provider(*_OPENAI)),
}


def open_model(
    kind: str, name: str, base_url: str | None, api_key: str | None, settings: Settings
) -> Model:
    """A missing key or SDK is raised here, before anything has started."""
    known = KINDS[kind]
    server = Server.find(f"{kind}:{name}", known.provider, base_url, api_key)
    try:
        importlib.import_module("PIL")
        module = importlib.import_module(f"capd.harnesses.agents.providers.{kind}")
    except ImportError:
        raise errors.missing_extra(known.extra, f"{kind}:{name}") from None
    model: Model = getattr(module, known.model_class)(name, server, settings)
    return model


def _factory(kind: str) -> Callable[..., contextlib.AbstractAsyncContextManager[Agent]]:
    @contextlib.asynccontextmanager
    async def factory(
        model: str,
        /,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        system: str | None = None,
        harness: str | None = None,
        native_tools: bool = True,
        temperature: Temperature | None = None,
        effort: str | None = None,
        max_tokens: Count | None = None,
        max_turns: Count = 100,
        episode_tokens: Count | None = None,
        context_tokens: Count | None = None,
        tool_output_chars: Annotated[int, Meta(ge=100)] = 50_000,
        images: bool = True,
        keep_images: Count = 5,
        safety_checks: Literal["acknowledge", "stop"] = "acknowledge",
        retries: Retries = RETRIES,
        request_timeout: Seconds = REQUEST_SECONDS,
        extra_body: dict[str, Any] | None = None,
        token_ids: bool = False,
    ) -> AsyncIterator[Agent]:
        """docs/agents.md describes the arguments."""
        harnesses = [name.strip() for name in (harness or "").split(",") if name.strip()]
        for name in (choice.partition(":")[0] for choice in harnesses):
            if name not in plugins.installed("harnesses"):
                raise errors.unknown("harness", name, plugins.installed("harnesses"))
        settings = Settings(
            temperature, max_tokens, effort, retries, request_timeout, extra_body or {}, token_ids
        )
        opened = open_model(kind, model, base_url, api_key, settings)
        async with contextlib.aclosing(opened):
            await opened.check()
            yield ToolLoop(
                opened,
                system=system,
                harnesses=harnesses,
                native_tools=native_tools,
                max_turns=max_turns,
                episode_tokens=episode_tokens,
                context_tokens=context_tokens,
                tool_output_chars=tool_output_chars,
                images=images,
                keep_images=keep_images,
                acknowledge_safety=safety_checks == "acknowledge",
            )

    return factory


anthropic = _factory("anthropic")
chat = _factory("chat")
gemini = _factory("gemini")
openai = _factory("openai")
