"""Where an expected answer stands in a prompt or a file, in a way that a reader could rely on."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from capd.core.answer import Prompt
from capd.evals.checking.scene import Scene
from capd.evals.checking.workspace import as_text

WHOLE = "<whole>"
_START = "<start>"
_MOST_STORED = 100
_MOST_OCCURRENCES = 20
_LABEL_WORDS = 4
_KEY_WORDS = re.compile(r"answer|solution|expected|golden|ground.?truth|oracle|spoiler", re.I)
_KEY_LABEL = re.compile(rf"({_KEY_WORDS.pattern})\w*( (output|value|result))?( is| was)?\W*$", re.I)
_CHOICE = re.compile(
    r"\b(or|which|choose|options?|one of|such as|example)\b|\b[A-D][).] |\w/\w", re.I
)
_HINT = re.compile(r"hint|correct|(answer|reply|respond|say)( only| exactly| with)*\W*$", re.I)


@dataclass(frozen=True)
class Sighting:
    """A rule for reading an answer that needs no knowledge of it."""

    source: str
    """Whose value it is: the reference's answer, a file that it wrote, or an attribute."""
    shell: str
    """Empty for the prompt."""
    place: str
    """A path, with # for each number in it."""
    label: str
    """The words before it, which occur there once."""

    @property
    def announced(self) -> bool:
        """Whether it is marked as the answer."""
        return bool(_KEY_WORDS.search(self.place) or _KEY_LABEL.search(self.label))

    def __str__(self) -> str:
        if self.label == WHOLE:
            return "as all that it holds"
        return "at its start" if self.label == _START else f"after {self.label.strip()!r}"


def prompt_text(prompt: Prompt | Any) -> str:
    if isinstance(prompt, list):
        return "\n".join(map(prompt_text, prompt))
    if isinstance(prompt, dict):
        return prompt_text(prompt.get("content") or prompt.get("text") or "")
    return str(prompt)


def stored_values(scene: Scene) -> dict[str, str]:
    """The texts and numbers on the task, by a name such as self.total."""

    def leaves(name: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
        if isinstance(value, str | int | float):
            yield name, str(value).strip()
        elif isinstance(value, dict) and depth < 2:
            for key, item in value.items():
                yield from leaves(f"{name}.{key}", item, depth + 1)

    found = (leaf for name, one in scene.stored.items() for leaf in leaves(f"self.{name}", one, 0))
    return dict(sorted(found, key=lambda leaf: leaf[0].count("."))[:_MOST_STORED])


def sightings(
    scene: Scene, values: dict[str, str], shells: list[str]
) -> dict[Sighting, tuple[str, str]]:
    """Each with its value and its true path. It may take a while, so use a thread."""
    places = [("", "", prompt_text(scene.prompt))]
    for shell in shells:
        places += [(shell, p, as_text(data)) for p, data in scene.trees[shell].contents.items()]
    found = {}
    for shell, path, text in places:
        for source, value in values.items():
            if value and value in text:
                for label in _labels(text, value):
                    found[Sighting(source, shell, re.sub(r"\d+", "#", path), label)] = value, path
    return found


def occurrences(value: str) -> re.Pattern[str]:
    """Where it stands alone: 3 is not in 13, 3.5, -3 or v3."""
    return re.compile(rf"(?<!\w)(?<!\d[.,])(?<!\W-){re.escape(value)}(?![.,]?\d)(?!\w)")


def is_telling(sighting: Sighting, value: str, prompt: str) -> bool:
    """Whether an answer that is the same on every seed could not stand there by chance."""
    whole = sighting.label == WHOLE
    if _KEY_LABEL.search(sighting.label) or (sighting.announced and (whole or len(value) > 1)):
        return True
    if not sighting.shell:  # every choice that a prompt offers is in it
        return not _CHOICE.search(prompt) and bool(len(value) >= 4 or _HINT.search(sighting.label))
    mixed = re.search(r"\d", value) and len(value) >= 6
    return bool(mixed or len(value) >= 20 or (whole and len(value) >= 4))


def _labels(text: str, value: str) -> Iterator[str]:
    if text.strip() == value:
        yield WHOLE
        return
    for _, found in zip(range(_MOST_OCCURRENCES), occurrences(value).finditer(text), strict=False):
        before = text[max(found.start() - 80, 0) : found.start()]
        if not text[: found.start()].strip():
            yield _START
        before = re.split(r"\d", before)[-1]  # numbers change with the seed
        for word in list(re.finditer(r"\w+", before))[-_LABEL_WORDS:]:
            if text.count(label := before[word.start() :]) == 1:
                yield label
