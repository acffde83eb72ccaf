"""A sandbox without namespaces, from inside its supervisor: a folder, removed at the end."""

import os

from capd.daemon.sandbox.inside import linux
from capd.daemon.sandbox.inside.jobs import Jobs


class Plain:
    def __init__(self, folder: str) -> None:
        linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
        os.mkdir(folder, 0o700)
        self._folder = folder
        for name in ("workspace", "home", "tmp"):
            os.mkdir(f"{folder}/{name}")

    def finish(self) -> None:
        """Its files are in place, and programs are about to start."""

    def clear_up(self, jobs: Jobs) -> None:
        jobs.kill_all()
        list(jobs.reap())
        for argv in (["chmod", "-R", "u+rwx", self._folder], ["rm", "-rf", self._folder]):
            os.waitpid(os.posix_spawnp(argv[0], argv, {}), 0)
