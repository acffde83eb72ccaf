"""`capd train`: checks all that was asked for, and only then loads weights and opens a run."""

import asyncio
import contextlib
import importlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from capd.core import errors
from capd.evals import Run
from capd.evals.rows import Tasks
from capd.evals.runtimes.local import LocalStation
from capd.evals.runtimes.station import Player
from capd.evals.secrets import Secrets
from capd.evals.targets import Target, reach
from capd.harnesses.agents.base import Budget
from capd.rollouts import Sample, Sampler, token_agent
from capd.rollouts.groups import GroupPlayer
from capd.rollouts.streaming import task_rows
from capd.rollouts.template import Template
from capd.training.folder import Folder
from capd.training.schedule import Schedule
from capd.training.settings import Settings, fixed

_QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "TRL_EXPERIMENTAL_SILENCE": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    "TOKENIZERS_PARALLELISM": "false",
}


@dataclass(frozen=True)
class Result:
    folder: Path
    adapter: Path
    """A PEFT adapter's folder, which transformers and vLLM load."""
    steps: int
    before: Run
    after: Run


async def train(
    target: Target,
    model: str | os.PathLike[str],
    out: str | os.PathLike[str],
    settings: Settings | None = None,
    *,
    tasks: Tasks | None = None,
    held_out: Tasks | None = None,
    vllm: str | None = None,
    token: str | None = None,
    unisolated: bool = False,
    on_event: Callable[[str, dict[str, Any]], object] | None = None,
) -> Result:
    """Trains a LoRA adapter for `model`, and evaluates it on `held_out` before and after.

    `target` and both sets of tasks are as in `capd.evals.run`. The same `out` resumes. `on_event`
    gets "start", "calibration", "eval" and "step", each with its figures.
    """
    settings, name = settings or Settings(), os.path.expanduser(model)
    if out == "":
        raise errors.InvalidArgument("--out is empty. Name a folder.")
    folder = Folder(Path(out))
    await asyncio.to_thread(_import_libraries)
    from capd.training import weights
    from capd.training.course import Course
    from capd.training.sampling import LocalSampler
    from capd.training.vllm import VllmSampler

    async with contextlib.AsyncExitStack() as stack:
        daemon, _ = await reach(target, token, unisolated, stack)
        manifest = await daemon.manifest()
        rows = await task_rows(daemon, tasks, "tasks")
        kept = None if held_out is None else await task_rows(daemon, held_out, "held_out")
        schedule = Schedule.of(rows, kept, settings.seed)
        plan = {
            "model": os.path.abspath(name) if os.path.isdir(name) else name,
            "environment": manifest.name,
            **fixed(settings),
            "tasks": [vars(row) for row in schedule.rows],
            "held_out": [vars(row) for row in schedule.held_out],
        }
        await asyncio.to_thread(folder.check, plan)

        tokenizer, stop, context = await asyncio.to_thread(weights.load_tokenizer, name)
        greeting = Template(tokenizer, stop).opening([{"role": "user", "content": "Hi."}], ())
        server = None
        if vllm is not None:
            server = VllmSampler(vllm, name, settings.temperature)
            stack.push_async_callback(server.aclose)
            await server.check(greeting)
        policy = await asyncio.to_thread(weights.load_model, name, settings)
        sampler = server or LocalSampler(policy, settings.temperature, settings.parallel)
        if sampler is not server:
            stack.push_async_callback(sampler.aclose)
        contexts = (settings.context_tokens, context, server and server.context_tokens)
        agent = token_agent(
            tokenizer,
            _seeded(sampler, settings.seed),
            system=settings.system,
            max_tokens=settings.max_tokens,
            max_turns=settings.max_turns,
            context_tokens=min(size for size in contexts if isinstance(size, int)),
            tool_output_chars=settings.tool_output_chars,
            stop=stop,
        )
        player = Player(agent, name, Secrets(), Budget())
        station = await LocalStation.open(daemon, None, False, player, stack)
        groups = GroupPlayer(
            station=station,
            player=player,
            size=settings.group,
            parallel=settings.parallel,
            timeout=settings.timeout,
            max_steps=settings.max_steps,
        )

        start = await asyncio.to_thread(
            folder.open, plan, stack.enter_context(contextlib.ExitStack())
        )
        await daemon.hide(folder.path.resolve())
        course = Course(policy, tokenizer, sampler, groups, schedule, settings, folder, on_event)
        steps, before, after = await course.run(start)
        return Result(folder.path, folder.adapter, steps, before, after)


def _seeded(sampler: Sampler, run_seed: int) -> Sampler:
    """So that two runs' evals are independent draws."""

    async def sample(
        ids: Sequence[int], /, *, max_tokens: int, stop: Sequence[int], seed: int
    ) -> Sample:
        return await sampler(ids, max_tokens=max_tokens, stop=stop, seed=seed ^ run_seed)

    return sample


def _import_libraries() -> None:
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    try:
        importlib.import_module("capd.training.course")
    except ModuleNotFoundError:
        raise errors.missing_extra("train", "Training") from None
