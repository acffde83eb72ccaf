"""Environments that the tests serve. They need only Gymnasium and NumPy."""

import os
import signal
import subprocess

import gymnasium
import numpy as np
from gymnasium import spaces


def everything():
    box = spaces.Box(np.array([-1, -np.inf]), np.array([2.5, np.inf]), dtype=np.float64)
    return spaces.Dict(
        [
            ("pixels", spaces.Box(0, 255, (2, 3), np.uint8)),
            ("box", box),
            ("choice", spaces.Discrete(4, start=-2)),
            ("choices", spaces.MultiDiscrete([[2, 3], [4, 5]], np.int32, start=[[1, 0], [-4, 7]])),
            ("bits", spaces.MultiBinary(3)),
            ("grid", spaces.MultiBinary([2, 2])),
            ("text", spaces.Text(5, min_length=0, charset="abж")),
            ("pair", spaces.Tuple([spaces.Discrete(2), spaces.Dict(inner=spaces.Box(0, 1, ()))])),
            ("either", spaces.OneOf([spaces.Discrete(3), box])),
            ("some", spaces.Sequence(spaces.Discrete(5))),
            ("stack", spaces.Sequence(spaces.Dict(at=spaces.Box(0, 1, (2,))), stack=True)),
            ("graph", spaces.Graph(spaces.Box(0, 1, (2,)), spaces.Discrete(3))),
            ("points", spaces.Graph(spaces.Discrete(3), None)),
        ]
    )


class Mirror(gymnasium.Env):
    """It observes its action."""

    def __init__(self):
        self.action_space, self.observation_space = everything(), everything()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample(), {"options": options}

    def step(self, action):
        assert action in self.action_space
        info = {"f": np.float32(0.1), "a": np.eye(2, dtype="i2"), 3: [np.True_, b"\xff"]}
        return action, np.float32(1), np.False_, False, info | {"odd": range(2)}


class Five(gymnasium.Env):
    """It succeeds on step 5, and only then. It can also misbehave."""

    made = 0
    action_space = spaces.Box(-1, 1, (1,))
    observation_space = spaces.Discrete(100)

    def __init__(self, length=5):
        Five.made += 1
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.options = 0, options or {}
        child = subprocess.Popen(["sleep", "600"]).pid if "child" in self.options else None
        return 0, {"made": Five.made, "loader": os.getppid(), "child": child}

    def step(self, action):
        if "crash" in self.options or self.options.get("crash on") == self.steps:
            os.kill(os.getpid(), signal.SIGKILL)
        if "raise" in self.options:
            raise KeyError("gear")
        self.steps += 1
        won = self.steps == 5
        return self.steps, float(won), self.steps == self.length, False, {"is_success": won}

    def set_init_state(self, state):
        self.steps = int(state)
        return self.steps
