"""What Chat Completions and Responses share."""

from collections.abc import Awaitable
from typing import Any

import openai

from capd.harnesses.agents.model import Model, Settings
from capd.harnesses.agents.server import Response, Server


class OpenAIModel(Model):
    def __init__(self, name: str, server: Server, settings: Settings) -> None:
        super().__init__(name, server, settings)
        seconds = settings.request_timeout
        self._client = openai.AsyncOpenAI(
            base_url=server.url,
            api_key=server.key,
            timeout=openai.Timeout(seconds, connect=min(seconds, 10)),
            max_retries=0,  # `ask` retries, since the runner has to know of an outage
        )

    async def _response(self, request: Awaitable[Any]) -> Response:
        try:
            return Response(200, (await request).text)
        except openai.APIStatusError as error:
            return Response(error.status_code, error.response.text, error.response.headers)
        except openai.APIConnectionError as error:
            raise self._server.silent(error) from None

    async def aclose(self) -> None:
        await self._client.close()
