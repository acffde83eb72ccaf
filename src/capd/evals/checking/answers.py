"""Whether a task's answer can be read off instead of worked out.

That the answer occurs somewhere is no evidence. It must stand at one place as the answer changes,
or be marked as the answer; a copy of it must score; and the task must not be to find it there.
"""

import asyncio
import contextlib
import posixpath
import re
import string
from dataclasses import dataclass, replace

from capd.core import errors
from capd.evals.checking.scene import Scene
from capd.evals.checking.sightings import (
    Sighting,
    is_telling,
    occurrences,
    prompt_text,
    sightings,
    stored_values,
)
from capd.evals.checking.trials import Bench, Broken, Case, Trial
from capd.evals.checking.workspace import read_tree
from capd.harnesses.agents import baselines

_ANSWER = "the reference's answer"
_SAMPLES = 8
_ROWS = 3
_MOST_TRIED = 12
_SEARCH = re.compile(
    r"\b(find|hidden|hiding|search|locate|look|somewhere|recover|discover|explore|which file)", re.I
)
_READ = re.compile(rf"{_SEARCH.pattern}|\b(read|stored|saved|written|file|folder|workspace)", re.I)
_OTHER = str.maketrans(
    string.digits + string.ascii_letters,
    "5678912345"
    + "".join(a[13:] + a[:13] for a in (string.ascii_lowercase, string.ascii_uppercase)),
)


@dataclass(frozen=True)
class Sample:
    case: Case
    prompt: str
    paths: dict[str, list[str]]
    """The files at the start, by shell."""
    seen: dict[Sighting, tuple[str, str]]
    outputs: dict[str, tuple[str, str, bytes]]
    """The files that the reference wrote, by their name as a source: shell, path and content."""
    solved: bool


async def take_sample(trial: Trial, scene: Scene, answer: str | None) -> Sample:
    """Once the reference has acted and given `answer`, or with None if there is none."""
    granted = trial.session.as_agent().capabilities
    shells = [name for name in scene.trees if name in granted and granted[name].kind == "shell"]
    values, outputs = {_ANSWER: (answer or "").strip()}, {}
    for shell in shells if answer is not None else ():
        before = scene.trees[shell]
        after = await read_tree(trial.session[shell], scene.roots[shell])
        for path, data in after.contents.items():
            if before.contents.get(path, data if path in before.entries else None) != data:
                outputs[f"the reference's {path}"] = shell, path, data
                values[f"the reference's {path}"] = data.decode(errors="replace").strip()
    seen = await asyncio.to_thread(sightings, scene, values | stored_values(scene), shells)
    # What a file held before the reference changed it says nothing.
    seen = {s: v for s, v in seen.items() if outputs.get(s.source, ())[:2] != (s.shell, v[1])}
    paths = {shell: list(scene.trees[shell].contents) for shell in shells}
    return Sample(trial.case, prompt_text(scene.prompt), paths, seen, outputs, answer is not None)


