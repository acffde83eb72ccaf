"""A run's conversations as chat JSONL, the format that fine-tuning takes."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from capd.core import errors
from capd.core.answer import Message
from capd.evals import disk
from capd.evals.folder import load
from capd.evals.results import Episode, Run


def export_chat(
    run: Run | str | os.PathLike[str],
    out: str | os.PathLike[str],
    episodes: Iterable[Episode] | None = None,
    *,
    metadata: bool = False,
) -> int:
    """Writes a line for each of `episodes` that holds a conversation, and returns how many.

    The default is every graded episode. `out` must be new, and appears only once it is whole.
    """
    run = run if isinstance(run, Run) else load(run)
    file = Path(out).expanduser()
    if os.path.lexists(file):
        raise errors.InvalidArgument(f"{file} exists. Name a new file, such as chats.jsonl.")
    if episodes is None:
        episodes = (episode for episode in run.episodes if episode.status == "graded")
    chats = filter(None, (_chat(run, episode, metadata) for episode in episodes))
    draft, count = file.with_name(f".{file.name}.{os.getpid()}.tmp"), 0
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as lines:
                for chat in chats:
                    lines.write(disk.json_line(chat))
                    count += 1
            if count:
                disk.sync(draft)
                draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise errors.InvalidArgument(f"{file} cannot be written: {error.strerror}.") from None
    if not count:
        raise errors.InvalidArgument(
            f"None of these episodes holds a conversation: {run.agent} left no message of a model. "
            "Export the run of a model, or of an agent that returns a capd.Answer with messages."
        )
    return count


def _chat(run: Run, episode: Episode, metadata: bool) -> dict[str, Any] | None:
    messages, tools, prompt = [], [], []
    for line in run.trace(episode):
        if line["type"] == "message" and isinstance(line["message"], dict):
            messages.append(line["message"])
        elif line["type"] == "tools":
            tools = line["tools"]
        elif line["type"] == "prompt" and isinstance(line["prompt"], list):
            prompt = _dialogue(line["prompt"])
    # Fine-tuning learns from the model's turns, and wants a conversation to end with one.
    while messages and messages[-1].get("role") != "assistant":
        messages.pop()
    said = _dialogue(messages)
    if said == prompt[: len(said)]:  # a prompt's worked example is not the model's
        return None
    chat: dict[str, Any] = {"messages": messages, **({"tools": tools} if tools else {})}
    if metadata:
        names = ("id", "task", "args", "seed", "reward", "advantage", "stop_reason")
        chat["metadata"] = {name: getattr(episode, name) for name in names}
    return chat


def _dialogue(messages: list[Message]) -> list[Message]:
    return [message for message in messages if message.get("role") != "system"]
