"""Sampling from the model that is being trained, with the episodes' requests in batches."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from capd.core import errors
from capd.rollouts import Sample
from capd.training import shared_prefix
from capd.training.weights import within_memory

_GATHER_SECONDS = 0.15  # of silence; a batch of 16 takes hardly longer than a batch of one


@dataclass
class _Request:
    prompt: list[int]
    max_tokens: int
    stop: Sequence[int]
    luck: Any
    """Its own generator, so that what it samples does not depend on its batch."""
    reply: asyncio.Future[Sample]
    ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)

    @property
    def ended(self) -> bool:
        whole = len(self.ids) == self.max_tokens or (self.ids and self.ids[-1] in self.stop)
        return bool(whole) or self.reply.cancelled()


class LocalSampler:
    def __init__(self, model: Any, temperature: float, batch: int) -> None:
        self._model = model
        self._temperature = temperature
        self._batch = batch
        self._waiting: asyncio.Queue[_Request] = asyncio.Queue()
        self._busy = asyncio.Lock()
        self._serving = asyncio.create_task(self._serve())

    async def __call__(
        self, ids: Sequence[int], /, *, max_tokens: int, stop: Sequence[int], seed: int
    ) -> Sample:
        reply: asyncio.Future[Sample] = asyncio.get_running_loop().create_future()
        luck = torch.Generator().manual_seed(seed)
        self._waiting.put_nowait(_Request(list(ids), max_tokens, stop, luck, reply))
        return await reply

    async def idle(self) -> None:
        """Waits for a batch that has outlived its episodes, so that the trainer has the model."""
        async with self._busy:
            return

    async def aclose(self) -> None:
        self._serving.cancel()
        await asyncio.wait({self._serving})

    async def _serve(self) -> None:
        while True:
            batch = [await self._waiting.get()]
            with contextlib.suppress(TimeoutError):
                while len(batch) < self._batch:
                    async with asyncio.timeout(_GATHER_SECONDS):
                        batch.append(await self._waiting.get())
            failure = None
            try:
                async with self._busy:
                    if batch := [request for request in batch if not request.ended]:
                        await asyncio.to_thread(self._generate, batch)
            except Exception as error:
                # Not the episode's doing, whatever its type, so it must never be graded.
                failure = errors.Unavailable(f"Sampling failed: {error}")
            for request in (request for request in batch if not request.reply.done()):
                if failure:
                    request.reply.set_exception(failure)
                else:
                    request.reply.set_result(Sample(request.ids, request.logprobs))

    def _generate(self, batch: list[_Request]) -> None:
        model, was_training = self._model, self._model.training
        model.eval()
        try:
            with torch.no_grad(), within_memory():
                self._decode(batch)
        finally:
            model.train(was_training)

    def _decode(self, rows: list[_Request]) -> None:
        can_shrink = shared_prefix.has_plain_cache(self._model)
        output, mask = shared_prefix.forward(self._model, [row.prompt for row in rows])
        while True:
            logprobs = (output.logits[:, -1].float() / self._temperature).log_softmax(-1)
            if logprobs.isnan().any():
                raise ValueError("the model gives NaN. Start anew, with a lower --learning-rate.")
            totals = logprobs.double().exp().cumsum(-1)
            draws = torch.stack(
                [torch.rand(1, generator=row.luck, dtype=totals.dtype) for row in rows]
            )
            ids = torch.searchsorted(totals, (1 - draws.to(totals.device)) * totals[:, -1:])
            chosen = zip(rows, ids.tolist(), logprobs.gather(1, ids).tolist(), strict=True)
            for row, id, logprob in chosen:
                if not row.ended:
                    row.ids += id
                    row.logprobs += logprob
            if not (going := [at for at, row in enumerate(rows) if not row.ended]):
                return
            cache = output.cache
            if can_shrink and len(going) < len(rows):
                cache.batch_select_indices(torch.tensor(going, device=ids.device))
                rows, ids, mask = [rows[at] for at in going], ids[going], mask[going]
            mask = torch.cat([mask, torch.ones_like(ids)], 1)
            output = self._model(
                input_ids=ids,
                attention_mask=mask,
                position_ids=mask.sum(1, keepdim=True) - 1,
                cache=cache,
                use_cache=True,
            )
