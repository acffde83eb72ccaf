"""Running the tokens that a batch's prompts begin with, such as the tools' list, only once."""

from typing import Any

import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer


def has_plain_cache(model: Any) -> bool:
    """Whether every layer attends to all earlier tokens, so that a mask can hide a gap in them."""
    return all(type(layer) is DynamicLayer for layer in DynamicCache(config=model.config).layers)


def forward(
    model: Any, prompts: list[list[int]], tails: Any = None, keep: int = 1
) -> tuple[Any, Any]:
    """The model's output for each prompt and then its row of `tails`, and the attention mask.

    The output has the logits of the last `keep` positions, and the cache.
    """
    shared, cache, device = 0, None, model.device
    if has_plain_cache(model):
        columns = enumerate(zip(*(prompt[:-1] for prompt in prompts), strict=False))
        shared = next((at for at, ids in columns if len(set(ids)) > 1), min(map(len, prompts)) - 1)
    if shared:
        prefix = torch.tensor([prompts[0][:shared]], device=device)
        cache = model(input_ids=prefix, use_cache=True, logits_to_keep=1).cache
        cache.batch_repeat_interleave(len(prompts))
    width = max(map(len, prompts))
    padded = [([0] * (width - len(prompt)), prompt[shared:]) for prompt in prompts]
    ids = torch.tensor([gap + rest for gap, rest in padded], device=device)
    mask = torch.tensor([[1] * shared + gap + [1] * len(r) for gap, r in padded], device=device)
    if tails is not None:
        ids, mask = torch.cat([ids, tails], 1), torch.cat([mask, torch.ones_like(tails)], 1)
    output = model(
        input_ids=ids,
        attention_mask=mask,
        position_ids=(mask.cumsum(1) - 1).clamp(min=0)[:, shared:],
        cache=cache,
        use_cache=True,
        logits_to_keep=keep,
    )
    return output, mask
