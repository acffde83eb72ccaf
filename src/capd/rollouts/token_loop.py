"""An agent that talks to its model in token ids, so that an episode is one exact sequence."""

import hashlib
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from capd.core.limits import require_positive
from capd.harnesses.agents.base import AGENT_SEED, Agent, Transcript
from capd.harnesses.agents.conversation import CallIds, History, Sample, Turn
from capd.harnesses.agents.loop import ToolLoop
from capd.harnesses.agents.model import Offer, Speaker, riding_out
from capd.harnesses.agents.models import RETRIES
from capd.harnesses.agents.token_ids import checked_sample
from capd.rollouts.template import Template


class Sampler(Protocol):
    async def __call__(
        self, ids: Sequence[int], /, *, max_tokens: int, stop: Sequence[int], seed: int
    ) -> Sample:
        """Continues `ids`. The token of `stop` that ends the reply is part of it."""


@dataclass(frozen=True)
class _TokenModel(Speaker):
    template: Template
    sampler: Sampler
    max_tokens: int
    context_tokens: int | None

    async def ask(self, history: History, offer: Offer, transcript: Transcript) -> Turn:
        if history.exchanges:
            results = history.exchanges[-1].results
            seen = transcript.sequences[-1].ids + self.template.following(results)
        else:
            seen = self.template.opening(history.opening, offer.functions)
        room = self.max_tokens
        if self.context_tokens and (room := min(room, self.context_tokens - len(seen))) < 1:
            return Turn(stop_reason="context_full")
        # Tasks share their seeds, and must not share their luck.
        luck = f"{AGENT_SEED.get(random.getrandbits(64))}/{seen}"
        seed = int.from_bytes(hashlib.sha256(luck.encode()).digest()[:4]) >> 1  # fits an int32

        async def request() -> Sample:
            return await self.sampler(seen, max_tokens=room, stop=self.template.stop, seed=seed)

        given = await riding_out(request, RETRIES, transcript)
        sample = checked_sample([*map(int, given.ids)], [*map(float, given.logprobs)])
        transcript.count(len(seen), len(sample.ids))
        transcript.sampled(seen, sample.ids, sample.logprobs)
        if sample.ids[-1] not in self.template.stop:
            return Turn(self.template.text(sample.ids), items=[{}], stop_reason="max_tokens")
        parts = self.template.read(seen, sample.ids, offer.functions, CallIds(history))
        return Turn(*parts, items=[{}])


def token_agent(
    tokenizer: Any,
    sampler: Sampler,
    *,
    system: str | None = None,
    max_tokens: int = 512,
    max_turns: int = 10,
    context_tokens: int | None = None,
    tool_output_chars: int = 4000,
    stop: Iterable[int] = (),
) -> Agent:
    """A tool-using agent from a Hugging Face tokenizer and a function that samples token ids.

    `stop` adds to the tokens that end a reply. Past `context_tokens`, the episode ends.
    """
    limits = {
        "max_tokens": max_tokens,
        "max_turns": max_turns,
        "tool_output_chars": tool_output_chars,
    }
    limits |= {} if context_tokens is None else {"context_tokens": context_tokens}
    for name, limit in limits.items():
        require_positive(name, limit, whole=True)
    return ToolLoop(
        _TokenModel(Template(tokenizer, stop), sampler, max_tokens, context_tokens),
        system=system,
        harnesses=(),
        native_tools=False,
        max_turns=max_turns,
        episode_tokens=None,
        context_tokens=None,
        tool_output_chars=tool_output_chars,
        images=False,
        keep_images=1,
        acknowledge_safety=True,
    )
