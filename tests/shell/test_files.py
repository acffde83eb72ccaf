import os
import random
import stat

import pytest

import capd
from capd.capabilities.shell.files_client import Files
from capd.protos import shell_pb2 as pb

MIB = 1 << 20


def describe(root):
    """Every path beneath `root`, with its mode and its content or target."""
    found = {}
    for path in root.rglob("*"):
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        found[str(path.relative_to(root))] = (stat.filemode(path.lstat().st_mode), content)
    return found


@pytest.mark.parametrize("size", [0, 1, MIB, MIB + 1, 6 * MIB])
async def test_a_file_of_any_size_comes_back_the_same(s, tmp_path, size):
    data = random.Random(size).randbytes(size)
    await s.files.write("a/b/data", data)
    assert await s.files.read("/workspace/a/b/data") == data
    await s.files.download("a/b/data", tmp_path / "new/copy")
    await s.files.upload(tmp_path / "new/copy", "back")
    assert await s.files.read("back") == data
    assert os.listdir(tmp_path / "new") == ["copy"]


@pytest.mark.parametrize("padding", [0, 2 * MIB])
async def test_writing_keeps_the_mode_and_leaves_nothing_beside_it(s, padding):
    await s.files.write("go.sh", "echo one", mode=0o755)
    await s.files.write("go.sh", "#!/bin/sh\necho two\n" + "#" * padding)
    assert (await s.shell.run("./go.sh")).stdout == "two\n"
    assert [(e.name, e.mode) for e in await s.files.list()] == [("go.sh", 0o755)]


async def test_stat_exists_and_list_describe_paths(s):
    await s.shell.run(r"mkdir d; printf 'é\377' >d/f; ln -s f d/link; ln -s no d/$'\377'")
    assert await s.files.read_text("d/link") == "é\ufffd"
    entries = await s.files.list("d")
    assert [(e.name, e.kind) for e in entries] == [
        ("f", "file"),
        ("link", "link"),
        ("\udcff", "link"),
    ]
    assert (await s.files.stat("d/link")).size == 3
    assert (await s.files.stat("d/\udcff", follow=False)).link_target == "no"
    assert [await s.files.exists(p) for p in ("d", "d/\udcff", "d/f/x")] == [True, False, False]


async def test_a_folder_keeps_its_modes_links_and_odd_names(s, tmp_path):
    source = tmp_path / "source"
    (source / "locked/empty").mkdir(parents=True)
    (source / "locked/big").write_bytes(random.Random(0).randbytes(2 * MIB + 5))
    for name, mode in {"run it": 0o755, "-\n\udcff": 0o600, "read-only": 0o444}.items():
        (source / name).touch()
        (source / name).chmod(mode)
    (source / "link").symlink_to("locked")
    (source / "locked").chmod(0o555)
    for _ in range(2):
        await s.files.upload(source, "tree")
        await s.files.download("tree", tmp_path / "copy")
        assert describe(tmp_path / "copy") == describe(source)


async def test_unusable_paths_are_file_errors(s):
    await s.shell.run("mkdir folder; mkfifo fifo; truncate -s 1T huge; ln -s loop loop")
    for path in ("folder", "fifo", "huge", "loop", "/dev/zero", "huge/x", "x" * 5000):
        with pytest.raises(capd.FileError):
            await s.files.read(path)
    for path in ("folder", "fifo", "huge/x"):
        with pytest.raises(capd.FileError):
            await s.files.write(path, "x")
    with pytest.raises(FileNotFoundError, match="missing"):
        await s.files.read("missing")


async def test_a_full_disk_leaves_the_old_file(s):
    await s.files.write("file", "old")
    with pytest.raises(capd.FileError, match="space"):
        await s.files.write("file", bytes(70 * MIB))
    assert (await s.shell.run("ls -A; cat file")).stdout == "file\nold"


async def test_a_cut_upload_leaves_the_old_file(s):
    async def unfinished():
        yield pb.TreePiece(destination=pb.Path(text="file"), entry=pb.FileEntry(), data=b"new")

    await s.files.write("file", "old")
    with pytest.raises(capd.Unavailable, match="last piece"):
        await s.files._link.upload("Upload", unfinished(), pb.ShellDone)
    assert (await s.shell.run("ls -A; cat file")).stdout == "file\nold"


async def test_a_local_mistake_is_never_a_file_error(s, tmp_path):
    await s.files.write("file", "x")
    os.mkfifo(tmp_path / "fifo")
    for attempt in (
        s.files.upload(tmp_path / "missing", "x"),
        s.files.upload(tmp_path / "fifo", "x"),
        s.files.download("file", tmp_path),
        s.files.download("file", tmp_path / "fifo"),
        s.files.write("file", 5),
        s.files.write("file", "x", mode="755"),
        s.files.read(""),
    ):
        with pytest.raises(capd.InvalidArgument):
            await attempt


async def test_a_download_never_writes_through_a_link(s, tmp_path, caplog):
    outside, target = tmp_path / "outside", tmp_path / "target"
    outside.mkdir()
    (outside / "file").write_text("safe")
    before = describe(outside)
    await s.shell.run(f"mkdir out; ln -s {outside} out/a; ln -s {outside}/file out/b")
    await s.files.download("out", target)
    (target / "mine").write_text("kept")
    await s.shell.run("cd out; rm a b; mkdir a; echo x | tee a/file b; chmod 4755 b; mkfifo c")
    await s.files.download("out", target)
    assert describe(outside) == before
    assert sorted(describe(target)) == ["a", "a/file", "b", "mine"]
    assert describe(target)["b"] == ("-rwxr-xr-x", b"x\n")
    assert "'c' was not downloaded" in caplog.text


class Scripted:
    """A link to a daemon that sends what it is told to."""

    def __init__(self, *pieces):
        self.pieces = pieces

    async def download(self, method, request, response):
        for one in self.pieces:
            yield one


def piece(name, kind="FILE", target=""):
    entry = pb.FileEntry(name={"text": name}, kind=kind, mode=0o755, link_target={"text": target})
    return pb.TreePiece(entry=entry)


@pytest.mark.parametrize("name", ["../../../x", "{outside}/x", "link/x", "link", "", "a/../../x"])
async def test_a_download_refuses_names_that_lead_outside(tmp_path, name):
    link = piece("link", "LINK", str(tmp_path))
    hostile = piece(name.format(outside=tmp_path))
    files = Files(Scripted(piece("", "FOLDER"), link, hostile, pb.TreePiece(last=True)))
    with pytest.raises(capd.Error):
        await files.download("out", tmp_path / "target")
    assert describe(tmp_path) == {}


async def test_a_cut_download_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    before = describe(tmp_path)
    with pytest.raises(capd.Unavailable):
        await Files(Scripted(piece(""), pb.TreePiece(data=b"new"))).download("x", tmp_path / "file")
    assert describe(tmp_path) == before


async def test_a_read_is_one_step_whatever_its_size(s):
    await s.files.write("small", "x")
    await s.files.write("large", bytes(2 * MIB))
    await s.start("idle", max_steps=2)
    agent = s.as_agent()
    await agent.files.read("large")
    await agent.files.read("small")
    with pytest.raises(capd.OutOfSteps):
        await agent.files.read("small")
