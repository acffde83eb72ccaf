"""Several sessions' robots, stepped at once."""

import contextlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, utils
from gymnasium.wrappers import TimeLimit

from capd.core import errors
from capd.core.opening import Opening
from capd.gym.remote import RobotEnv


class RobotVectorEnv(VectorEnv[Any, Any, Any]):
    """Opens `num_envs` sessions on a `capd.sync` daemon, and closes them with itself.

    Their seeds are 0, 1 and so on. An episode that has ended is reset by the next step.
    `max_episode_steps` truncates episodes, as the simulated scenes have no time limit.
    """

    def __init__(
        self,
        daemon: Any,
        num_envs: int,
        *,
        robot: str = "robot",
        cameras: Iterable[str] | None = None,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
    ) -> None:
        if not isinstance(num_envs, int) or num_envs < 1:
            raise errors.InvalidArgument(f"num_envs is a whole number from 1 up, not {num_envs!r}.")
        self.num_envs, self.render_mode = num_envs, render_mode
        chosen = None if cameras is None else list(cameras)
        with contextlib.ExitStack() as opened:
            sessions = [opened.enter_context(_session(daemon, seed)) for seed in range(num_envs)]
            self._threads = opened.enter_context(ThreadPoolExecutor(num_envs, "capd-gym"))
            self._envs = self._each(
                lambda at: RobotEnv(sessions[at][robot], cameras=chosen, render_mode=render_mode)
            )
            self._opened = opened.pop_all()
        first = self._envs[0]
        self.metadata = first.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_action_space = first.action_space
        self.single_observation_space = first.observation_space
        self.action_space = utils.batch_space(first.action_space, num_envs)
        self.observation_space = utils.batch_space(first.observation_space, num_envs)
        if max_episode_steps is not None:
            self._envs = [TimeLimit(env, max_episode_steps) for env in self._envs]
        self._observations: list[Any] = [None] * num_envs
        self._ended = np.zeros(num_envs, bool)
        self._options: dict[str, Any] = {}

    def reset(
        self, *, seed: int | list[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """`options` hold for the automatic resets too. Its "reset_mask" resets only some."""
        count = self.num_envs
        seeds = (
            [seed + at for at in range(count)] if isinstance(seed, int) else seed or [None] * count
        )
        self._options = dict(options or {})
        mask = np.asarray(self._options.pop("reset_mask", [True] * count), bool)
        if len(seeds) != count or mask.shape != (count,):
            raise errors.InvalidArgument(f"A list of seeds, or a reset_mask, has {count} entries.")
        infos = self._each(lambda at: self._reset(at, seeds[at]) if mask[at] else {})
        self._ended &= ~mask
        return self._batch(), self._merged(infos)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        split = list(utils.iterate(self.action_space, actions))
        if len(split) != self.num_envs:
            raise errors.InvalidArgument(
                f"There are {self.num_envs} environments and {len(split)} actions. Nothing moved."
            )

        def step(at: int) -> list[Any]:
            if self._ended[at]:
                return [0.0, False, False, self._reset(at, None)]
            self._observations[at], *rest = self._envs[at].step(split[at])
            return list(rest)

        rewards, terminated, truncated, infos = zip(*self._each(step), strict=True)
        self._ended = np.logical_or(terminated, truncated)
        flags = np.array(terminated), np.array(truncated)
        return self._batch(), np.array(rewards), *flags, self._merged(infos)

    def render(self) -> tuple[Any, ...] | None:
        return tuple(self._each(lambda at: self._envs[at].render())) if self.render_mode else None

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "_opened"):
            self._opened.close()

    def _each(self, work: Callable[[int], Any]) -> list[Any]:
        return list(self._threads.map(work, range(self.num_envs)))

    def _reset(self, at: int, seed: int | None) -> Any:
        self._observations[at], info = self._envs[at].reset(seed=seed, options=self._options)
        return info

    def _batch(self) -> Any:
        space = self.single_observation_space
        empty: Any = utils.create_empty_array(space, self.num_envs)
        return utils.concatenate(space, self._observations, empty)

    def _merged(self, infos: Iterable[dict[str, Any]]) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for at, info in enumerate(infos):
            merged = self._add_info(merged, info, at)
        return merged


def _session(daemon: Any, seed: int) -> Any:
    session = daemon.session(seed) if hasattr(daemon, "session") else None
    if isinstance(session, Opening):
        session.close()
    elif session:
        return session
    raise errors.InvalidArgument(
        "RobotVectorEnv takes a daemon from capd.sync, as Gymnasium's calls block: "
        "RobotVectorEnv(capd.sync.connect(url), 8)."
    )
