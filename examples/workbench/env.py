"""The workbench: shell tasks and an SO-101 arm, in one environment.

capd eval examples/workbench/env.py --agent reference
"""

from arm_tasks import PickPlace, Reach
from shell_tasks import RemoveDuplicates, RepairShop, SearchLogs

import capd
from capd.capabilities import Robot, Shell

env = capd.Environment("workbench", [Shell(), Robot.sim("so101")])

for task in (SearchLogs, RemoveDuplicates, RepairShop):
    env.task(task, timeout=600, capabilities=["shell"])

for task in (Reach, PickPlace):
    env.task(task, timeout=600, capabilities=["robot"])
