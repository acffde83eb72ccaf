"""Interpreters that hold openpi's client and LeRobot, neither of which can share ours."""

import shutil
import subprocess

from tests.venvs import venv_with


def openpi_python():
    """The oldest Python that the policy server runs on. The client omits a requirement."""
    return venv_with("openpi", "openpi-client==0.1.2", "typing-extensions", python=_python("3.10"))


def lerobot_python():
    """It has none of capd's dependencies but those of the policy server."""
    return venv_with(
        "lerobot",
        "lerobot[dataset,feetech]==0.7.1",
        "msgpack",
        "websockets",
        python=_python("3.12"),
    )


def _python(version):
    """uv finds or fetches an interpreter by itself, but does not look among pyenv's."""
    if shutil.which("pyenv"):
        found = subprocess.run(["pyenv", "prefix", version], capture_output=True, text=True)
        if found.returncode == 0:
            return f"{found.stdout.strip()}/bin/python"
    return version
