"""The reward curve."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from capd.evals import Score


def reward_plot(
    title: str, metrics: Sequence[Mapping[str, Any]], evals: Mapping[int, Score]
) -> bytes:
    """A PNG of each step's reward, and of the held-out evals by the step that they followed."""
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    # A step's episodes were played by the weights of the step before.
    steps, rewards = [line["step"] - 1 for line in metrics], [line["reward"] for line in metrics]
    axes.plot(steps, rewards, marker=".", linewidth=1, label="training tasks")
    label = "held out, 95% interval"
    for step, score in evals.items():
        if score.mean is not None:
            low, high = score.interval or (score.mean, score.mean)
            spans = [[score.mean - low], [high - score.mean]]
            axes.errorbar([step], [score.mean], spans, fmt="s", color="C1", capsize=4, label=label)
            label = "_"
    axes.set(xlabel="updates", ylabel="mean reward")
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(png := io.BytesIO(), format="png", dpi=100)
    return png.getvalue()
