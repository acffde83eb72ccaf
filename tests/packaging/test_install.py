import json
import subprocess
import sys

import pytest

from tests.support import ROOT, run_cli
from tests.venvs import UV


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_package_plays_a_new_environment(source, checkout, tmp_path):
    if source == "wheel":  # uv builds the sdist, and then the wheel from the sdist
        run(UV, "build", "--python", sys.executable, "--out-dir", tmp_path, cwd=checkout)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        requirement = f"capd @ git+file://{checkout}"
    run(UV, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    lock = ROOT / "requirements.lock"
    run(UV, "pip", "install", "--python", "venv", "-c", lock, requirement, cwd=tmp_path)
    capd = tmp_path / "venv/bin/capd"

    run(capd, "init", "first", cwd=tmp_path)
    for agent, reward in (("reference", 1.0), ("null", 0.0)):
        run(capd, "eval", "first/env.py", "--agent", agent, "--out", agent, cwd=tmp_path)
        lines = (tmp_path / agent / "episodes.jsonl").read_text().splitlines()
        assert [json.loads(line)["reward"] for line in lines] == [reward] * 3

    assert "capd[robot]" in run(capd, "doctor", cwd=tmp_path)


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "env.py").write_text("mine")
    result = run_cli("init", tmp_path)
    assert result.returncode == 2
    assert "exists" in result.stderr
    assert (tmp_path / "env.py").read_text() == "mine"


def test_a_client_imports_nothing_heavy():
    program = (
        "import sys, capd\n"
        "from capd.capabilities import Robot, Shell\n"
        "capd.connect, capd.Environment, capd.harnesses.attach\n"
        "print(*sys.modules)"
    )
    loaded = set(run(sys.executable, "-c", program, cwd="/").split())
    assert "grpc" in loaded
    assert not loaded & {"numpy", "mujoco", "openai", "rich", "PIL", "capd.daemon"}
