"""Keeping a loop on time while the machine is busy."""

import gc
import os

_REAL_TIME_PRIORITY = 10


def be_punctual() -> bool:
    """For a process that mostly sleeps. Gives whether it was allowed real-time priority."""
    gc.freeze()  # a full collection would take longer than a period
    try:
        policy = os.SCHED_FIFO | os.SCHED_RESET_ON_FORK
        os.sched_setscheduler(0, policy, os.sched_param(_REAL_TIME_PRIORITY))
    except OSError:
        return False
    return True
