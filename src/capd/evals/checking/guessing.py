"""Whether a task rewards random actions, or a nonsense answer."""

import math
import random
import string
from statistics import fmean

from capd.client.records import TaskRow
from capd.evals.checking.findings import Ledger
from capd.evals.checking.trials import Bench, Broken, Case
from capd.harnesses.agents.random_actions import RandomAgent

_FEWEST_ATTEMPTS = 3
_MOST_ATTEMPTS = 16
_SHARE = 0.1  # of the way from the floor to full marks


async def answer_at_random(bench: Bench, case: Case, ledger: Ledger) -> None:
    """Only a grader that takes anything gives these a score."""
    rng = random.Random(f"nonsense {case.seed}")  # not the task's own stream
    answers = "".join(rng.choices(string.ascii_lowercase, k=12)), str(rng.randrange(10**11, 10**12))
    async with bench.trial(case) as trial:
        rewards = [await trial.reward(answer) for answer in answers]
    for answer, reward in zip(answers, rewards, strict=True):
        if reward is not None and not bench.settings.scores(reward):
            continue
        # The proof is a first grade, since grading may change the world.
        async with bench.trial(case) as trial:
            if bench.settings.scores(reward := (await trial.grade(answer)).reward):
                ledger.find("random", case, f"Just answering {answer!r} scores {reward:g}.")
                return


async def act_at_random(bench: Bench, rows: list[TaskRow], ledger: Ledger) -> None:
    settings, rewards = bench.settings, list[float]()
    agent, least = RandomAgent(move_arm=settings.move_arm), _FEWEST_ATTEMPTS
    for attempt in range(_MOST_ATTEMPTS):
        if attempt >= least and not any(map(settings.scores, rewards)):
            break
        seed = settings.seeds[attempt // len(rows) % len(settings.seeds)]
        async with bench.trial(case := Case(rows[attempt % len(rows)], seed)) as trial:
            async with agent.moves(trial.session.as_agent()) as moves:
                if moves.obstacle:
                    ledger.skip("random", moves.obstacle)
                    break
                if not (moves.robots or moves.screens):  # tools alone are quick
                    least = _MOST_ATTEMPTS
            outcome = await trial.play(agent, attempt)
            if outcome.error:
                raise Broken(case, f"Under random actions: {outcome.error}")
            reward = (await trial.grade(outcome.answer)).reward
        if reward > max(rewards, default=-math.inf):
            best = case
        rewards.append(reward)
    scored = sum(map(settings.scores, rewards))
    bound = settings.floor + _SHARE * (settings.full_marks - settings.floor)
    if scored > 1 and fmean(rewards) >= bound:  # once may be luck
        evidence = f"Random actions score in {scored} of {len(rewards)} attempts"
        ledger.find("random", best, f"{evidence}, with a mean of {fmean(rewards):.2g}.")
