"""Why a model's server turned a request down, when the cause is what the request held."""

import re

# Servers share no code for these, only wording.
_WORDINGS = {
    "context_full": re.compile(
        r"context_length_exceeded|exceed_context_size|maximum (context|model) length|"
        r"context (length|window|size)\b.{0,60}\b(exceed|only)|"
        r"(exceed|longer than|overflow).{0,60}\bcontext[ _](length|window|size|limit)|"
        r"(prompt|input) is too long|string_above_max_length|input token count.{0,40}exceeds|"
        r"request payload size exceeds",
        re.IGNORECASE,
    ),
    "refused": re.compile(r"content_filter|content filtering|_policy_violation|invalid_prompt"),
    "bad_reply": re.compile(r"tool_use_failed|(failed to parse|error parsing) tool call", re.I),
}


def cause_of(status: int, text: str) -> str | None:
    """One of "context_full", "refused" and "bad_reply". None for any other failure."""
    if status == 413:
        return "context_full"
    if status not in (400, 422, 500):
        return None
    return next((cause for cause, wording in _WORDINGS.items() if wording.search(text)), None)
