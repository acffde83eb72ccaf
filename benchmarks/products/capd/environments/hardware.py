"""An SO-101. This file is copied to the folder in which the emulator makes the other two."""

import capd
from capd.capabilities import Robot, Shell

env = capd.Environment("bench", [Shell(), Robot.so101("port", calibration="arm.json", cameras=[])])
