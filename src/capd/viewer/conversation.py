"""A conversation's messages, woven between the steps that they asked for.

A trace lists the daemon's calls first and the messages after them, with no times. A message's tool
call finds its step by its name and arguments, in order.
"""

from collections import defaultdict, deque
from typing import Any

from capd.viewer.calls import tool_arguments
from capd.viewer.content import Content, Json, brief, fields_text, text_of


def said(message: Any, content: Content, role: str = "") -> Json:
    """An agent may call anything a message."""
    if not isinstance(message, dict):
        message = {"content": message}
    blocks = content.block("reasoning", message.get("reasoning"), "reasoning")
    pictures = []
    parts = message.get("content")
    for part in parts if isinstance(parts, list) else [parts]:
        if isinstance(part, dict) and part.get("type") == "image_url":
            url = part.get("image_url")
            url = url.get("url") if isinstance(url, dict) else url
            if picture := content.picture(url):
                pictures.append(picture)
            else:
                blocks += content.block("prose", f"(an image that is not shown: {brief(url)})")
        else:
            is_text = isinstance(part, dict) and part.get("type") == "text"
            blocks += content.block("prose", part.get("text") if is_text else part)
    name = role or brief(message.get("role", "message"))
    return {"kind": "message", "role": name, "blocks": blocks, "pictures": pictures}


def weave(steps: list[Json], messages: list[Any], content: Content) -> list[Json]:
    """`steps` are those of the agent's turn. One that a tool call made has `asked`."""
    places: dict[tuple[str, str], deque[int]] = defaultdict(deque)
    for index, step in enumerate(steps):
        if "asked" in step:
            places[step["title"], step["asked"]].append(index)
    woven: list[Json] = []
    asked: dict[str, Json] = {}  # the steps of the latest turn, by their call's id
    shown = 0
    last_turn = max(
        (at for at, one in enumerate(messages) if _role(one) == "assistant"), default=-1
    )
    for at, message in enumerate(messages):
        item, role, calls = said(message, content), _role(message), _tool_calls(message)
        if role == "tool" and (asker := asked.get(brief(message.get("tool_call_id", "")))):
            _answer(asker, item)
            continue
        if role == "user" and _repeats_pictures(item, asked):
            continue
        if at == last_turn and not calls:  # its last word comes after all that it did
            woven += steps[shown:]
            shown = len(steps)
        if item["blocks"] or item["pictures"] or not calls:
            woven.append(item)
        asked = {}
        for call in calls:
            own = _unseen(call, content)
            waiting = places[own["title"], own["asked"]]
            while waiting and waiting[0] < shown:
                waiting.popleft()
            if waiting:
                woven += steps[shown : waiting[0]]
                own, shown = steps[waiting[0]], waiting.popleft() + 1
            woven.append(own)
            asked[brief(call.get("id", ""))] = own
    return woven + steps[shown:]


def asked_with(arguments: object, content: Content) -> str:
    """Equal for the same arguments, however their JSON was spaced."""
    summary, blocks = tool_arguments(arguments, content)
    return str(hash((summary, *(block["text"] for block in blocks))))


def _role(message: object) -> object:
    return message.get("role") if isinstance(message, dict) else None


def _tool_calls(message: object) -> list[Json]:
    calls = message.get("tool_calls") if isinstance(message, dict) else None
    listed = calls if isinstance(calls, list) else []
    return [
        one for one in listed if isinstance(one, dict) and isinstance(one.get("function"), dict)
    ]


def _unseen(call: Json, content: Content) -> Json:
    """A step for a call that the daemon never saw as one: its tool ran in the caller, or not."""
    function = call["function"]
    summary, blocks = tool_arguments(function.get("arguments", ""), content)
    return {
        "kind": "step",
        "title": brief(function.get("name", "tool")),
        "asked": asked_with(function.get("arguments", ""), content),
        "summary": summary,
        "blocks": blocks,
        "pictures": [],
        "fields": fields_text(call),
    }


def _answer(step: Json, result: Json) -> None:
    """Adds what the model was told, unless the step already shows just that."""
    told = "\n".join(block["text"] for block in result["blocks"])
    if "time" not in step:
        step["blocks"] += [block | {"style": "output"} for block in result["blocks"]]
        step["pictures"] += result["pictures"]
        return
    given = "".join(block["text"] for block in step["blocks"] if block["style"] == "output")
    if told.removeprefix("Error: ").strip() not in (given.strip(), "(image)", "(no output)"):
        label = {"style": "output", "label": "as the model was told", "folded": True}
        step["blocks"] += [block | label for block in result["blocks"]]


def _repeats_pictures(message: Json, asked: dict[str, Json]) -> bool:
    """A tool's message holds only text, so its pictures follow in one that seems the user's."""
    labels = {f"From {step['title']} ({id}):" for id, step in asked.items() if step["pictures"]}
    texts = [text_of(block["text"]) for block in message["blocks"]]
    return bool(message["pictures"] and texts) and all(text in labels for text in texts)
