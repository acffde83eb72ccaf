"""Tools with which a model drives an SO-101: look, move_joints, move_tip and gripper."""

import asyncio
import importlib
from collections.abc import Sequence

from capd.core import errors
from capd.harnesses.base import Harness, Tool

__all__ = ["ArmHarness"]


class ArmHarness(Harness):
    kinds = ("robot",)

    async def tools(self) -> Sequence[Tool]:
        try:
            # NumPy and Pillow take too long to load on the daemon's loop.
            await asyncio.to_thread(importlib.import_module, "capd.harnesses.arm.tools")
        except ModuleNotFoundError as error:
            raise errors.missing_extra("robot", "The arm harness") from error
        from capd.harnesses.arm.tools import arm_tools

        return await arm_tools(self.session[self.capability])
