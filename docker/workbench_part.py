"""What a target smaller than `full` can serve of the workbench. The image keeps it there."""

import os

from shell_tasks import RemoveDuplicates, RepairShop, SearchLogs

import capd
from capd.capabilities import Shell

target = os.environ["CAPD_IMAGE_TARGET"]
lent, further = [], []

if target == "browser":
    from browser_tasks import HELP_DESK, CloseDuplicate, ReassignTickets

    lent, further = [capd.capabilities.Browser(), HELP_DESK], [ReassignTickets, CloseDuplicate]
elif target == "desktop":
    from desktop_tasks import MoveContact, SaveOverdue

    lent, further = [capd.capabilities.Desktop()], [MoveContact, SaveOverdue]
elif target == "robot":
    from arm_tasks import Handover, PickPlace, Push, Reach, Stack

    lent = [capd.capabilities.Robot.sim("so101")]
    further = [Reach, PickPlace, Push, Stack, Handover]

env = capd.Environment(f"workbench-{target}", [Shell(), *lent])

for task in (SearchLogs, RemoveDuplicates, RepairShop):
    env.task(task, timeout=600, capabilities=["shell"])

for task in further:
    env.task(task, timeout=600, capabilities=[target])
