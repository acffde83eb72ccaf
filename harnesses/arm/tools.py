"""The arm's tools. Their docstrings and results are what the model reads."""

import asyncio
import dataclasses
import io
import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import PIL.Image
from msgspec import Meta
from numpy.typing import NDArray

from capd.capabilities.robot import Box
from capd.capabilities.robot.client import Observation, RobotClient, Step
from capd.capabilities.robot.so101 import HIGH, JOINTS, LOW, Arm, forward
from capd.capabilities.robot.so101.pair import SIDES, Side, sides
from capd.capabilities.robot.spaces import FRAME_PREFIX
from capd.core import errors
from capd.core.image import Image
from capd.harnesses.base import Tool, ToolResult

_MISSED_METRES = 0.005
_MISSED_RADIANS = 0.03


async def arm_tools(robot: RobotClient) -> list[Tool]:
    spec = await robot.spec()
    names = spec.action.names if isinstance(spec.action, Box) else ()
    if names == tuple(f"{side}_{joint}" for side in SIDES for joint in JOINTS):
        return _two_arms_tools(robot)
    if names != JOINTS or "joints" not in spec.observation:
        raise errors.InvalidArgument(
            f"The arm harness drives an SO-101, whose joints are {', '.join(JOINTS)}. "
            f"The robot {spec.name!r} is not one: drive it with step() and play()."
        )
    tools = _Tools(robot, asyncio.Lock())
    return [
        Tool.from_function(tool)
        for tool in (tools.look, tools.move_joints, tools.move_tip, tools.gripper)
    ]


def _two_arms_tools(robot: RobotClient) -> list[Tool]:
    turn, tools = asyncio.Lock(), []
    for name, side in zip(SIDES, sides(robot), strict=True):
        own = _Tools(side, turn)
        for function in (own.look, own.move_joints, own.move_tip, own.gripper):
            tool = Tool.from_function(function, name=f"{name}_{function.__name__}")
            note = f"For the {name} arm, with positions from its own base. "
            tools.append(dataclasses.replace(tool, description=note + tool.description))
    return tools


def _angle(joint: str, meaning: str) -> Meta:
    at = JOINTS.index(joint)
    return Meta(description=f"From {LOW[at]:.2f} to {HIGH[at]:.2f}. Positive {meaning}.")


_Pan = Annotated[float, _angle("shoulder_pan", "turns the arm towards -y")]
_Lift = Annotated[float, _angle("shoulder_lift", "leans the upper arm forward")]
_Elbow = Annotated[float, _angle("elbow_flex", "lowers the forearm")]
_Flex = Annotated[float, _angle("wrist_flex", "tilts the gripper down")]
_Roll = Annotated[float, _angle("wrist_roll", "turns a lowered gripper from +x towards +y")]
_Pitch = Annotated[
    float,
    Meta(
        ge=-3.15,
        le=3.15,
        description="How far the fingers point below the horizontal, in radians: 0 is level and "
        "1.57 straight down. Leave it out for whatever reaches the point.",
    ),
]
_Yaw = Annotated[
    float,
    Meta(
        ge=-6.3,
        le=6.3,
        description="For grasping from above. Points the gripper straight down, with the moving "
        "finger on this side of the tip, in radians: 0 is +x, 1.57 is +y and -1.57 is -y. "
        "Leave it out to keep the wrist's roll.",
    ),
]
_Opening = Annotated[float, Meta(ge=0, le=1, description="0 is closed and 1 wide open.")]


