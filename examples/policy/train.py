"""Clones the demonstrations in a run folder: python train.py RUN WEIGHTS.npz"""

import argparse
import asyncio

import network
import numpy as np

from capd.evals.robot import replaying

STRIDE = 25  # steps between the frames that are learned from
BATCH = 64
LEARNING_RATE = 3e-3
MASK_RATE = 10  # times that: a mask's logits have far to go


async def read_examples(folder):
    """What the cameras and the joints showed, and the chunk that the reference played next."""
    examples = []
    async with replaying(folder) as replayer:
        for episode in replayer.run.episodes:
            async with replayer.open(episode) as replay:
                moments = [moment async for moment in replay.moments(every=STRIDE)]
            actions = [moment.action for moment in moments[:-1]]
            actions += actions[-1:] * network.HORIZON  # then it holds still
            examples += [
                (*network.inputs(moment.observation), actions[step : step + network.HORIZON])
                for step, moment in enumerate(moments)
                if "image.front" in moment.observation
            ]
    return [np.array(column, np.float32) for column in zip(*examples, strict=True)]


def fit(moments, joints, chunks, updates):
    """Adam on the absolute error, with a rate that decays to nothing."""
    rng = np.random.default_rng(0)
    weights = network.initial_weights(rng)
    means = {name: np.zeros_like(values) for name, values in weights.items()}
    squares = {name: np.zeros_like(values) for name, values in weights.items()}
    for update in range(1, updates + 1):
        batch = rng.integers(len(chunks), size=BATCH)
        predicted, backward = network.forward(weights, moments[batch], joints[batch])
        error = predicted - chunks[batch]
        rate = LEARNING_RATE * min(update / 500, 1) * (1 - update / updates)
        for name, gradient in backward(np.clip(error / 0.01, -1, 1)).items():
            means[name] += 0.1 * (gradient - means[name])
            squares[name] += 0.01 * (gradient**2 - squares[name])
            scale = rate * (MASK_RATE if name == "masks" else 1)
            weights[name] -= scale * means[name] / (np.sqrt(squares[name]) + 1e-8)
        if update % max(updates // 10, 1) == 0:
            print(f"update {update}: mean error {np.abs(error).mean():.4f} rad", flush=True)
    return weights


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("weights")
    parser.add_argument("--updates", type=int, default=8000)
    args = parser.parse_args()
    np.savez(args.weights, **fit(*asyncio.run(read_examples(args.run)), args.updates))
