"""A run's episodes as a LeRobotDataset."""

import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from capd.core import errors
from capd.core.answer import Prompt
from capd.evals.results import Episode
from capd.evals.robot import mp4
from capd.evals.robot.replay import Replayer
from capd.harnesses.agents.robots import instruction


async def export_lerobot(
    replayer: Replayer,
    episodes: Iterable[Episode],
    out: str | os.PathLike[str],
    *,
    cameras: Iterable[str] | None = None,
    on_episode: Callable[[Episode], object] | None = None,
) -> int:
    """Writes the episodes in which the robot moved, and says how many those are.

    `out` must not exist, or be empty. It appears whole or not at all.
    """
    errors.require_extra("recording", "A LeRobot dataset", "av", "pyarrow")
    from capd.evals.robot.lerobot_format import Writer

    folder = Path(out).expanduser().absolute()
    wanted = None if cameras is None else list(cameras)
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise errors.InvalidArgument(f"{out} exists. Name a new or an empty folder.")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=folder.parent) as draft:
            root = Path(draft, "dataset")
            writer = None
            for episode in episodes:
                async with replayer.open(episode) as replay:
                    chosen = replay.cameras(wanted)
                    writer = writer or Writer(root, replay.spec, chosen)
                    if replay.spec != writer.spec:
                        raise errors.InvalidArgument(
                            f"A dataset is of one robot, and in {episode.id} its spec differs from "
                            "the first episode's. Choose episodes of one kind with --episode."
                        )
                    with writer.episode(_instruction(replayer, episode)) as add:
                        async for moment in replay.moments(cameras=chosen):
                            if moment.action is not None:
                                await mp4.unhurried(add, moment)
                if on_episode:
                    on_episode(episode)
            if not (writer and writer.episodes):
                raise errors.InvalidArgument("The robot moved in none of these episodes.")
            await mp4.unhurried(writer.finish)
            root.replace(folder)
    except errors.Error:
        raise
    except OSError as error:
        raise errors.FileError(f"{out} cannot be written: {error.strerror}.") from None
    return writer.episodes


def _instruction(replayer: Replayer, episode: Episode) -> str:
    first = next(replayer.run.trace(episode), {})
    prompt: Prompt = first.get("prompt") or episode.task
    return instruction(prompt)