class AnswerSearch:
    """For one row of a task."""

    def __init__(self, bench: Bench, samples: list[Sample], earlier: list[Sample]) -> None:
        """`samples` has one for each seed, and `earlier` one for each of some rows before it."""
        self._bench = bench
        self._samples = list(samples)
        self._earlier = list(earlier)
        self._first = samples[0]

    async def run(self) -> tuple[Case, str] | None:
        """The evidence, if the answer can be read."""
        await self._vary_the_argument()
        if not (scoring := await self._scoring()):
            return None
        while len(self._samples) < _SAMPLES and self._steady(scoring):
            self._samples.append(await self._another())
        first, tried = self._first, set()
        reliable = [one for one in self._steady(scoring) if self._is_reliable(one)]
        for sighting in sorted(reliable, key=lambda one: (not one.announced, -len(one.label))):
            if (place := (sighting.source, sighting.shell, sighting.place)) in tried:
                continue
            tried.add(place)
            if await self._is_given_away(sighting, reliable):
                value, path = first.seen[sighting]
                output = first.outputs.get(sighting.source)
                how = f"Writing it to {output[1]}" if output else "Answering with it"
                return first.case, (
                    f"The expected answer, {value!r:.60}, can be read in {path or 'the prompt'}, "
                    f"{sighting}. {how} scores full marks with no other work."
                )
        return None

    async def _vary_the_argument(self) -> None:
        """With few rows, whether a number stands there by chance shows only if it is changed."""
        first, row = self._first, self._first.case.row
        numbers = [(name, value) for name, value in row.args.items() if type(value) is int]
        if len(numbers) != 1 or len(self._earlier) >= _ROWS - 1:
            return
        ((name, number),) = numbers
        steady = self._steady(list(first.seen))
        if any(first.seen[one][0] == str(number) and not self._is_reliable(one) for one in steady):
            with contextlib.suppress(Broken):  # the task need not take other values
                for step in range(1, _ROWS):
                    other = replace(row, args={**row.args, name: number + step})
                    self._earlier.append(await self._sample(Case(other, first.case.seed)))

    def _steady(self, among: list[Sighting]) -> list[Sighting]:
        """Those that hold on every seed."""
        return [one for one in among if all(one in sample.seen for sample in self._samples)]

    def _is_reliable(self, sighting: Sighting) -> bool:
        first = self._first
        if len({sample.seen[sighting][0] for sample in self._samples}) > 1:
            return True
        by_row = {sample.seen.get(sighting, [None])[0] for sample in (*self._earlier, first)}
        follows = len(by_row) >= _ROWS and None not in by_row
        return follows or is_telling(sighting, first.seen[sighting][0], first.prompt)

    async def _scoring(self) -> list[Sighting]:
        """The sightings whose value, handed in with no other work, gets full marks."""
        first, steady = self._first, self._steady(list(self._first.seen))
        # Drawing more seeds is of no use where the seed changes nothing.
        if len(self._samples) > 2 and all(sample.seen == first.seen for sample in self._samples):
            steady = [one for one in steady if self._is_reliable(one)]
        verdicts: dict[tuple[bool, str], bool] = {}
        found = []
        for sighting in sorted(steady, key=lambda one: not one.announced):
            output, value = first.outputs.get(sighting.source), first.seen[sighting][0]
            if value == first.prompt.strip():
                continue
            if (key := (bool(output), value)) not in verdicts and len(verdicts) < _MOST_TRIED:
                async with self._bench.trial(first.case) as trial:
                    if output:
                        await trial.session.as_agent()[output[0]].files.write(*output[1:])
                    verdicts[key] = self._passes(await trial.reward("" if output else value))
            found += [sighting] if verdicts.get(key) else []
        return found

    async def _another(self) -> Sample:
        seed = (max(sample.case.seed for sample in self._samples) + 1) % (1 << 64)
        return await self._sample(Case(self._first.case.row, seed))

    async def _sample(self, case: Case) -> Sample:
        async with self._bench.trial(case) as trial:
            scene = await trial.scene()
            answer = (await trial.play(baselines.solve)).answer if self._first.solved else None
            return await take_sample(trial, scene, answer)

    async def _is_given_away(self, sighting: Sighting, reliable: list[Sighting]) -> bool:
        """As opposed to being what the task tells the agent to fetch, or to write."""
        first = self._first
        value, path = first.seen[sighting]
        if not sighting.shell:  # "Write hello to a file" is a task, and its text is no secret
            is_answer = sighting.source not in first.outputs
            return is_answer or await self._reference_reads()
        named = [p for p in first.paths[sighting.shell] if _mentions(first.prompt, p)]
        if await self._reference_reads():
            if not await self._solves_without({(sighting.shell, path)}, value):
                # The reference takes it from there. Then the prompt must send the agent there too.
                return sighting.announced and path not in named and not _READ.search(first.prompt)
            if sighting.announced:
                return True
            # A copy of the file in which the answer is to be found gives no more away.
            twins = {
                (one.shell, first.seen[one][1])
                for one in reliable
                if one.shell and (one.source, one.label) == (sighting.source, sighting.label)
            }
            return len(twins) == 1 or await self._solves_without(twins, value)
        # With no reference, or one that knows the answer, only the prompt says what the task is.
        if path in named:
            return False
        if named:
            return sighting.announced or not _SEARCH.search(first.prompt)
        if _SEARCH.search(first.prompt):
            return False
        samples = [one for one in (*self._earlier, *self._samples) if sighting in one.seen]
        prompts = {sample.prompt for sample in samples}
        answers = {sample.seen[sighting][0] for sample in samples}
        posed = len(prompts) >= len(answers) > 1  # the prompt holds the whole problem
        return sighting.announced or (posed and not _shares_a_word(first.prompt, sighting))

    async def _reference_reads(self) -> bool:
        """Whether the reference depends on the files, unlike one that answers from `self`."""
        everything = {(s, p) for s, paths in self._first.paths.items() for p in paths}
        if not (self._first.solved and everything):
            return False
        return not await self._solves_without(everything, None)

    async def _solves_without(self, files: set[tuple[str, str]], value: str | None) -> bool:
        """Whether the reference passes when those files hold another value, or else nothing."""
        async with self._bench.trial(self._first.case) as trial:
            session, kept = trial.session, {}
            try:
                for shell, path in files:
                    data = await session[shell].files.read(path)
                    kept[shell, path] = data, (blotted := _blotted(data, value))
                    await session[shell].files.write(path, blotted)
                outcome = await trial.play(baselines.solve)
                for (shell, path), (data, blotted) in kept.items():  # the grader may read them
                    if await session[shell].files.read(path) == blotted:
                        await session[shell].files.write(path, data)
            except errors.FileError:
                return False
            return not outcome.error and self._passes(await trial.reward(outcome.answer))

    def _passes(self, reward: float | None) -> bool:
        return reward is not None and self._bench.settings.passes(reward)


def _blotted(data: bytes, value: str | None) -> bytes:
    text = data.decode(errors="surrogateescape")
    if value is None or value not in text:  # as in an archive
        return b""
    other = value.translate(_OTHER)
    other = other if other != value else "?" * len(value)
    return occurrences(value).sub(lambda _: other, text).encode(errors="surrogateescape")


def _mentions(prompt: str, path: str) -> bool:
    """By its name or, unless the name calls it the answer, by a folder that holds it."""
    *folders, name = path.strip("/").split("/")
    if Sighting("", "shell", name, "").announced:
        folders = []
    return any(
        re.search(rf"(?<![\w.]){re.escape(one)}(?!\.?\w)", prompt) for one in (name, *folders)
    )


def _shares_a_word(prompt: str, sighting: Sighting) -> bool:
    stem = posixpath.splitext(sighting.place)[0]
    words = re.findall(r"[a-z]{4,}", f"{stem} {sighting.label}".lower())
    return any(word.removesuffix("s") in prompt.lower() for word in words)
