"""Meta-World, in an interpreter of its own that has no capd.

As a script it is the scripted experts: each line in is an order, and each line out its answer.
"""

import json
import sys

import gymnasium
import metaworld.policies
import numpy as np


class Seeded(gymnasium.Wrapper):
    """Meta-World ignores the seed of `reset`."""

    def reset(self, *, seed=None, options=None):
        self.unwrapped.seed(seed)
        return self.env.reset()


def make(task):
    return Seeded(gymnasium.make("Meta-World/MT1", env_name=task, seed=0, disable_env_checker=True))


def act(task, observation):
    action = metaworld.policies.ENV_POLICY_MAP[task]().get_action(np.array(observation))
    return np.asarray(action, float).tolist()


def directly(task, seeds):
    """For each seed: whether it succeeded, after how many steps, and the last observation."""
    env, results = make(task), []
    for seed in seeds:
        (observation, info), steps, truncated = env.reset(seed=seed), 0, False
        while not (info.get("success") or truncated):
            observation, _, _, truncated, info = env.step(np.array(act(task, observation)))
            steps += 1
        results.append([bool(info["success"]), steps, observation.tolist()])
    return results


if __name__ == "__main__":
    for line in sys.stdin:
        order, *arguments = json.loads(line)
        print(json.dumps({"act": act, "directly": directly}[order](*arguments)), flush=True)
