"""A small visuomotor network in NumPy: learned keypoints from each camera, then a perceptron.

A keypoint is a soft mask over the image, reduced to its centre and its area. The mask is a learned
function of each pixel's hue, so pixels of one hue can be summed once, before training. That gives
the same result as masking every pixel at every step, for far less work.
"""

import itertools

import numpy as np

CAMERAS = ("front", "wrist")
HORIZON = 50  # actions in a chunk
JOINTS = 6
LEVELS = 12  # of red and of green, as shares of a pixel's brightness
KEYPOINTS = 4
WIDTH = 192


def inputs(observation):
    """All that the network is given: the frames, summed by hue, and the joint angles."""
    moments = [hue_moments(observation[f"image.{camera}"]) for camera in CAMERAS]
    return np.array(moments), observation["joints"].astype(np.float32)


def hue_moments(image):
    """For each hue: how many pixels have it, and the sums of their x and of their y."""
    red, green, blue = np.moveaxis(image, -1, 0).astype(np.float32, order="C")
    scale = LEVELS / (red + green + blue + 1)
    hue = ((red * scale).astype(np.intp) * LEVELS + (green * scale).astype(np.intp)).ravel()
    height, width = red.shape
    x, y = np.meshgrid(np.linspace(-2, 2, width), np.linspace(-2, 2, height))
    sums = [np.bincount(hue, weights, LEVELS**2) for weights in (None, x.ravel(), y.ravel())]
    return np.array(sums, np.float32)


def initial_weights(rng):
    sizes = [len(CAMERAS) * KEYPOINTS * 3 + JOINTS, WIDTH, WIDTH, WIDTH, HORIZON * JOINTS]
    weights = {"masks": rng.normal(-4, 2, (len(CAMERAS), LEVELS**2, KEYPOINTS))}
    for layer, (rows, columns) in enumerate(itertools.pairwise(sizes)):
        weights[f"w{layer}"] = rng.normal(0, rows**-0.5, (rows, columns))
        weights[f"b{layer}"] = np.zeros(columns)
    return {name: values.astype(np.float32) for name, values in weights.items()}


def forward(weights, moments, joints):
    """A batch's chunks, and a function from their gradient to that of each weight.

    `moments` is (batch, camera, 3, hue), and `joints` is (batch, 6).
    """
    masks = _sigmoid(weights["masks"])
    sums = moments @ masks
    area = sums[:, :, :1] + 1
    centre = sums[:, :, 1:] / area
    keypoints = np.concatenate([np.log(area) - 5, centre], axis=2)
    values = np.concatenate([keypoints.reshape(len(joints), -1), joints], axis=1)
    seen, slopes = [], []
    for layer in range(4):
        seen.append(values)
        values = values @ weights[f"w{layer}"] + weights[f"b{layer}"]
        gate = _sigmoid(values) if layer < 3 else 1  # SiLU, but for the output
        values = values * gate
        slopes.append(gate + values * (1 - gate))

    def backward(chunks_gradient):
        gradients, flow = {}, chunks_gradient.reshape(values.shape)
        for layer in reversed(range(4)):
            flow = flow * slopes[layer]
            gradients[f"w{layer}"], gradients[f"b{layer}"] = seen[layer].T @ flow, flow.sum(0)
            flow = flow @ weights[f"w{layer}"].T
        flow = flow[:, :-JOINTS].reshape(keypoints.shape) / area
        flow[:, :, :1] -= (flow[:, :, 1:] * centre).sum(axis=2, keepdims=True)
        gradients["masks"] = (moments.swapaxes(2, 3) @ flow).sum(0) * masks * (1 - masks)
        return gradients

    return joints[:, None] + values.reshape(-1, HORIZON, JOINTS), backward


def _sigmoid(values):
    return 0.5 + 0.5 * np.tanh(0.5 * values)
