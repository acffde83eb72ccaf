"""Tasks that bring a root file system of their own."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

import capd
from tests.support import write_env

ENVIRONMENT = """
import capd
from capd.capabilities import Shell

env = capd.Environment("systems", [Shell()])

@env.task(rootfs="{root}")
class Plain(capd.Task):
    root: str

    async def setup(self, s):
        return "Go."

    async def grade(self, s, answer):
        async with s.clean_room() as room:
            return float((await room.shell.run("cat /etc/flavour mine")).stdout == answer)

@env.task(rootfs="{root}")
class Prepared(Plain):
    async def prepare(self, s):
        await s.shell.run("echo prepared >> /etc/flavour; rm /etc/spare")
"""


def make_system(folder, flavour):
    """A few of the host's programs, with their libraries."""
    programs = [shutil.which(name) for name in ("bash", "cat", "ls", "rm")]
    needs = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=True).stdout
    for path in {"/bin/bash", *programs, *re.findall(r"(/\S+) \(0x", needs)}:
        (copy := folder / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    for path, text in {"etc/flavour": flavour, "etc/spare": "", "workspace/start": flavour}.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(f"{text}\n")
    (folder / "etc" / "flavour").chmod(0o444)
    return folder


async def test_tasks_on_different_systems_run_side_by_side(tmp_path, cache):
    make_system(tmp_path / "red", "red")
    (make_system(tmp_path / "blue", "blue") / "home").symlink_to(tmp_path / "outside")
    (tmp_path / "outside").mkdir()
    subprocess.run(["tar", "-czf", "blue.tar.gz", "-C", "blue", "."], cwd=tmp_path, check=True)
    async with (
        capd.launch(write_env(tmp_path, ENVIRONMENT)) as daemon,
        daemon.session() as red,
        daemon.session() as blue,
        daemon.session() as prepared,
    ):
        await red.start("plain", {"root": "red"})
        await blue.start("plain", {"root": "blue.tar.gz"})
        await prepared.start("prepared", {"root": "red"})
        look = "cat /etc/flavour start; ls /etc/spare /usr/bin/git; echo x > /dev/null"
        seen = [(await s.shell.run(look)).stdout for s in (red, blue, prepared)]
        assert seen == [
            "red\nred\n/etc/spare\n",
            "blue\nblue\n/etc/spare\n",
            "red\nprepared\nred\n",
        ]
        await red.shell.run("echo mine > mine; echo changed > /etc/flavour")
        async with red.fork() as child:
            assert (await child.shell.run("cat /etc/flavour")).stdout == "changed\n"
        assert (await red.grade("red\nmine\n")).reward == 1
    assert (tmp_path / "red" / "etc" / "flavour").read_text() == "red\n"
    assert list((tmp_path / "outside").iterdir()) == []


async def test_a_wrong_rootfs_is_named(tmp_path, cache):
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.tar").write_text("not a tar\n" * 200)
    async with capd.launch(write_env(tmp_path, ENVIRONMENT)) as daemon:
        for root, complaint in {
            "missing": "missing does not exist",
            "empty": "no /bin or /usr",
            "notes.tar": "tar said",
        }.items():
            async with daemon.session() as s:
                with pytest.raises(capd.Error, match=complaint):
                    await s.start("plain", {"root": root})
    assert list(Path(cache).iterdir()) == []
    with pytest.raises(capd.BadEnvironment, match="rootfs"):
        await capd.launch(write_env(tmp_path, ENVIRONMENT.replace("{root}", "{roots}")))
