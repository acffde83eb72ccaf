"""Virtual environments for libraries whose pins clash with ours. They are kept between runs."""

import fcntl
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
