"""Runs on_ray.py, with Ray installed, where nothing but loopback can be reached."""

import subprocess

import pytest

from benchmarks import loopback_only
from tests.support import ROOT
from tests.venvs import venv_with

RAY = "ray==2.61.*"


@pytest.mark.full
@pytest.mark.timeout(1500)
def test_on_ray():
    locked = ("--constraints", str(ROOT / "requirements.lock"))
    tools = ("psutil", "pytest", "pytest-asyncio", "pytest-timeout")
    python = venv_with("ray", RAY, *tools, "--editable", str(ROOT), *locked)
    venv_with("ray-alone", RAY, *locked)
    suite = (python, "-m", "pytest", "-q", "--tb=short", "tests/runtimes/on_ray.py")
    assert subprocess.run(loopback_only.command(*suite), cwd=ROOT).returncode == 0
