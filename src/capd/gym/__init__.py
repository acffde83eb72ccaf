"""capd's robots as Gymnasium environments. Importing this registers the scenes' ids."""

from capd.core import errors

try:
    import gymnasium
except ModuleNotFoundError as error:
    raise errors.missing_extra("robot", "capd.gym") from error

from capd.gym.remote import RobotEnv
from capd.gym.vector import RobotVectorEnv

__all__ = ["RobotEnv", "RobotVectorEnv"]

for _scene, _steps in {
    "reach": 200,
    "pick_place": 600,
    "push": 600,
    "stack": 600,
    "handover": 1000,
}.items():
    gymnasium.register(
        f"capd/{_scene.title().replace('_', '')}-v0",
        "capd.gym.scenes:SceneEnv",
        max_episode_steps=_steps,
        kwargs={"scene": _scene},
    )
