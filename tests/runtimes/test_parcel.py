"""What is sent to Ray's nodes."""

import os
from pathlib import Path

import pytest

from capd.core import errors
from capd.evals.runtimes.ray import parcel
from capd.evals.runtimes.ray.shelf import Shelf


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)


def test_a_folder_arrives_without_what_is_private_or_made_here(tmp_path):
    folder = tmp_path / "env"
    kept = ["env.py", "work/.git/HEAD", "work/run.sh", "work/é \n.txt"]
    left = [".env", ".git/HEAD", "venv/pyvenv.cfg", "old/run.json", "old/episodes.jsonl", "out/x"]
    make(folder, *kept, *left)
    (folder / "work/run.sh").chmod(0o755)
    (folder / "work/empty").mkdir()
    (folder / "data").symlink_to("/usr")
    os.mkfifo(folder / "pipe")
    parcel.unpack(parcel.pack([folder], [], {folder / "out"}), tmp_path / "node")
    there = parcel.beneath(tmp_path / "node", folder)
    assert sorted(os.listdir(there)) == ["data", "env.py", "work"]
    assert [(there / name).read_text() for name in kept] == kept
    assert (there / "work/run.sh").stat().st_mode & 0o777 == 0o755
    assert (there / "work/empty").is_dir()
    assert (there / "data").readlink() == Path("/usr")


def test_a_huge_folder_is_refused_with_its_largest_part(tmp_path):
    make(tmp_path, "env.py", "weights/model.bin")
    os.truncate(tmp_path / "weights/model.bin", parcel.MAX_BYTES)
    with pytest.raises(errors.LimitExceeded, match="much of it in weights"):
        parcel.pack([tmp_path], [], ())


def test_daemons_share_a_parcel_and_the_last_one_clears_it(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    make(tmp_path, "a/env.py", "b/env.py")
    shelves = [Shelf() for _ in "aab"]
    for shelf, name in zip(shelves, "aab", strict=True):
        shelf.put(parcel.pack([tmp_path / name], [], ()))
    assert [shelf.root.name for shelf in shelves] == ["0", "0", "1"]
    shelves[0].clear()
    assert parcel.beneath(shelves[1].root, tmp_path / "a/env.py").exists()
    for shelf in shelves[1:]:
        shelf.clear()
    assert list(shelves[0].root.parent.iterdir()) == []


def test_what_a_killed_daemon_had_half_cleared_goes_too(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    make(tmp_path, "a/env.py")
    shelf = Shelf()
    shelf.put(parcel.pack([tmp_path / "a"], [], ()))
    make(shelf.root.parent, "tmp_bin/unused/env.py", "1/env.py")
    shelf.clear()
    assert list(shelf.root.parent.iterdir()) == []
