"""The commands' outcomes. Their times are for `make faults` to judge, on a quiet machine."""

import subprocess
import sys

import pytest

from tests.reliability import gauges
from tests.reliability.catalogue import FAULTS
from tests.support import ROOT


def run(module, *arguments):
    command = [sys.executable, "-m", f"tests.reliability.{module}", *arguments]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.full
@pytest.mark.timeout(1800)
def test_every_fault_is_named_or_borne_and_leaves_nothing():
    assert f"{len(FAULTS)} of {len(FAULTS)} faults" in run("faults", "--untimed")


@pytest.mark.full
@pytest.mark.timeout(900)
def test_300_sessions_are_open_at_once_and_a_short_soak_is_flat():
    said = run("soak", "--episodes", "2000")
    assert "300 sessions are open" in said
    assert "2000 episodes scored 1" in said


@pytest.mark.parametrize(
    ("gauge", "reading", "flat"),
    [
        ("daemon: MiB", lambda episode: 30 + episode * 400 / (1 << 20), False),
        ("daemon: MiB", lambda episode: 90 if episode == 10_000 else 30, True),
        ("daemon: descriptors", lambda episode: 50 + episode // 500, False),
        ("daemon: descriptors", lambda episode: 50 + episode % 7, True),
    ],
)
def test_the_soak_tells_a_slow_leak_from_noise(gauge, reading, flat):
    samples = [{gauge: reading(episode)} for episode in range(2250, 10_001, 250)]
    ((_, early, late, allowed),) = gauges.judge(samples)
    assert (late - early <= allowed) == flat
