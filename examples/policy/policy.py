"""capd policy serve policy.py:Policy --policy-arg weights=WEIGHTS.npz"""

import network
import numpy as np


class Policy:
    """It reads the robot's own names and units, so it needs no mapping."""

    def __init__(self, weights):
        self.weights = dict(np.load(weights))

    def infer_batch(self, observations):
        moments, joints = map(np.array, zip(*map(network.inputs, observations), strict=True))
        return network.forward(self.weights, moments, joints)[0]
