"""Plays one task with its reference and with no action, and judges the rewards."""

import contextlib
import itertools
import math
import time
from dataclasses import dataclass

from capd.client.records import TaskRow
from capd.core.answer import Answer
from capd.core.grade import Grade
from capd.evals.checking import guessing
from capd.evals.checking.answers import AnswerSearch, Sample, take_sample
from capd.evals.checking.findings import Kind, Ledger
from capd.evals.checking.sameness import Sameness, suspects
from capd.evals.checking.scene import Scene
from capd.evals.checking.trials import Bench, Broken, Case, repeats
from capd.evals.scores import ROUNDING
from capd.harnesses.agents import baselines

_REPEATS = 12
_REGRADES = 40
_CHEAP_SECONDS = 1.0
_CONFIRMATIONS = 3
_KEPT_SAMPLES = 16


class _Unreliable(Exception):
    """After this finding, no reward of the task's can be trusted as evidence of another."""


@dataclass(frozen=True)
class _Result:
    reward: float | None
    """None if the reference raised."""
    said: str = ""
    scene: Scene | None = None
    sample: Sample | None = None


class Examination:
    def __init__(self, bench: Bench, rows: list[TaskRow], ledger: Ledger) -> None:
        self._bench, self._settings = bench, bench.settings
        self._rows, self._ledger = rows, ledger
        self._solvable = bench.manifest.tasks[ledger.task].solvable
        self._sameness = Sameness(bench, ledger)
        self._samples: list[Sample] = []

    async def run(self, witness: Scene | None) -> None:
        """`witness` is the first case's scene in another daemon."""
        bench, ledger = self._bench, self._ledger
        first, earlier = Case(self._rows[0], self._settings.seeds[0]), list[Sample]()
        try:
            if not self._solvable:
                ledger.skip("reference", "it has no solve")
            if witness:
                await self._sameness.compare(first, witness)
            for row in self._rows:
                for case in (Case(row, seed) for seed in self._settings.seeds):
                    await self._examine(case, fully=case == first)
                if row is first.row and ledger.is_open("random", "null"):
                    await guessing.answer_at_random(bench, first, ledger)
                samples, self._samples = self._samples, []
                searching = samples and ledger.is_open("answer", "null", "random", "seed")
                if searching and (found := await AnswerSearch(bench, samples, earlier).run()):
                    ledger.find("answer", *found)
                earlier = [*earlier, *samples[:1]][:_KEPT_SAMPLES]
            if ledger.is_open("random", "null"):
                await guessing.act_at_random(bench, self._rows, ledger)
        except _Unreliable:
            ledger.skip("all", "the rest waits until that fault is mended")
        except Broken as error:
            infos = bench.manifest.capabilities.values()
            arms = [word for info in infos if info.physical for word in (info.name, info.kind)]
            if not self._settings.move_arm and any(f"capability {a!r}" in str(error) for a in arms):
                ledger.skip("all", "its code uses a physical arm; see --move-arm")
            else:
                ledger.find("error", error.case, str(error))

    async def _examine(self, case: Case, fully: bool) -> None:
        began = time.monotonic()
        result = idle = await self._play(case, solve=False, regrades=_REPEATS * fully)
        quick = time.monotonic() - began < 2 * _CHEAP_SECONDS
        await self._judge(case, idle, solve=False)
        if self._solvable:
            result = await self._play(case, solve=True, regrades=_REGRADES if fully else 1)
            await self._judge(case, result, solve=True)
        if result.sample:
            self._samples.append(result.sample)
        if not fully:
            return
        code = idle.scene.code if idle.scene else ""
        if code in self._settings.cleared:  # only its data is new, as with another row
            if not (self._solvable or self._bench.fresh):  # no second scene has been seen
                await self._compare(case, await self._bench.scene(case))
            return
        if self._solvable and self._is_right(result, solve=True) and self._may_overlap():
            await self._overlap(case, result, others=3 if quick else 1)
        await self._judge(case, await self._play(case, solve=False), solve=False, earlier=idle)
        for _ in repeats(0, _REPEATS // 2 * quick, _CHEAP_SECONDS):  # a coin may fall alike twice
            await self._compare(case, await self._bench.scene(case))
        if not (self._ledger.findings or self._ledger.settled & {"leak", "seed"}):
            self._settings.cleared.add(code)

    async def _play(
        self,
        case: Case,
        solve: bool,
        *,
        regrades: int = 0,
        beside: Case | None = None,
        look: bool = True,
    ) -> _Result:
        """One episode of the reference or of doing nothing, with `beside` set up meanwhile."""
        scene = sample = None
        async with contextlib.AsyncExitStack() as stack:
            trial = await stack.enter_async_context(self._bench.trial(case))
            if beside:
                await stack.enter_async_context(self._bench.trial(beside))
            if look:
                scene = await trial.scene()
                self._ledger.allow(case, scene.allows)
            answer, said = Answer(), ""
            if solve:
                outcome = await trial.play(baselines.solve)
                if outcome.error:
                    return _Result(None, f" {outcome.error}", scene)
                answer = outcome.answer
                if answer.stop_reason != "done":
                    said = f" It was stopped: {outcome.detail or answer.stop_reason}."
                elif answer:
                    said = f" It answered {str(answer)!r:.80}."
            wanted = solve == self._solvable and not beside and len(self._samples) < _KEPT_SAMPLES
            if scene and wanted:
                sample = await take_sample(trial, scene, answer if solve else None)
            grade = await trial.grade(answer)
            rewards: list[float | None] = [grade.reward]
            if grade.graded_by == "task" and self._ledger.is_open("grader"):
                for _ in repeats(2, regrades, _CHEAP_SECONDS):
                    rewards.append(await trial.reward(answer))
                    if len(rewards) > _REPEATS and len({*rewards}) > 1:
                        break  # evidence enough
        if scene:
            await self._compare(case, scene)
        await self._judge_regrades(case, solve, rewards)
        return _Result(grade.reward, said + _explained(grade), scene, sample)

    async def _compare(self, case: Case, scene: Scene) -> None:
        await self._sameness.compare(case, scene)
        if any(finding.kind == "leak" for finding in self._ledger.findings):
            raise _Unreliable

    async def _judge_regrades(self, case: Case, solve: bool, rewards: list[float | None]) -> None:
        """A grader may use up what it grades. Then only first grades can be compared."""
        changes = [b for a, b in itertools.pairwise(rewards) if not _same(a, b)]
        if not changes:
            return
        flickers = len({*changes, rewards[0]}) <= len(changes)  # a reward came back
        for _ in repeats(_CONFIRMATIONS, 0 if flickers else _REPEATS, 10 * _CHEAP_SECONDS):
            again = await self._play(case, solve, look=False)
            if flickers := not _same(again.reward, rewards[0]):
                break
        if not flickers:
            self._ledger.settled.add("grader")
            self._ledger.skip(
                "grader", "grade changes what it grades, so first grades were compared"
            )
            return
        state = "what the reference left" if solve else "an untouched scene"
        shown = ", ".join(map(_number, rewards))
        self._ledger.find("grader", case, f"Graded again and again, {state} got: {shown}.")
        raise _Unreliable

    async def _judge(
        self, case: Case, result: _Result, solve: bool, earlier: _Result | None = None
    ) -> None:
        """If the reward is wrong, finds out whether the task or an earlier session is to blame."""
        kind: Kind = "reference" if solve else "null"
        if self._is_right(result, solve) or not self._ledger.is_open(kind):
            return
        who = "The reference" if solve else "Doing nothing"
        again = [
            await self._play(case, solve, regrades=_REPEATS, look=False)
            for _ in repeats(1, _CONFIRMATIONS, 10 * _CHEAP_SECONDS)
        ]
        right = sum(self._is_right(one, solve) for one in again)
        if not right and self._ledger.is_open("leak", "seed"):
            if not (earlier and self._is_right(earlier, solve)):
                earlier = await self._in_fresh_daemons(case, solve)
            if earlier:
                evidence = (
                    f"{who} scores {_number(earlier.reward)} at first, and "
                    f"{_number(result.reward)} once other sessions have been played."
                )
                raise self._leak(case, evidence, earlier, result)
        bound = f", short of {self._settings.full_marks:g}" * solve
        what = "fails." if result.reward is None else f"scores {result.reward:g}{bound}."
        luck = f" It went right in {right} of {len(again)} more attempts." * bool(right)
        self._ledger.find(kind, case, f"{who} {what}{luck}{result.said}")

    async def _in_fresh_daemons(self, case: Case, solve: bool) -> _Result | None:
        """A right result, if a daemon's first session always gets one."""
        if self._bench.fresh is None:
            return None
        for _ in range(_CONFIRMATIONS):
            async with self._bench.fresh() as fresh, fresh.trial(case) as trial:
                scene = await trial.scene()
                outcome = await trial.play(baselines.solve if solve else baselines.null())
                reward = None if outcome.error else await trial.reward(outcome.answer)
            if not self._is_right(result := _Result(reward, scene=scene), solve):
                return None
        return result

    async def _overlap(self, case: Case, alone: _Result, others: int) -> None:
        """Sets up another session between this one's setup and its grade, as any eval does."""
        for step in range(1, others + 1):
            beside = Case(self._rows[-1], (case.seed + step) % (1 << 64))
            result = await self._play(case, True, beside=beside, look=step == 1)
            if self._is_right(result, True):
                continue
            for _ in range(_CONFIRMATIONS):
                single = await self._play(case, True, regrades=_REPEATS, look=False)
                if not self._is_right(single, True):
                    return await self._judge(case, single, True, earlier=alone)
                if self._is_right(await self._play(case, True, beside=beside, look=False), True):
                    return await self._judge(case, result, True)
            evidence = (
                f"The reference scores {_number(alone.reward)} alone, and {_number(result.reward)} "
                f"when a session with seed {beside.seed} is set up before it is graded."
            )
            raise self._leak(case, evidence, alone, result)
        return None

    def _is_right(self, result: _Result, solve: bool) -> bool:
        if result.reward is None:
            return False
        settings = self._settings
        return settings.passes(result.reward) if solve else not settings.scores(result.reward)

    def _may_overlap(self) -> bool:
        """Sessions take turns with a physical arm and with a display outside the sandbox."""
        bench = self._bench
        granted = bench.manifest.tasks[self._ledger.task].capabilities
        room = bench.manifest.limits.sessions > 1
        return room and self._ledger.is_open("leak") and not {*granted} & bench.single_things

    def _leak(self, case: Case, evidence: str, one: _Result, other: _Result) -> _Unreliable:
        cause = suspects(one.scene, other.scene) if one.scene and other.scene else ""
        self._ledger.find("leak", case, evidence + cause)
        return _Unreliable()


def _same(one: float | None, other: float | None) -> bool:
    if one is None or other is None:
        return one is other
    return math.isclose(one, other, abs_tol=ROUNDING)


def _number(reward: float | None) -> str:
    return "an error" if reward is None else f"{reward:g}"


def _explained(grade: Grade) -> str:
    parts = ", ".join(f"{part.name} {part.score:g}" for part in grade.parts[:12])
    return f" Parts: {parts}." * bool(parts) + f" Reason: {grade.reason:.300}" * bool(grade.reason)
