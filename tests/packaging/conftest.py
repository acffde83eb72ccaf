import functools
import shutil
import subprocess

import pytest

from tests.packaging import podman
from tests.support import ROOT, run_cli


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A git repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("checkout")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).strip("\0").split("\0")
    for name in names:
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        subprocess.run([*git, *command], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    """Makes the tests' Podman the engine that capd finds."""
    podman.import_debian(tmp_path_factory.mktemp("debian"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in podman.VARIABLES.items():
            patch.setenv(name, value)
        yield
    podman.podman("rm", "--all", "--force", "--time=0")


@pytest.fixture(scope="module")
def image(engine):
    """`image(target)` builds one of capd's images, and gives its name."""

    @functools.cache
    def build(target):
        result = run_cli("build", "--base", target, timeout=1500)
        assert result.returncode == 0, result.stderr[-4000:]
        return f"capd:{target}"

    return build


@pytest.fixture
def docker():
    if not (found := shutil.which("docker")):
        pytest.skip("It needs Docker's client, though not its engine.")
    return found
