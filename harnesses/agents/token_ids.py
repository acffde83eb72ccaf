"""Reading token ids and log-probabilities from a server's reply, in vLLM's shape."""

import math
from typing import Any

from capd.core import errors
from capd.harnesses.agents.conversation import Sample


def checked_ids(ids: Any) -> list[int]:
    if not isinstance(ids, list) or not ids or any(type(id) is not int for id in ids):
        raise _lacking("no token ids")
    return ids


def checked_sample(ids: Any, logprobs: Any) -> Sample:
    ids = checked_ids(ids)
    if not isinstance(logprobs, list) or len(logprobs) != len(ids):
        raise _lacking("no log-probability for each token")
    if not all(isinstance(value, int | float) and math.isfinite(value) for value in logprobs):
        raise _lacking("log-probabilities that are not finite numbers")
    return Sample(ids, [float(value) for value in logprobs])


def _lacking(what: str) -> errors.Unsupported:
    return errors.Unsupported(
        f"The model's server returned {what}. Use a recent vLLM, or another server that honours "
        "`return_token_ids` and `logprobs`, with no proxy between that drops them."
    )
