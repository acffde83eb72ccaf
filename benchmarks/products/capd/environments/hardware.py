"""An SO-101 whose port and calibration are in the working folder, where the emulator makes them."""

import capd
from capd.capabilities import Robot, Shell

env = capd.Environment("bench", [Shell(), Robot.so101("port", calibration="arm.json", cameras=[])])
