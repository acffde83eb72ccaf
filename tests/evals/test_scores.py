import math
import random
from statistics import fmean, pstdev

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import capd
from capd.evals import advantages
from capd.evals.scores import score


def test_an_error_takes_no_part_in_the_baseline():
    values = advantages([1, 0, None, 1], scale=False)
    assert values == [pytest.approx(1 / 3), pytest.approx(-2 / 3), None, pytest.approx(1 / 3)]


@pytest.mark.parametrize(
    "rewards", [[], [0.7], [0.1] * 3, [0.1 + 0.2, 0.3], [1e12 + 0.1] * 7, [0.1 + 0.2 - 0.3, 0]]
)
@pytest.mark.parametrize("scale", [True, False])
def test_a_group_with_no_spread_gives_no_signal(rewards, scale):
    assert advantages([*rewards, None], scale=scale) == [0.0] * len(rewards) + [None]


@pytest.mark.parametrize("reward", [math.nan, math.inf, "1"])
def test_a_reward_must_be_a_finite_number(reward):
    with pytest.raises(capd.InvalidArgument, match="finite number"):
        advantages([1, reward])


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=20))
def test_scaled_advantages_are_standard_scores_or_zeros(rewards):
    values = advantages(iter(rewards))
    assert fmean(values) == pytest.approx(0, abs=1e-5)
    assert not any(values) or pstdev(values) == pytest.approx(1)


def test_three_of_three_is_not_certainty():
    low, high = score([[1], [1], [1]]).interval
    assert 0.25 < low < 0.5
    assert high == 1


def test_repeating_a_scene_does_not_narrow_the_interval():
    once = score([[1], [0], [1], [1]])
    assert score([[1] * 8, [0] * 8, [1] * 8, [1] * 8]).interval == pytest.approx(once.interval)


def test_errors_are_counted_and_kept_out_of_the_mean():
    result = score([[1, None], [0, 1], [None, None]])
    assert (result.episodes, result.errors) == (6, 3)
    assert (result.mean, result.mean_with_errors) == pytest.approx((2 / 3, 1 / 3))
    assert score([[None]]).mean is None
    assert score([[1]]).mean_with_errors is None


@pytest.mark.parametrize("groups", [[[-200.0]], [[5.0], [5.0]]])
def test_unbounded_rewards_with_no_spread_give_no_interval(groups):
    assert score(groups).interval is None


@pytest.mark.parametrize("count", [3, 10, 50])
@pytest.mark.parametrize(
    ("truth", "draw"),
    [
        (0.9, lambda rng: [float(rng.random() < 0.9)]),
        (0.5, lambda rng: [float(rng.random() < p) for p in [rng.betavariate(0.3, 0.3)] * 8]),
        (0.5, lambda rng: [rng.random()]),
        (-200, lambda rng: [scene + rng.gauss(0, 1) for scene in [rng.gauss(-200, 30)] * 4]),
    ],
    ids=["binary", "correlated", "partial credit", "returns"],
)
def test_the_interval_covers_the_true_mean(truth, draw, count):
    rng = random.Random(0)
    intervals = [score(draw(rng) for _ in range(count)).interval for _ in range(2000)]
    assert fmean(low <= truth <= high for low, high in intervals) >= 0.92
