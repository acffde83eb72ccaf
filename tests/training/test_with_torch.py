"""Runs with_torch.py in an environment that has the `train` extra."""

import os
import subprocess
import tomllib

import pytest

from tests.support import ROOT
from tests.venvs import venv_with

pytestmark = [pytest.mark.full, pytest.mark.timeout(2400)]


def test_training(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed = [*project["dependencies"], *project["optional-dependencies"]["train"]]
    # uv does not look where pip is told to, which may hold a far smaller, CPU-only torch.
    links = [f"--find-links={place}" for place in os.environ.get("PIP_FIND_LINKS", "").split()]
    testing = ("psutil", "pytest", "pytest-asyncio", "pytest-timeout")
    python = venv_with("train", *links, "torch==2.13.0", *needed, *testing, "-e", ROOT)
    file = ROOT / "tests" / "training" / "with_torch.py"
    command = [python, "-m", "pytest", "-q", "--timeout=1200", f"--basetemp={tmp_path}/in", file]
    quiet = {"HF_HUB_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(command, cwd=ROOT, env=os.environ | quiet, capture_output=True)
    assert result.returncode == 0, (result.stdout + result.stderr).decode()
