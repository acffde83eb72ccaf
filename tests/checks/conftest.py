import pytest


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """Run folders, and the files that leaking tasks keep on the host, land in the test's folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOST_FOLDER", str(tmp_path))
