"""The workbench: a shell, a browser, a desktop and an SO-101 arm, in one environment.

capd eval examples/workbench/env.py --agent reference
"""

from arm_tasks import Handover, PickPlace, Push, Reach, Stack
from browser_tasks import HELP_DESK, CloseDuplicate, ReassignTickets
from desktop_tasks import MoveContact, SaveOverdue
from shell_tasks import RemoveDuplicates, RepairShop, SearchLogs

import capd
from capd.capabilities import Browser, Desktop, Robot, Shell

env = capd.Environment("workbench", [Shell(), Browser(), Desktop(), Robot.sim("so101"), HELP_DESK])

for task in (SearchLogs, RemoveDuplicates, RepairShop):
    env.task(task, timeout=600, capabilities=["shell"])

for task in (ReassignTickets, CloseDuplicate):
    env.task(task, timeout=600, capabilities=["browser"])

for task in (MoveContact, SaveOverdue):
    env.task(task, timeout=600, capabilities=["desktop"])

for task in (Reach, PickPlace, Push, Stack, Handover):
    env.task(task, timeout=600, capabilities=["robot"])