class _Tools:
    def __init__(self, robot: RobotClient | Side, turn: asyncio.Lock) -> None:
        self._robot = robot
        self._arm = Arm(robot)
        self._turn = turn  # a motion starts from where the last one ended

    async def look(self) -> ToolResult:
        """Shows each camera's picture, the joint angles and where the tip is. Nothing moves."""
        observation = await self._robot.observe()
        frames = {
            name.removeprefix(FRAME_PREFIX): frame
            for name, frame in observation.items()
            if name.startswith(FRAME_PREFIX)
        }
        images = await asyncio.to_thread(lambda: [_png(frame) for frame in frames.values()])
        cameras = f"Pictures, in order: {', '.join(frames)}." if frames else "There is no camera."
        return ToolResult(f"{_describe(observation)}\n{cameras}", images)

    async def move_joints(
        self,
        shoulder_pan: _Pan | None = None,
        shoulder_lift: _Lift | None = None,
        elbow_flex: _Elbow | None = None,
        wrist_flex: _Flex | None = None,
        wrist_roll: _Roll | None = None,
    ) -> str:
        """Turns joints smoothly to angles in radians. Those left out stay as they are.

        With all at 0, the upper arm stands upright, and the forearm and gripper point along +x.
        """
        given = (shoulder_pan, shoulder_lift, elbow_flex, wrist_flex, wrist_roll)
        angles = {j: angle for j, angle in zip(JOINTS, given, strict=False) if angle is not None}
        if not angles:
            raise errors.InvalidArgument(f"Give an angle for any of {', '.join(JOINTS[:-1])}.")
        async with self._turn:
            step = await self._arm.move_joints(angles)
        reached = dict(zip(JOINTS, step.observation["joints"], strict=True))
        sent = angles | step.info.get("clamped", {})
        short = [joint for joint in angles if abs(reached[joint] - sent[joint]) > _MISSED_RADIANS]
        return _report(step, f"Something is in the way of {', '.join(short)}." if short else "")

    async def move_tip(
        self, x: float, y: float, z: float, pitch: _Pitch | None = None, yaw: _Yaw | None = None
    ) -> str:
        """Moves the tip to a point in metres: x forward from the base, y left, z up from the table.

        It goes in a straight line where it can, and does not avoid obstacles. The tip is the inner
        face of the fixed finger, 6 mm short of its end, so z = 0.006 touches the table. Only the
        other finger moves: to grasp an object, put the tip just beside it, with the object between
        the fingers. A point out of reach moves nothing.
        """
        async with self._turn:
            step = await self._arm.move_tip((x, y, z), pitch=pitch, yaw=yaw)
        miss = math.dist(forward(step.observation["joints"]).tip, (x, y, z))
        blocked = f"Something is in the way: the tip stopped {miss:.3f} m from that point."
        return _report(step, blocked if miss > _MISSED_METRES else "")

    async def gripper(self, opening: _Opening) -> str:
        """Opens or closes the gripper. At 0 it squeezes what it holds, until it is opened.

        The fingertips are about 3 cm apart at 0.2, 5 cm at 0.35 and 12 cm at 1.
        """
        async with self._turn:
            step = await self._arm.set_gripper(opening)
        stopped = abs(_opening(step.observation) - opening) > 0.02
        return _report(step, "The finger stopped against something." if stopped else "")


def _report(step: Step, shortfall: str) -> str:
    lines = []
    if clamped := step.info.get("clamped"):
        lines.append(f"Clamped to the limit: {_angles(clamped)}.")
    if step.terminated or step.truncated:
        reason = step.info.get("reason", "it gave no reason")
        lines.append(f"The episode has ended: {reason}. The arm will move no more.")
    elif shortfall:
        lines.append(shortfall)
    return "\n".join([*lines, _describe(step.observation)])


def _describe(observation: Observation) -> str:
    pose = forward(observation["joints"])
    joints = dict(zip(JOINTS[:-1], observation["joints"], strict=False))
    return (
        f"Tip: {_point(pose.tip)} m, pitch {pose.pitch:z.2f}.\n"
        f"Gripper: opening {_opening(observation):z.2f}, towards {_point(pose.opening)}.\n"
        f"Joints: {_angles(joints)}."
    )


def _opening(observation: Observation) -> float:
    return float((observation["joints"][-1] - LOW[-1]) / (HIGH[-1] - LOW[-1]))


def _point(coordinates: Iterable[float]) -> str:
    return f"({', '.join(f'{value:z.3f}' for value in coordinates)})"


def _angles(angles: Mapping[str, float]) -> str:
    return ", ".join(f"{joint} {angle:z.3f}" for joint, angle in angles.items())


def _png(frame: NDArray[Any]) -> Image:
    encoded = io.BytesIO()
    PIL.Image.fromarray(frame).save(encoded, "PNG", compress_level=3)
    return Image(encoded.getvalue(), width=frame.shape[1], height=frame.shape[0])
