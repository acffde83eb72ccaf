import pytest


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The folder of the cache's entries, for the daemons that this test launches."""
    monkeypatch.setenv("CAPD_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "files-1" / "entries"
