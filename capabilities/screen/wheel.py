"""The mouse's wheel, as backends and tools both count it."""

from typing import Literal, TypeAlias

Direction: TypeAlias = Literal["up", "down", "left", "right"]

DIRECTIONS = {"up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0)}
NOTCH_PIXELS = 120
