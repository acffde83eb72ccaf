"""Sampling from a vLLM server, and loading each new adapter into it."""

import asyncio
import json
import logging
import os
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import httpx2

from capd.core import errors
from capd.harnesses.agents.base import Transcript
from capd.harnesses.agents.model import riding_out
from capd.harnesses.agents.models import REQUEST_SECONDS, RETRIES
from capd.harnesses.agents.server import Provider, Response, Server
from capd.harnesses.agents.token_ids import checked_sample
from capd.rollouts import Sample

_PROVIDER = Provider("http://vllm.invalid/v1", "--vllm", ("VLLM_API_KEY",), False)
_START = "Start it with VLLM_ALLOW_RUNTIME_LORA_UPDATING=1 vllm serve {} --enable-lora"
# Left out, these come from the server's defaults, which would bias the gradient.
_UNBIASED = {
    "top_p": 1.0,
    "top_k": 0,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "watermarking": False,
}

log = logging.getLogger("capd.training")


class VllmSampler:
    context_tokens: int | None = None
    """The server's limit, once it has been checked."""

    def __init__(self, url: str, model: str, temperature: float) -> None:
        try:
            self._server = Server.find(
                "--vllm", _PROVIDER, url or "?", os.environ.get("VLLM_API_KEY")
            )
        except errors.InvalidArgument as error:
            raise errors.InvalidArgument(
                str(error).replace("base_url (or --vllm)", "--vllm")
            ) from None
        self._client = httpx2.AsyncClient(
            base_url=f"{url.rstrip('/').removesuffix('/v1')}/v1",
            headers={"Authorization": f"Bearer {self._server.key}"},
            timeout=httpx2.Timeout(REQUEST_SECONDS, connect=10),
            limits=httpx2.Limits(max_connections=None),
        )
        self._model = self._base = model
        self._temperature = temperature
        self._adapter: dict[str, str] | None = None
        self._reloading = asyncio.Lock()

    async def check(self, ids: Sequence[int]) -> None:
        """Raises, with the remedy, unless the server has the model and returns token ids."""
        try:
            listed = await riding_out(lambda: self._json("models"), 2, Transcript())
            cards = [card for card in listed["data"] if not card.get("parent")]
            served = [str(card["id"]) for card in cards]
        except (errors.Unavailable, LookupError, TypeError, AttributeError) as error:
            said = error if isinstance(error, errors.Error) else "This is no vLLM server."
            raise errors.Unavailable(f"{said} {_START.format(self._model)}") from None
        ours = {self._model, os.path.abspath(self._model)}
        if not (fitting := [card for card in cards if ours & {card["id"], card.get("root")}]):
            raise errors.NotFound(
                f"The vLLM server has {', '.join(served) or 'no model'}, not {self._model}. If "
                f"that is the same model, start it with --served-model-name {self._model}."
            )
        self._base, self.context_tokens = fitting[0]["id"], fitting[0].get("max_model_len")
        await riding_out(lambda: self(ids, max_tokens=1, stop=(), seed=0), 2, Transcript())

    async def __call__(
        self, ids: Sequence[int], /, *, max_tokens: int, stop: Sequence[int], seed: int
    ) -> Sample:
        body = {
            "model": self._adapter["lora_name"] if self._adapter else self._base,
            "prompt": list(ids),
            "max_tokens": max_tokens,
            "stop_token_ids": list(stop),
            "seed": seed,
            "temperature": self._temperature,
            "logprobs": 0,
            "return_token_ids": True,
            **_UNBIASED,
        }
        response = await self._send("completions", body)
        if response.status == 404 and self._adapter:  # it has restarted, and forgotten
            async with self._reloading:
                await self._load(self._adapter)
            response = await self._send("completions", body)
        try:
            choice = self._read(response)["choices"][0]
            logprobs = (choice.get("logprobs") or {}).get("token_logprobs")
        except (LookupError, TypeError, AttributeError):
            raise self._server.garbled(response.text) from None
        return checked_sample(choice.get("token_ids"), logprobs)

    async def use(self, adapter: Path) -> None:
        """Each adapter gets a new name, since the server's prefix cache is keyed by that."""
        name = f"capd-{adapter.name}-{uuid.uuid4().hex[:8]}"
        new = {"lora_name": name, "lora_path": str(adapter)}
        await riding_out(lambda: self._load(new), RETRIES, Transcript())
        await self._unload()
        self._adapter = new

    async def aclose(self) -> None:
        try:
            await self._unload()
        finally:
            await self._client.aclose()

    async def _load(self, adapter: dict[str, str]) -> None:
        response = await self._send("load_lora_adapter", adapter)
        if response.status == 400 and "already been loaded" in response.text:
            return  # by a request whose answer was lost
        if response.status in (404, 405) and adapter["lora_path"] in response.text:
            raise errors.NotFound(
                f"The vLLM server cannot read {adapter['lora_path']}. Put --out where the server "
                "sees it at the same path, and run both as one user."
            )
        if response.status in (404, 405):
            start = _START.format(self._model)
            raise errors.Unsupported(f"The vLLM server takes no adapters while it runs. {start}")
        if "max_lora_rank" in response.text:
            raise errors.Unsupported(
                "The vLLM server refuses an adapter of this rank. Lower --rank, or start it with a "
                "larger --max-lora-rank."
            )
        self._require_success(response)

    async def _unload(self) -> None:
        if adapter := self._adapter:
            self._adapter, body = None, {"lora_name": adapter["lora_name"]}
            try:
                response = await self._send("unload_lora_adapter", body, timeout=10)
                if response.status != 404:
                    self._require_success(response)
            except errors.Error as error:
                log.warning("The adapter %s may still be loaded. %s", body["lora_name"], error)

    async def _json(self, path: str) -> Any:
        return self._read(await self._send(path))

    async def _send(self, path: str, body: Any = None, **options: Any) -> Response:
        method = "GET" if body is None else "POST"
        try:
            response = await self._client.request(method, path, json=body, **options)
        except httpx2.HTTPError as error:
            raise self._server.silent(error) from None
        return Response(response.status_code, response.text, response.headers)

    def _read(self, response: Response) -> Any:
        self._require_success(response)
        try:
            return json.loads(response.text)
        except ValueError:
            raise self._server.garbled(response.text) from None

    def _require_success(self, response: Response) -> None:
        if response.status >= 300:
            cause = self._server.stop_reason(response)  # most failures are raised there
            raise errors.Unavailable(f"The vLLM server refused ({cause}): {response.text:.300}")
