"""An answer without its model's thinking, so that no reward puts pressure on what it thinks."""

import re
from typing import Any

from capd.core.answer import Answer

_FIELDS = ("reasoning", "reasoning_content", "reasoning_details", "thinking", "thinking_blocks")
_PARTS = ("reasoning", "reasoning_text", "thinking", "redacted_thinking")
_TAG = re.compile(r"<(/?)think(?:ing)?>", re.IGNORECASE)


def without_thinking(answer: Answer) -> Answer:
    kept = (message for message in answer.messages if not _is_thinking(message))
    plain = Answer(without_tags(answer.text))
    vars(plain).update(vars(answer), messages=[_plain(one) for one in kept], _whole=answer)
    return plain


def without_tags(text: str) -> str:
    """A tag that is never closed hides the rest. If the first one closes, the prompt opened it."""
    kept: list[str] = []
    start: int | None = 0
    for index, tag in enumerate(_TAG.finditer(text)):
        if tag[1] and (start is None or index == 0):
            start = tag.end()
        elif not tag[1] and start is not None:
            kept.append(text[start : tag.start()])
            start = None
    if start == 0:
        return text
    return "".join([*kept, "" if start is None else text[start:]]).strip()


def _is_thinking(part: object) -> bool:
    return isinstance(part, dict) and (part.get("type") in _PARTS or part.get("thought") is True)


def _plain(message: Any) -> Any:
    if not isinstance(message, dict) or message.get("role") != "assistant":
        return message
    plain = {name: value for name, value in message.items() if name not in _FIELDS}
    content = plain.get("content")
    if isinstance(content, str):
        plain["content"] = without_tags(content)
    elif isinstance(content, list):
        plain["content"] = [
            {**part, "text": without_tags(part["text"])}
            if isinstance(part, dict) and isinstance(part.get("text"), str)
            else part
            for part in content
            if not _is_thinking(part)
        ]
    return plain
