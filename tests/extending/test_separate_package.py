"""Builds the package of docs/extending.md from that page, and installs it apart from capd."""

import os
import re
import subprocess
import sys
from pathlib import Path

import capd
from tests.support import ROOT
from tests.venvs import UV

FILES = re.compile(r"^```\w+\n((?:#|//) (\S+\.\w+)\n.*?)^```$", re.MULTILINE | re.DOTALL)
RIGHTS = """
import pytest
with capd.sync.launch("env.py") as daemon, daemon.session() as s:
    s.start("remember", max_steps=1)
    agent = s.as_agent()
    with pytest.raises(capd.PermissionDenied):
        agent.notepad.read()
    agent.notepad.add("milk")
    with pytest.raises(capd.OutOfSteps):
        agent.notepad.add("more")
    assert [{"text": "milk"}] in [event.requests for event in s.trace()]
"""


def test_a_package_adds_a_capability_and_a_harness_through_entry_points_alone(tmp_path):
    package, user, site = (tmp_path / name for name in ("package", "user", "site"))
    for text, name in FILES.findall((ROOT / "docs" / "extending.md").read_text()):
        folder = user if name in ("env.py", "play.py") else package
        folder.mkdir(exist_ok=True)
        (folder / name).write_text(text + RIGHTS * (name == "play.py"))

    generator = [UV, "tool", "run", "-q", "-p", sys.executable, "--from", "grpcio-tools==1.73.1"]
    protoc = ["python", "-m", "grpc_tools.protoc", "-I.", f"-I{Path(capd.__file__).parents[1]}"]
    subprocess.run(
        [*generator, *protoc, "--python_out=.", "notepad.proto"], cwd=package, check=True
    )
    install = [UV, "pip", "install", "-q", "-p", sys.executable, "--no-deps", "--target", site]
    subprocess.run([*install, package], check=True)

    env = {**os.environ, "PYTHONPATH": str(site)}
    played = subprocess.run(
        [sys.executable, "play.py"], cwd=user, env=env, capture_output=True, text=True
    )
    assert (played.returncode, played.stdout) == (0, "1.0\n"), played.stderr
