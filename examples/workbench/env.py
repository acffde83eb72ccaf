"""The workbench: shell tasks and an SO-101 arm, in one environment.

capd eval examples/workbench/env.py --agent reference
"""

from arm_tasks import PickPlace, Reach
from desktop_tasks import MoveContact, SaveOverdue
from shell_tasks import RemoveDuplicates, RepairShop, SearchLogs

import capd
from capd.capabilities import Desktop, Robot, Shell

env = capd.Environment("workbench", [Shell(), Desktop(), Robot.sim("so101")])

for task in (SearchLogs, RemoveDuplicates, RepairShop):
    env.task(task, timeout=600, capabilities=["shell"])

for task in (MoveContact, SaveOverdue):
    env.task(task, timeout=600, capabilities=["desktop"])

for task in (Reach, PickPlace):
    env.task(task, timeout=600, capabilities=["robot"])
