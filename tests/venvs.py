"""Environments for libraries whose pins clash with ours, and for programs that Debian lacks.

They are kept between runs.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT

UV = str(Path(sys.executable).with_name("uv"))


def venv_with(name, *requirements, python=sys.executable):
    """The interpreter of an environment that holds these requirements (or `uv pip` options)."""
    folder = ROOT / f".venv-{name}"
    folder.mkdir(exist_ok=True)
    wanted = "\n".join(map(str, (python, *requirements)))
    with (folder / "installed").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if stamp.read() != wanted:
            subprocess.run([UV, "venv", "-q", "--allow-existing", "-p", python, folder], check=True)
            subprocess.run([UV, "pip", "install", "-q", "-p", folder, *requirements], check=True)
            stamp.truncate(0)
            stamp.write(wanted)
    return folder / "bin" / "python"


def conda_program(program, name, package):
    """The one on PATH, or else conda-forge's."""
    folder = ROOT / f".venv-{name}"
    if not (found := shutil.which(program, path=f"{os.environ['PATH']}:{folder}/bin")):
        conda = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
        assert conda, f"This test needs {program} on PATH, or micromamba to install it."
        install = [conda, "create", "-qy", "-p", folder, "-c", "conda-forge", package]
        subprocess.run(install, check=True)
    return Path(found or folder / "bin" / program)
